#include "src/engine/training_loop.h"

#include <fmt/format.h>

#include <algorithm>

#include "src/data/checkpoint.h"
#include "src/engine/error.h"

namespace samebits::engine {
namespace {

// The checkpoint entry for the random state. No variable can have an empty name.
constexpr const char* kRandomState = "";
constexpr const char* kKernelState = "the stateful random kernels of tensorflow seeding";

const ops::Type& snapshot_type() {
  static const ops::Type type{ops::DType::int64, {std::tuple_size_v<RandomSnapshot>}};
  return type;
}

}  // namespace

std::optional<std::int64_t> TrainingLoop::advance(std::int64_t& remaining) {
  end_step();
  if (options_.stop_after_step && session_.journal().step() >= *options_.stop_after_step) throw Stop();
  const std::int64_t skipped = std::clamp<std::int64_t>(restored_step_ + 1 - next_step_, 0, remaining);
  next_step_ += skipped;
  remaining -= skipped;
  if (remaining == 0) {
    if (skipped > 0) session_.begin_step(next_step_ - 1);
    session_.runtime().randomness().end_loop();
    return std::nullopt;
  }
  if (options_.max_steps && next_step_ >= *options_.max_steps) throw Stop();
  --remaining;
  session_.begin_step(next_step_);
  record_checkpoints(true);
  return next_step_++;
}

void TrainingLoop::end_step() { record_checkpoints(false); }

void TrainingLoop::record_checkpoints(bool restored) {
  Runtime& runtime = session_.runtime();
  const auto is_due = [&](const trace::Checkpoint& event) { return event.restored == restored; };
  for (trace::Checkpoint& event : unrecorded_) {
    if (!is_due(event)) continue;
    for (const auto& [name, variable] : runtime.state().variables()) {
      if (variable.value) event.state[name] = digest_of(*variable.value);
    }
    for (const auto& [name, tensor] : runtime.state().awaiting_restore()) event.state[name] = digest_of(tensor);
    if (runtime.randomness().policy() == rng::Policy::tensorflow) {
      event.state[kKernelState] = runtime.randomness().kernel_history();
    }
    session_.journal().write(event);
  }
  std::erase_if(unrecorded_, is_due);
}

std::filesystem::path TrainingLoop::file_of(const std::string& name) const {
  return *options_.checkpoint_dir / (name + ".sbckpt");
}

void TrainingLoop::save(const std::string& name, std::span<const Variable* const> variables, SiteId site) {
  Runtime& runtime = session_.runtime();
  // What was restored and not yet used is still part of the state.
  data::Checkpoint checkpoint{session_.journal().step(), runtime.state().awaiting_restore()};
  for (const Variable* variable : variables) {
    if (variable->value) checkpoint.tensors[variable->name] = variable->value->tensor;
  }
  if (session_.journal().recording()) {
    trace::Checkpoint& event = unrecorded_.emplace_back(trace::Checkpoint{site, false, checkpoint.step});
    for (const auto& [stored, tensor] : checkpoint.tensors) event.stored.push_back(stored);
  }
  // Code between two loops runs again while a resumed run skips ahead, and must not replace a later checkpoint.
  if (!options_.checkpoint_dir || checkpoint.step < restored_step_) return;
  checkpoint.tensors[kRandomState] = ops::Tensor::from_integers(snapshot_type(), runtime.randomness().snapshot());
  std::filesystem::create_directories(*options_.checkpoint_dir);
  data::write_checkpoint(file_of(name), checkpoint);
}

std::optional<std::int64_t> TrainingLoop::restore(const std::string& name, SiteId site) {
  if (!options_.checkpoint_dir || !std::filesystem::exists(file_of(name))) return std::nullopt;
  Runtime& runtime = session_.runtime();
  data::Checkpoint checkpoint = data::read_checkpoint(file_of(name));
  const auto random_state = checkpoint.tensors.extract(kRandomState);
  if (random_state.empty() || random_state.mapped().type() != snapshot_type()) {
    throw Error(site, fmt::format("restore: {} holds no random state", file_of(name).string()));
  }
  RandomSnapshot snapshot;
  for (std::size_t i = 0; i < snapshot.size(); ++i) snapshot[i] = random_state.mapped().integer_at(static_cast<int>(i));
  runtime.randomness().restore(snapshot);

  trace::Checkpoint event{site, true, checkpoint.step};
  for (auto& [stored, tensor] : checkpoint.tensors) {
    event.stored.push_back(stored);
    runtime.state().restore(stored, std::move(tensor), site);
  }
  if (session_.journal().recording()) unrecorded_.push_back(std::move(event));
  restored_step_ = std::max(restored_step_, checkpoint.step);
  return checkpoint.step;
}

}  // namespace samebits::engine
