// TensorFlow's stateful seeding: how a global seed and an op seed name a stream, and how kernels advance along it.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <unordered_map>

#include "rng/draw.h"

namespace samebits::rng {

struct SeedPair {
  std::int64_t seed = 0;
  std::int64_t seed2 = 0;
};

class TensorflowSeeding {
 public:
  // Restarts the automatic seeds and every kernel.
  void set_seed(std::int64_t seed);

  // The seeds of an op that runs eagerly. Empty when there is neither a global nor an op seed.
  std::optional<SeedPair> eager_seeds(std::optional<std::int64_t> op_seed);

  // The seeds to freeze into a traced op. `automatic` is the graph's own counter, which starts at 0.
  std::optional<SeedPair> traced_seeds(std::optional<std::int64_t> op_seed, std::int64_t& automatic) const;

  // Returns the offset at which `kernel` reads for this draw, and advances the kernel past it.
  std::uint64_t reserve(std::uint64_t kernel, const Draw& draw);

 private:
  std::optional<std::int64_t> global_seed_;
  std::mt19937 automatic_seeds_;
  std::unordered_map<std::uint64_t, std::uint64_t> offsets_;
};

Stream tensorflow_stream(SeedPair seeds);
Stream tensorflow_stateless_stream(SeedPair seeds);

}  // namespace samebits::rng
