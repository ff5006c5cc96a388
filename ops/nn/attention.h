// Scaled dot-product attention. A query's result depends on its own row and on the keys and values that it can see,
// in their order, and on nothing else: not on the other queries, nor on masked positions before, between or after.
#pragma once

#include "ops/nn/array.h"

namespace samebits::ops::nn {

// All are [batch, heads, positions, features], with any strides. Several heads of queries may share a head of keys
// and values. The mask is added to the scores, and broadcasts. Under `causal`, query i sees keys 0 to i.
// `log_totals` is [batch, heads, queries]: the log of the sum of each row's exponentials.
void attention(Workers& workers, const Array& out, const Array& log_totals, const Array& query, const Array& key,
               const Array& value, const OptionalArray& mask, bool causal, double scale);

void attention_backward(Workers& workers, const Array& query_gradient, const Array& key_gradient,
                        const Array& value_gradient, const Array& gradient, const Array& out, const Array& log_totals,
                        const Array& query, const Array& key, const Array& value, const OptionalArray& mask,
                        bool causal, double scale);

}  // namespace samebits::ops::nn
