// What to draw, apart from where it is computed.
#pragma once

#include <cstdint>
#include <string_view>

#include "rng/stream.h"

namespace samebits::rng {

enum class Distribution : std::uint8_t { uniform, normal, truncated_normal, integers, permutation };

// Whose transforms turn words into values: ours, or TensorFlow's.
enum class Policy : std::uint8_t { stateless, tensorflow };

struct Draw {
  Distribution distribution = Distribution::uniform;
  Policy policy = Policy::stateless;
  bool wide = false;  // float64 or int64 rather than float32 or int32
  std::int64_t count = 0;
  std::int64_t low = 0;  // integers only; `high` is excluded
  std::int64_t high = 0;
  Stream stream;
  std::uint64_t offset = 0;  // the first block
};

std::string_view name(Distribution distribution);

// The draw reads no block outside [offset, offset + blocks_read), and reads the first of them.
std::uint64_t blocks_read(const Draw& draw);

// Minus log2 of the chance that two independent draws of this kind are equal.
double collision_bits(const Draw& draw);

}  // namespace samebits::rng
