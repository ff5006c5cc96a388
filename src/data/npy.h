#pragma once

#include <filesystem>

#include "base/error.h"
#include "ops/tensor.h"

namespace samebits::data {

// Reads NumPy's .npy, versions 1 to 3, in either byte order and either axis order. Integers of 8 and 16 bits become
// int32, and wider unsigned ones int64. Pickles are refused. Throws Error.
ops::Tensor read_npy(const std::filesystem::path& path);

}  // namespace samebits::data
