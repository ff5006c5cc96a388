// Philox4x32-10 streams and the keys that name them.
//
// A stream is a 64-bit Philox key plus the upper half of the counter. Block i of the stream is the Philox output for
// counter {i low, i high, high low, high high}, so any block can be computed alone.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace samebits::rng {

struct Stream {
  std::uint64_t key = 0;
  std::uint64_t high = 0;
  bool operator==(const Stream&) const = default;
};

using Block = std::array<std::uint32_t, 4>;

Block block(Stream stream, std::uint64_t index);

// The derivations below are domain-separated from each other and from the blocks that draws read.
Stream make_key(std::int64_t seed);
Stream fold(Stream key, std::int64_t data);
Stream split(Stream key, std::int64_t index);

// The stream of one draw under stateless seeding. Step -1 is the set-up before the first step.
Stream stateless_stream(std::int64_t seed, std::string_view name, std::int64_t step, std::int64_t ordinal);

// The stream behind a script's host draws in one step.
Stream host_stream(std::int64_t seed, std::int64_t step);

}  // namespace samebits::rng
