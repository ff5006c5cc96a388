// Measures how far rounding could move a scalar predicate.
//
// A scalar remembers the scalar ops that made it in this step. When it steers the run, that arithmetic is repeated with
// one op's result moved by one ULP either way, for each op whose rounding IEEE 754 leaves open. Moving one op at a time
// keeps both sides of a comparison consistent when they share a term, which interval arithmetic would not.
#pragma once

#include <span>

#include "ops/device.h"
#include "src/engine/value.h"

namespace samebits::engine {

// Null unless `output` is a scalar that rounding could have moved, or that compares floats.
std::shared_ptr<Derivation> derive(const ops::Call& call, SiteId site, std::int64_t step, std::span<const Value> inputs,
                                   const ops::Tensor& output);

// A Branch event for `predicate`, without its site and identity. `host` does the arithmetic.
trace::Branch assess(const ValueData& predicate, ops::Device& host);

}  // namespace samebits::engine
