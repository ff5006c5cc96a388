// Layer, group and batch normalisation. Each takes the mean of a set of elements and then the mean of their squared
// deviations, both in the order of `sum`. All arrays are dense. Results that are left out are not computed.
#pragma once

#include "ops/nn/array.h"

namespace samebits::ops::nn {

// x is [rows, length], and the weight and the bias are [length]. `inverse` is 1 / sqrt(variance + epsilon).
void layer_norm(Workers& workers, const Array& out, const Array& mean, const Array& inverse, const Array& x,
                const OptionalArray& weight, const OptionalArray& bias, int64_t length, double epsilon);

void layer_norm_backward(Workers& workers, const OptionalArray& x_gradient, const OptionalArray& weight_gradient,
                         const OptionalArray& bias_gradient, const Array& gradient, const Array& x, const Array& mean,
                         const Array& inverse, const OptionalArray& weight, int64_t length);

// In the rest x is [batch, channels, ...], and the weight and the bias are [channels].

// The statistics are [batch, groups].
void group_norm(Workers& workers, const Array& out, const Array& mean, const Array& inverse, const Array& x,
                const OptionalArray& weight, const OptionalArray& bias, int64_t groups, double epsilon);

// The gradients of the weight and the bias are those of each member of the batch: [batch, channels].
void group_norm_backward(Workers& workers, const OptionalArray& x_gradient, const Array& weight_gradients,
                         const Array& bias_gradients, const Array& gradient, const Array& x, const Array& mean,
                         const Array& inverse, const OptionalArray& weight, int64_t groups);

// Training uses the batch's statistics and moves the running ones. Otherwise the running ones are used.
void batch_norm(Workers& workers, const Array& out, const Array& mean, const Array& inverse, const Array& x,
                const OptionalArray& weight, const OptionalArray& bias, const OptionalArray& running_mean,
                const OptionalArray& running_variance, bool training, double momentum, double epsilon);

void batch_norm_backward(Workers& workers, const OptionalArray& x_gradient, const Array& weight_gradient,
                         const Array& bias_gradient, const Array& gradient, const Array& x, const Array& mean,
                         const Array& inverse, const OptionalArray& weight, bool training);

}  // namespace samebits::ops::nn
