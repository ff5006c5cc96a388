// Streams of random bits: Philox4x32-10, addressed and never advanced. They are the keys of a scenario.
#pragma once

#include <array>
#include <cstdint>

#pragma GCC visibility push(default)
namespace samebits {

struct Stream {
  std::uint64_t key = 0;
  std::uint64_t high = 0;  // the upper half of the counter

  static Stream from_seed(std::int64_t seed);  // sb.key(seed)
  Stream fold(std::int64_t data) const;        // key:fold(data)
  Stream split(std::int64_t index) const;      // the result of key:split(n) at this index, from 0

  // The words that draws are made from, for distributions of your own.
  std::array<std::uint32_t, 4> block(std::uint64_t index) const;
};

}  // namespace samebits
#pragma GCC visibility pop
