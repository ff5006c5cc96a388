// The random state of a run: gives each draw its stream address, and records it.
#pragma once

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ops/device.h"
#include "src/engine/context.h"
#include "src/engine/graph.h"
#include "src/engine/journal.h"

namespace samebits::engine {

// What a checkpoint keeps of the random state: the seed, and the host stream's seed and position.
using RandomSnapshot = std::array<std::int64_t, 4>;

ops::Tensor key_tensor(rng::Stream key);
rng::Stream key_stream(const ops::Tensor& key);

// What an audit or a pinned run changes about the draws.
struct Interventions {
  std::unordered_set<std::uint64_t> perturbed;  // handles of draws that give other values, and advance as usual
  bool pinned = false;                          // kernels without a seed get fixed ones
};

class Randomness {
 public:
  // Only TensorFlow's policy can go without a seed.
  Randomness(Journal& journal, rng::Policy policy, std::optional<std::int64_t> seed, Interventions interventions);

  rng::Policy policy() const { return policy_; }
  rng::TensorflowSeeding& tensorflow() { return tensorflow_; }
  void set_seed(std::int64_t seed, SiteId site);

  void begin_step();
  // Draws after a loop are numbered separately from those of its last step, so that a resumed run, which skips the
  // loop, draws the same.
  void end_loop();

  Value draw(const Node& node, std::span<const Value> inputs, ops::Device& device, const Context& context);

  // The next block of the host stream, and its event without the value.
  std::pair<rng::Block, trace::Draw> host_draw(SiteId site);
  void set_host_seed(std::int64_t seed, SiteId site);

  RandomSnapshot snapshot() const;
  void restore(const RandomSnapshot& snapshot);
  // A digest that represents the state of TensorFlow's kernels, which no checkpoint can hold.
  trace::Digest kernel_history() const { return kernel_history_; }

 private:
  // Sets the draw's stream and offset, and returns its generator.
  std::uint64_t address(const Node& node, std::span<const Value> inputs, const Context& context, rng::Draw& draw);
  std::uint64_t address_kernel(const Node& node, const ops::Device& device, const Context& context, rng::Draw& draw);
  rng::SeedPair entropy();
  std::uint64_t next_handle(SiteId site, SiteId caller);
  bool is_new(std::uint64_t generator) { return journal_.recording() && announced_.insert(generator).second; }

  Journal& journal_;
  rng::Policy policy_;
  std::int64_t seed_;
  Interventions interventions_;
  std::unordered_map<std::uint64_t, std::uint64_t> draws_at_;  // by place
  std::int64_t first_ordinal_ = 0;
  std::map<std::string, std::int64_t> draws_in_step_;
  rng::TensorflowSeeding tensorflow_;
  std::unordered_map<std::uint64_t, rng::SeedPair> entropy_seeds_;
  trace::Digest kernel_history_ = 0;
  std::optional<std::int64_t> host_seed_;  // once the script sets one, the host stream runs on across steps
  std::uint64_t host_position_ = 0;
  std::unordered_set<std::uint64_t> announced_;
};

}  // namespace samebits::engine
