#include "rng/tensorflow_seeding.h"

#include <algorithm>
#include <array>

namespace samebits::rng {
namespace {

constexpr std::int64_t kSeedModulus = 0x7fffffff;
constexpr std::int64_t kDefaultGlobalSeed = 87654321;

// A seed sequence that gives std::mt19937 the state of MT19937's init_by_array, as Python's random.Random(seed) has.
struct PythonSeed {
  using result_type = std::uint32_t;
  std::uint64_t magnitude;

  template <class Iterator>
  void generate(Iterator begin, Iterator /*end*/) const {
    std::array<std::uint32_t, std::mt19937::state_size> state{19650218};
    const auto scrambled_before = [&](std::uint32_t i) { return state[i - 1] ^ (state[i - 1] >> 30); };
    for (std::uint32_t i = 1; i < state.size(); ++i) state[i] = 1812433253 * scrambled_before(i) + i;

    std::uint32_t place = 1;
    const auto mix = [&](std::uint32_t multiplier, std::uint32_t addend) {
      state[place] = (state[place] ^ (scrambled_before(place) * multiplier)) + addend;
      if (++place < state.size()) return;
      state[0] = state.back();
      place = 1;
    };
    const std::uint32_t words = magnitude >> 32 == 0 ? 1 : 2;
    for (std::uint32_t i = 0; i < state.size(); ++i) {
      mix(1664525, static_cast<std::uint32_t>(magnitude >> (32 * (i % words))) + i % words);
    }
    for (std::uint32_t i = 1; i < state.size(); ++i) mix(1566083941, 0 - place);
    state[0] = 0x80000000;
    std::copy(state.begin(), state.end(), begin);
  }
};

SeedPair truncate(std::int64_t global_seed, std::int64_t op_seed) {
  const auto reduce = [](std::int64_t seed) { return (seed % kSeedModulus + kSeedModulus) % kSeedModulus; };
  const SeedPair seeds{reduce(global_seed), reduce(op_seed)};
  return seeds.seed == 0 && seeds.seed2 == 0 ? SeedPair{0, kSeedModulus} : seeds;
}

}  // namespace

void TensorflowSeeding::set_seed(std::int64_t seed) {
  global_seed_ = seed;
  const auto bits = static_cast<std::uint64_t>(seed);
  PythonSeed sequence{seed < 0 ? 0 - bits : bits};
  automatic_seeds_.seed(sequence);
  offsets_.clear();
}

std::optional<SeedPair> TensorflowSeeding::eager_seeds(std::optional<std::int64_t> op_seed) {
  if (!op_seed && !global_seed_) return std::nullopt;
  while (!op_seed) {
    const auto candidate = static_cast<std::int64_t>(automatic_seeds_());
    if (candidate <= kSeedModulus) op_seed = candidate;
  }
  return truncate(global_seed_.value_or(kDefaultGlobalSeed), *op_seed);
}

std::optional<SeedPair> TensorflowSeeding::traced_seeds(std::optional<std::int64_t> op_seed,
                                                        std::int64_t& automatic) const {
  if (!op_seed && !global_seed_) return std::nullopt;
  return truncate(global_seed_.value_or(kDefaultGlobalSeed), op_seed ? *op_seed : automatic++);
}

std::uint64_t TensorflowSeeding::reserve(std::uint64_t kernel, const Draw& draw) {
  std::uint64_t& next = offsets_[kernel];
  const std::uint64_t offset = next;
  next += draw.distribution == Distribution::permutation ? blocks_read(draw) : 256 * draw.count;
  return offset;
}

Stream tensorflow_stream(SeedPair seeds) {
  return {static_cast<std::uint64_t>(seeds.seed), static_cast<std::uint64_t>(seeds.seed2)};
}

Stream tensorflow_stateless_stream(SeedPair seeds) {
  const Block words = block({0x02461e293ec8f720, static_cast<std::uint64_t>(seeds.seed2)}, seeds.seed);
  return {words[0] | (std::uint64_t{words[1]} << 32), words[2] | (std::uint64_t{words[3]} << 32)};
}

}  // namespace samebits::rng
