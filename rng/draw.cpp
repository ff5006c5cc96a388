#include "rng/draw.h"

#include <array>
#include <cmath>
#include <numbers>

namespace samebits::rng {

std::string_view name(Distribution distribution) {
  constexpr std::array<std::string_view, 5> kNames = {"uniform", "normal", "truncated_normal", "integers",
                                                      "permutation"};
  return kNames.at(static_cast<std::size_t>(distribution));
}

std::uint64_t blocks_read(const Draw& draw) {
  if (draw.count <= 0) return 0;
  const auto count = static_cast<std::uint64_t>(draw.count);
  if (draw.distribution == Distribution::permutation) return (count + 2) / 4;  // one word for each swap
  const std::uint64_t group_size = draw.wide ? 2 : 4;
  const std::uint64_t groups = (count + group_size - 1) / group_size;
  const bool spaced = draw.policy == Policy::tensorflow && draw.distribution == Distribution::truncated_normal;
  return spaced ? groups * group_size * 64 : groups;
}

double collision_bits(const Draw& draw) {
  const auto count = static_cast<double>(draw.count);
  if (draw.distribution == Distribution::permutation) return std::lgamma(count + 1) / std::numbers::ln2;
  if (draw.distribution == Distribution::integers) {
    const std::uint64_t range = static_cast<std::uint64_t>(draw.high) - static_cast<std::uint64_t>(draw.low);
    return count * std::log2(static_cast<double>(range));
  }
  const double uniform_bits = (draw.wide ? 53 : 24) - (draw.policy == Policy::tensorflow ? 1 : 0);
  // Normals count one bit less than the uniforms that they come from, which errs towards attributing a repeat to
  // chance.
  return count * (draw.distribution == Distribution::uniform ? uniform_bits : uniform_bits - 1);
}

}  // namespace samebits::rng
