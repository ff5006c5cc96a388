// The three passes of a convolution in one to three dimensions. A transposed convolution is the second.
#pragma once

#include "ops/nn/array.h"

namespace samebits::ops::nn {

// One entry for each spatial axis.
struct Sliding {
  Shape stride;
  Shape padding;
  Shape dilation;
  int64_t groups = 1;
};

// x is [batch, inputs, ...], the weight [outputs, inputs / groups, ...] and y [batch, outputs, ...], all with any
// strides. x counts as 0 outside its bounds. A bias is dense, with one entry for each channel of the result.
void convolve(Workers& workers, const Array& y, const Array& x, const Array& weight, const OptionalArray& bias,
              const Sliding& sliding);
void convolve_transposed(Workers& workers, const Array& x, const Array& y, const Array& weight,
                         const OptionalArray& bias, const Sliding& sliding);
void convolve_for_weight(Workers& workers, const Array& weight, const Array& x, const Array& y, const Sliding& sliding);

}  // namespace samebits::ops::nn
