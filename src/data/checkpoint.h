// Checkpoint files. Numbers are 64-bit little-endian, and a text is its length followed by its bytes:
//
//   "SBCHECK\n"  version  step  count  count x (name, dtype's name, rank, sizes, values as a text)  XXH3 of all before
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "base/error.h"
#include "ops/tensor.h"

namespace samebits::data {

struct Checkpoint {
  std::int64_t step = 0;  // the last step that it covers
  std::map<std::string, ops::Tensor> tensors;
};

// Atomic: a crash leaves the previous checkpoint whole.
void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint);

// Throws Error for a file that is missing, damaged, of a newer version, or no checkpoint.
Checkpoint read_checkpoint(const std::filesystem::path& path);

}  // namespace samebits::data
