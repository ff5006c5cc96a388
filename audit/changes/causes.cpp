#include "audit/changes/causes.h"

#include <fmt/format.h>

#include <algorithm>

#include "audit/findings/wording.h"

namespace samebits::changes {
namespace {

constexpr std::size_t kMostRepeatedLines = 6;

bool is_real(const Cause& cause) { return cause.kind != Kind::rounding; }

// True if `later` is the same edit as `first`, met again in another step, in another layer, or on another line that
// shares its setting.
bool repeats(const Cause& first, const Cause& later) {
  if (is_real(first) != is_real(later)) return false;
  if (first.locations[kB] == later.locations[kB]) {
    const bool other_layers = !first.module.empty() && !later.module.empty() && first.module != later.module;
    return !other_layers || first.message == later.message || first.op == later.op || first.kind == Kind::draws ||
           later.kind == Kind::draws;
  }
  return first.message == later.message && (first.by_setting || !is_real(first));
}

std::vector<Cause> without_repeats(std::vector<Cause> causes) {
  std::ranges::stable_sort(causes, {}, &Cause::moment);
  std::vector<Cause> distinct;
  for (Cause& cause : causes) {
    const auto first = std::ranges::find_if(distinct, [&](const Cause& known) { return repeats(known, cause); });
    if (first == distinct.end()) {
      distinct.push_back(std::move(cause));
      continue;
    }
    if (!first->size) first->size = cause.size;
    const Location& line = cause.locations[kB];
    const bool listed =
        line == first->locations[kB] || std::ranges::count(first->related, line, &audit::Related::location) > 0;
    if (!listed && first->related.size() < kMostRepeatedLines) first->related.push_back({line, "and here"});
  }
  // Drop the rounding causes on lines that also have a real cause.
  std::vector<Cause> real;
  std::ranges::copy_if(distinct, std::back_inserter(real), is_real);
  std::erase_if(distinct, [&](const Cause& cause) {
    return !is_real(cause) &&
           std::ranges::any_of(real, [&](const Cause& other) { return other.locations[kB] == cause.locations[kB]; });
  });
  return distinct;
}

bool share_a_draw(const Cause& left, const Cause& right) {
  return std::ranges::find_first_of(left.draws, right.draws) != left.draws.end();
}

// Merges the stream shifts into the causes. A draw that is added or left out both changes the computation and shifts
// the stream, and must be reported once.
std::vector<Cause> with_shifts(std::vector<Cause> causes, const Overview& overview) {
  std::vector<Cause> shifts = overview.shifts;
  const auto follows_a_shift = [&](const Cause& cause) {
    if (cause.kind == Kind::draws) return cause.same_code && !shifts.empty();
    const bool after_host_shift =
        overview.first_host_shift && *overview.first_host_shift <= cause.moment && !shifts.empty();
    return after_host_shift && is_real(cause) && (cause.loading || (cause.kind == Kind::data && cause.same_code));
  };
  std::erase_if(causes, follows_a_shift);
  std::erase_if(shifts, [&](const Cause& shift) {
    bool replaced = false;
    for (Cause& cause : causes) {
      if (!is_real(cause) || !share_a_draw(cause, shift) || !shift.only_in_a) continue;
      cause.message += ", which also shifts later draws";
      replaced = true;
    }
    return replaced;
  });
  std::erase_if(causes, [&](const Cause& cause) {
    return is_real(cause) &&
           std::ranges::any_of(shifts, [&](const Cause& shift) { return share_a_draw(cause, shift); });
  });
  causes.insert(causes.end(), shifts.begin(), shifts.end());
  return causes;
}

// Once a size differs, so do the shapes that follow from it and the amounts that are drawn. Only the first is kept.
void keep_first_resize(std::vector<Cause>& causes, const Overview& overview) {
  std::ranges::stable_sort(causes, {}, &Cause::moment);
  const auto first =
      std::ranges::find_if(causes, [](const Cause& cause) { return cause.other_shapes && is_real(cause); });
  if (first == causes.end()) return;
  const std::optional<Cause>& batch = overview.other_batches;
  if (batch && (first->loading || (first->kind == Kind::data && batch->moment <= first->moment))) *first = *batch;
  first->size.reset();
  const auto follows = [](const Cause& cause) {
    // an initialiser's range depends on the size
    const bool initialises = cause.moment.first < 0 && !cause.draws.empty();
    return cause.other_shapes || cause.loading || cause.kind == Kind::draws || initialises;
  };
  causes.erase(std::remove_if(first + 1, causes.end(), follows), causes.end());
}

void trace_data_back(std::vector<Cause>& causes, const Overview& overview) {
  for (Cause& cause : causes) {
    if (cause.host_value && cause.loading && overview.first_cause_in_workers) {
      const Cause& origin = *overview.first_cause_in_workers;
      cause.related.push_back({cause.locations[kB], "the batch arrives here"});
      cause.locations = origin.locations;
      cause.op = origin.op;
      cause.message = "in a loader's worker, " + origin.message;
    } else {
      overview.host_data.trace_back(cause);
    }
  }
}

void name_environment(Cause& cause, const Both<trace::Environment>& environments) {
  if (!cause.same_code && cause.library.empty()) return;
  std::vector<std::string> phrases;
  for (const auto& [name, phrase] : differing(environments[kA].versions, environments[kB].versions)) {
    const bool runs_it =
        name == cause.library || (cause.same_code && name == (cause.kind == Kind::data ? "numpy" : "torch"));
    if (runs_it) phrases.push_back(phrase);
  }
  for (const auto& [name, phrase] : differing(environments[kA].switches, environments[kB].switches)) {
    if (cause.same_code && cause.kind == Kind::rounding) phrases.push_back(phrase);
  }
  for (const std::string& phrase : phrases) cause.message += "; B has " + phrase;
}

Cause from_results(const Overview& overview) {
  const ResultDifferences& results = overview.results;
  const Sighting first = results.state.value_or(results.numbers.value_or(results.words.value_or(Sighting())));
  Cause cause{.moment = {first.step, 0}, .locations = first.locations};
  if (cause.locations[kB].file.empty()) cause.locations[kB] = cause.locations[kA];
  cause.message = fmt::format("{} differs, although no recorded op before it does",
                              first.subject.empty() ? "a result" : first.subject);
  return cause;
}

}  // namespace

std::map<std::string, std::string> differing(const trace::Settings& in_a, const trace::Settings& in_b) {
  std::map<std::string, std::string> phrases;
  for (const auto& [name, value] : in_b) {
    const auto twin = in_a.find(name);
    if (twin != in_a.end() && twin->second != value)
      phrases.emplace(name, fmt::format("{} {}, where A has {}", name, value, twin->second));
  }
  return phrases;
}

std::vector<Cause> apart_from(std::vector<Cause> candidates, const std::vector<Cause>& causes) {
  std::erase_if(candidates, [&](const Cause& candidate) {
    return std::ranges::any_of(causes, [&](const Cause& cause) {
      return is_real(cause) && (cause.locations[kB] == candidate.locations[kB] || cause.message == candidate.message);
    });
  });
  return without_repeats(std::move(candidates));
}

std::vector<Cause> causes_of(const Overview& overview, const Judgement& judgement,
                             const Both<trace::Environment>& environments) {
  std::vector<Cause> causes = with_shifts(judgement.causes, overview);
  keep_first_resize(causes, overview);
  if (std::ranges::none_of(causes, is_real)) std::ranges::copy(judgement.unexplained, std::back_inserter(causes));
  if (judgement.causes.empty() && overview.first_cause) {
    const bool earlier = std::ranges::none_of(causes, [&](const Cause& cause) {
      return cause.moment <= overview.first_cause->moment || cause.kind == Kind::draws;
    });
    if (earlier) causes.assign(1, *overview.first_cause);
  }
  if (causes.empty()) causes = judgement.without_effect;
  // Rounding cannot explain a different number of steps.
  if (overview.steps[kA] != overview.steps[kB] && !overview.cut_short && std::ranges::none_of(causes, is_real)) {
    Cause& last = causes.emplace_back(from_results(overview));
    last.moment = {std::min(overview.steps[kA], overview.steps[kB]), UINT64_MAX};
    last.message =
        fmt::format("B takes {}, and A {}", audit::counted(overview.steps[kB] + 1, "step"), overview.steps[kA] + 1);
  }
  if (causes.empty()) causes.push_back(from_results(overview));
  trace_data_back(causes, overview);
  causes = without_repeats(std::move(causes));
  for (Cause& cause : causes) name_environment(cause, environments);
  return causes;
}

}  // namespace samebits::changes
