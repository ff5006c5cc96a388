#include "audit/read/experiments.h"

#include <algorithm>

namespace samebits::audit {
namespace {

constexpr std::int64_t kStepsToShow = 3;
constexpr std::int64_t kWorthwhileSaving = 4;

}  // namespace

const Result* Effect::first(Result::Kind kind) const {
  const auto found = std::ranges::find(changed, kind, &Result::kind);
  return found == changed.end() ? nullptr : *found;
}

const ResultLog& Experiments::results(std::size_t run) {
  const auto [entry, added] = logs_.try_emplace(run);
  if (added) entry->second = read_results(runs_[run].traces, catalog_);
  return entry->second;
}

std::optional<std::size_t> Experiments::find(Factor factor, std::size_t reference) const {
  for (std::size_t index = runs_.size(); index-- > 0;) {
    if (runs_[index].factor == factor && runs_[index].reference == reference) return index;
  }
  return std::nullopt;
}

const Effect& Experiments::effect_of(std::size_t run) { return measure(run, std::nullopt); }

const Effect& Experiments::effect_of(ReplayRequest request) {
  static const Effect kPending{.state = Effect::State::pending};
  static const Effect kImpossible{.state = Effect::State::impossible};
  static const Effect kFailed{.state = Effect::State::failed};
  std::ranges::sort(request.handles);
  if (!runs_[request.run].replayable || request.handles.empty() || request.handles.front() == 0) return kImpossible;
  request.id = hash_of(request.run, request.first_row_only, request.steps.value_or(-1), request.variant);
  for (const std::uint64_t handle : request.handles) request.id = mix(request.id, handle);

  for (std::size_t index = 0; index < runs_.size(); ++index) {
    if (runs_[index].factor != Factor::replay || runs_[index].answers != request.id) continue;
    return runs_[index].failed ? kFailed : measure(index, request.steps);
  }
  if (std::ranges::find(requests_, request.id, &ReplayRequest::id) == requests_.end()) {
    requests_.push_back(std::move(request));
  }
  return kPending;
}

std::optional<std::int64_t> Experiments::short_run(std::size_t run, std::int64_t step) {
  const ResultLog& log = results(run);
  const std::int64_t steps = std::max<std::int64_t>(step, 0) + kStepsToShow;
  return log.trains && log.steps > kWorthwhileSaving * steps ? std::optional(steps) : std::nullopt;
}

const Effect& Experiments::measure(std::size_t run, std::optional<std::int64_t> steps) {
  if (const auto known = effects_.find(run); known != effects_.end()) return known->second;
  const std::size_t reference = runs_[run].reference.value_or(0);
  const std::optional<std::size_t> rerun = find(Factor::rerun, reference);
  const Effect* unsteady = rerun && runs_[run].factor != Factor::rerun ? &effect_of(*rerun) : nullptr;
  // Uninitialised memory and races change results by chance, in some runs and not in others. Such changes must not be
  // blamed on the clock.
  const std::optional<std::size_t> filled = find(Factor::memory_fill, reference);
  const Effect* junk = filled && runs_[run].factor == Factor::clock ? &effect_of(*filled) : nullptr;
  const bool racing = runs_[run].factor == Factor::clock && unsteady != nullptr &&
                      !std::ranges::all_of(unsteady->changed, &Result::may_be_noise);
  Effect& effect = effects_[run];
  for (const Result* result : changed_results(results(reference), results(run), steps)) {
    if ((unsteady != nullptr && unsteady->changes(*result)) || (junk != nullptr && junk->changes(*result)) ||
        (racing && !result->is_text() && result->kind != Result::Kind::seed)) {
      effect.hidden_by_noise |= !result->may_be_noise();
    } else if (result->kind == Result::Kind::seed) {
      effect.seeds_first |= effect.changed.empty();
    } else {
      effect.changed.push_back(result);
      effect.keys.insert(result->key);
    }
  }
  return effect;
}

}  // namespace samebits::audit
