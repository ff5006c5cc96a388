// What a custom kernel for an op must look like.
#pragma once

#include "ops/opencl/runtime.h"

namespace samebits::ops::opencl {

// What a custom kernel sees of a dtype: narrow floats are widened.
DType kernel_dtype(DType dtype);

// Throws Error when no custom kernel can stand in for this op and dtype.
void require_convention(const Op& op, DType dtype);

// Throws Error unless the kernel's parameters fit. Returns whether they end with the optional local scratch memory.
bool check_signature(cl_kernel kernel, const Op& op, DType dtype);

}  // namespace samebits::ops::opencl
