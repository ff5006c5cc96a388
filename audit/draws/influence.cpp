#include "audit/draws/influence.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "audit/draws/copies.h"
#include "audit/draws/excuses.h"
#include "audit/draws/lineage.h"

namespace samebits::audit {
namespace {

using Verdict = Judgement::Verdict;

// A program may train twice with one seed to check itself, so identical results are suspicious only from three on.
constexpr std::int64_t kFewestIdentical = 3;
constexpr std::size_t kFewestForJointTest = 2;
constexpr std::uint64_t kMostVariants = 3;

// The overlaps that one pair of replays decides. The first is the earliest.
struct Question {
  std::vector<Overlap*> overlaps;
  Sides sides;

  const Overlap& lead() const { return *overlaps.front(); }
  template <class Test>
  bool all(const Test& test) const {
    return std::ranges::all_of(overlaps, [&](const Overlap* overlap) { return test(*overlap); });
  }
};

bool in_evaluation(const Overlap& overlap) {
  return overlap.first.source->evaluation && overlap.second.source->evaluation;
}

// In TensorFlow and JAX the recorder cannot recognise evaluation. It knows only that a draw is made outside a gradient.
bool outside_training(const Overlap& overlap) {
  return in_evaluation(overlap) || (overlap.first.source->no_gradients && overlap.second.source->no_gradients);
}

// Only a scenario's draws can be followed through its ops: a program computes much that the recorder does not see.
bool can_be_followed(const Overlap& overlap) {
  return !overlap.second.source->process->python && overlap.second.source->perturbable;
}

std::uint64_t pair_key(const Overlap& overlap) {
  const auto [low, high] = std::minmax(overlap.first.source->place->id, overlap.second.source->place->id);
  return hash_of(low, high, overlap.reach, overlap.twin_kernels(), in_evaluation(overlap));
}

std::uint64_t seedings_key(const Overlap& overlap) {
  const auto [low, high] =
      std::minmax(overlap.first.source->generator->seeded_at->id, overlap.second.source->generator->seeded_at->id);
  return hash_of(low, high, overlap.reach, in_evaluation(overlap));
}

bool in_fits(const Question& question) {
  return question.all([](const Overlap& one) { return one.second.source->in_fit; });
}

bool shows(const Effect& effect) { return std::ranges::any_of(effect.changed, &Result::is_text); }
bool shown_apart(const Effect& earlier, const Effect& later) { return shows(earlier) && shows(later); }

// The pattern of common random numbers: under each of many seeds, one line evaluates several alternatives, with no
// result in between.
bool looks_paired(const Overlap& overlap) {
  return overlap.in_bursts && overlap.seed_changes && overlap.reach == Reach::one_process &&
         overlap.second.source->sequential &&
         overlap.first.source->place->location == overlap.second.source->place->location;
}

Judgement fault_unless_paired(const Overlap& overlap, std::string evidence) {
  if (!looks_paired(overlap)) return {Verdict::fault, std::move(evidence)};
  return {
      Verdict::undecided,
      evidence + "; but each seed is used for just one comparison, so this may be deliberate (common random numbers)"};
}

std::optional<Judgement> unmeasured(const Effect& effect) {
  switch (effect.state) {
    case Effect::State::measured:
      return std::nullopt;
    case Effect::State::pending:
      return Judgement{Verdict::undecided, "the audit has used up its replays"};
    case Effect::State::failed:
      return Judgement{Verdict::undecided, "the program failed when one copy was given other values"};
    case Effect::State::impossible:
      break;
  }
  return Judgement{Verdict::undecided, "these draws cannot be replayed with other values"};
}

std::set<trace::Digest> values_only_in(const Effect& one, const Effect& other) {
  std::set<trace::Digest> values;
  for (const Result* result : one.changed) {
    if (result->precise && !other.changes(*result)) values.insert(result->value);
  }
  return values;
}

bool give_identical_results(const Effect& earlier, const Effect& later) {
  const std::set<trace::Digest> values = values_only_in(earlier, later);
  return !values.empty() && values == values_only_in(later, earlier);
}

const Result* first_shared(const Effect& earlier, const Effect& later) {
  const auto found = std::ranges::find_if(later.changed, [&](const Result* one) { return earlier.changes(*one); });
  return found == later.changed.end() ? nullptr : *found;
}

class Tester {
 public:
  Tester(Experiments& experiments, std::size_t run) : experiments_(experiments), run_(run) {}

  std::optional<Judgement> by_lineage(const Overlap& overlap) const {
    const DrawSource& a = *overlap.first.source;
    const DrawSource& b = *overlap.second.source;
    if (!a.reaches_loss || !b.reaches_loss) return std::nullopt;
    // Reaching a loss is not proof if the copies may train two different models. Between ranks it is proof only for a
    // draw that a layer made, since the user's code may take a different slice on each rank.
    const bool certain = overlap.one_model && (overlap.reach != Reach::ranks || !b.place->direct);
    if (!certain && experiments_.run(run_).replayable && a.perturbable && b.perturbable) return std::nullopt;
    return fault_unless_paired(overlap, "the recorded ops lead from both copies to the loss");
  }

  // True if one joint pair of replays shows that none of the questions' overlaps matters.
  bool all_harmless(std::span<const Question> questions) {
    Sides all;
    for (const Question& question : questions) {
      if (question.lead().reach == Reach::ranks || !question.lead().second.source->process->python) return false;
      all.earlier.insert(all.earlier.end(), question.sides.earlier.begin(), question.sides.earlier.end());
      all.later.insert(all.later.end(), question.sides.later.begin(), question.sides.later.end());
    }
    const std::set<std::uint64_t> earlier_side(all.earlier.begin(), all.earlier.end());
    if (std::ranges::any_of(all.later, [&](std::uint64_t one) { return earlier_side.contains(one); })) return false;
    const Effect& earlier = perturb(all.earlier);
    const Effect& later = perturb(all.later);
    return earlier.measured() && later.measured() && !earlier.hidden_by_noise && !later.hidden_by_noise &&
           log().has_results() && first_shared(earlier, later) == nullptr && !give_identical_results(earlier, later) &&
           (log().trains || std::ranges::all_of(questions, in_fits) || shown_apart(earlier, later));
  }

  Judgement by_replays(const Question& question) {
    const Run& run = experiments_.run(run_);
    if (pool_shares_copied_generator(question.lead())) {
      return {.verdict = Verdict::fault,
              .evidence = "tasks reach the workers by chance and draw from each one's copy, so even reruns differ",
              .spoils_reruns = true};
    }
    if (!run.replayable && can_be_followed(question.lead())) {
      if (const std::optional<std::string> result = result_of_both(run.traces, question.sides, log().trains)) {
        return {Verdict::fault, "the recorded ops lead from both copies to " + *result};
      }
    }
    if (question.lead().reach == Reach::ranks) return between_ranks(question);
    const auto steps = experiments_.short_run(run_, question.lead().second.step);
    if (steps && !in_evaluation(question.lead())) {
      Judgement early = within_a_rank(question, steps);
      if (early.verdict == Verdict::fault || experiments_.is_waiting()) return early;
    }
    return within_a_rank(question, std::nullopt);
  }

 private:
  const ResultLog& log() { return experiments_.results(run_); }

  const Effect& perturb(Handles handles, std::optional<std::int64_t> steps = std::nullopt, bool first_row = false) {
    return experiments_.effect_of({run_, std::move(handles), first_row, steps});
  }

  // True if a pool's workers hold copies of one generator and a plain rerun already differs. Tasks then reach the
  // copies by chance, and a replay's effect could not be told from that of a rerun.
  bool pool_shares_copied_generator(const Overlap& overlap) {
    const DrawSource& source = *overlap.second.source;
    const std::optional<std::size_t> rerun = experiments_.find(Factor::rerun, run_);
    return overlap.reach == Reach::workers && source.process->pooled && source.generator->copied && rerun &&
           !std::ranges::all_of(experiments_.effect_of(*rerun).changed, &Result::may_be_noise);
  }

  Judgement reaches_nothing(const Effect& effect) {
    if (effect.hidden_by_noise)
      return {Verdict::undecided, "the results differ on a plain rerun, which hides what it changes"};
    if (!log().has_results()) return {Verdict::undecided, "the program leaves no result that could show it"};
    return {Verdict::harmless};
  }

  Judgement between_ranks(const Question& question) {
    const Sides& sides = question.sides;
    if (sides.earlier.empty() || sides.later.empty()) return *unmeasured({.state = Effect::State::impossible});
    const auto steps = experiments_.short_run(run_, question.lead().second.step);
    for (const bool only_first : {true, false}) {
      const auto row_of = [&](const Handles& side) -> const Effect& {
        return only_first ? perturb({side.front()}, steps, true) : perturb(side, std::nullopt, true);
      };
      const Effect& one = row_of(sides.earlier);
      const Effect& other = row_of(sides.later);
      for (const Effect* effect : {&one, &other}) {
        if (std::optional<Judgement> judgement = unmeasured(*effect)) return *judgement;
      }
      if (!one.changed.empty() && !other.changed.empty()) {
        return {Verdict::fault, fmt::format("other values in the same row change a result on either rank, such as {}",
                                            *other.changed.front()->subject)};
      }
      if (!one.changed.empty() || !other.changed.empty()) return {Verdict::harmless};
    }
    const Effect& whole = perturb(sides.later);
    if (std::optional<Judgement> judgement = unmeasured(whole)) return *judgement;
    if (whole.changed.empty()) return reaches_nothing(whole);
    return {Verdict::undecided, "neither rank uses the row that was perturbed, so their parts may or may not overlap"};
  }

  Judgement within_a_rank(const Question& question, std::optional<std::int64_t> steps) {
    const Effect& later = perturb(question.sides.later, steps);
    if (std::optional<Judgement> judgement = unmeasured(later)) return *judgement;
    if (later.changed.empty()) return reaches_nothing(later);
    // The draw only seeds another generator. If that generator's draws repeat, they are judged separately.
    const auto one_integer = [](const Overlap& one) { return one.second.source->small && !one.second.source->floats; };
    if (later.seeds_first && question.all(one_integer)) return {Verdict::harmless};
    const Result* trained = later.first(Result::Kind::variable);
    if (outside_training(question.lead()) && log().trains && trained == nullptr) return reaches_nothing(later);

    const Effect& earlier = perturb(question.sides.earlier, steps);
    if (std::optional<Judgement> judgement = unmeasured(earlier)) return *judgement;
    if (earlier.changed.empty()) return reaches_nothing(earlier);
    if (std::optional<Judgement> judgement = in_training(question, earlier, later)) return *judgement;
    return by_first_result(question, earlier, later);
  }

  // In a run that trains, judges by whether the copies change the trained variables. Empty if that does not settle it.
  std::optional<Judgement> in_training(const Question& question, const Effect& earlier, const Effect& later) {
    if (!log().trains) return std::nullopt;
    const Result& first = *later.changed.front();
    const Result* trained = later.first(Result::Kind::variable);
    if (trained != nullptr && earlier.changes(*trained)) {
      // An evaluation may steer later training through a schedule or an early stop.
      if (outside_training(question.lead()) && trained->step > question.lead().second.step + 1 && first.is_text() &&
          !earlier.changes(first)) {
        return Judgement{Verdict::harmless};
      }
      return fault_unless_paired(question.lead(), both_change(*trained));
    }
    if (trained != nullptr || earlier.first(Result::Kind::variable) != nullptr) return std::nullopt;
    if (!question.lead().second.source->process->python) {
      if (earlier.changes(first) || give_identical_results(earlier, later)) return std::nullopt;
    }
    if (!earlier.changes(first)) return Judgement{Verdict::harmless};
    return Judgement{Verdict::undecided, both_change(first) + ", and neither changes what is trained"};
  }

  Judgement by_first_result(const Question& question, const Effect& earlier, const Effect& later) {
    const Overlap& lead = question.lead();
    const Result& first = *later.changed.front();
    const bool in_fit = in_fits(question);
    const bool python = lead.second.source->process->python;
    if (earlier.changes(first)) {
      if (!in_fit) return fault_unless_paired(lead, both_change(first));
      if (lead.second.source->purpose != trace::Purpose::order) return {.excuse = &estimator_excuse()};
      return {Verdict::undecided, both_change(first) + ", which may be one model that is fitted further"};
    }
    // In a scenario that trains nothing, all metrics together count as one result, since they are its purpose. Its
    // author can mark intended repeats as evaluation.
    if (!python && (!log().trains || (first.kind == Result::Kind::metric && give_identical_results(earlier, later)))) {
      return {Verdict::fault,
              fmt::format("other values in either copy change the metrics, such as {}", *first.subject)};
    }
    const bool workers = lead.reach == Reach::workers;
    // A few trials of a sweep may fit the same model, as when a limit on its size is never reached. So fitted models
    // count as identical only if all of them are.
    const bool all_alike = !in_fit || std::ranges::all_of(log().results, [&](const Result& one) {
      return one.series != first.series || one.value == first.value;
    });
    if (all_alike && give_identical_results(earlier, later) && (workers || lead.readers >= kFewestIdentical)) {
      return {workers ? Verdict::fault : Verdict::undecided,
              fmt::format("each copy feeds a result of its own, such as {}, and those are identical", *first.subject)};
    }
    const Result* summary = first_shared(earlier, later);
    if (summary == nullptr && python && !in_fit && !log().trains && !shown_apart(earlier, later)) {
      return by_coarse_summary(question, earlier, later);
    }
    return by_summary(summary, in_fit);
  }

  Judgement by_summary(const Result* summary, bool in_fit) {
    if (summary == nullptr || is_chosen_from_earlier(*summary)) return {Verdict::harmless};
    if (in_fit) return {.excuse = &estimator_excuse()};
    return {Verdict::undecided,
            fmt::format("each copy feeds a result of its own, and those are combined only later, in {}",
                        *summary->subject)};
  }

  // The program does not print or save each trial's result. Its output may still summarise the trials, in a coarse
  // number that one perturbation often leaves unchanged, so several perturbations are tried.
  Judgement by_coarse_summary(const Question& question, const Effect& earlier, const Effect& later) {
    if (std::ranges::none_of(log().results, &Result::is_text)) return {Verdict::harmless};
    const auto until_it_shows = [&](const Effect* effect, const Handles& side) {
      for (std::uint64_t variant = 1; variant <= kMostVariants && effect->measured() && !shows(*effect); ++variant) {
        effect = &experiments_.effect_of({.run = run_, .handles = side, .variant = variant});
      }
      return effect;
    };
    const bool several = question.lead().readers >= kFewestIdentical;
    const Effect* one = until_it_shows(&later, question.sides.later);
    if (!shows(*one) && (!several || experiments_.is_waiting())) return {Verdict::harmless};
    const Effect* other = until_it_shows(&earlier, question.sides.earlier);
    if (shows(*one) == shows(*other) || !several) return by_summary(first_shared(*other, *one), false);
    // Only one side changed the summary. Each side is half of the trials, and a few replays that leave a coarse number
    // unchanged do not prove that the other half has no effect on it.
    const Result& summary = **std::ranges::find_if((shows(*one) ? one : other)->changed, &Result::is_text);
    if (is_chosen_from_earlier(summary)) return {Verdict::harmless};
    return {Verdict::undecided,
            fmt::format("each copy feeds a result of its own that is not shown, and some were seen to reach {}",
                        *summary.subject)};
  }

  // True if the summary equals an earlier result. Picking the best of several trials does not combine them.
  bool is_chosen_from_earlier(const Result& summary) {
    const std::vector<Result>& all = log().results;
    const auto end = std::ranges::find(all, summary.key, &Result::key);
    return std::any_of(all.begin(), end,
                       [&](const Result& one) { return one.value == summary.value && one.series != summary.series; });
  }

  static std::string both_change(const Result& result) {
    return fmt::format("other values in either copy change {}", *result.subject);
  }

  Experiments& experiments_;
  std::size_t run_;
};

std::vector<Question> gather(std::span<Overlap* const> overlaps) {
  std::vector<Question> questions;
  std::map<std::uint64_t, std::size_t> numbers;
  for (Overlap* overlap : overlaps) {
    const bool by_seeding = overlap->second.source->sequential && overlap->reach != Reach::ranks;
    const auto [entry, added] =
        numbers.try_emplace(by_seeding ? seedings_key(*overlap) : pair_key(*overlap), questions.size());
    if (added) questions.emplace_back();
    questions[entry->second].overlaps.push_back(overlap);
  }
  return questions;
}

// A proved fault from the same two seedings, or null. `overlap` would only join that finding, so it needs no replay.
const Overlap* covered_by(const Overlap& overlap, std::span<const Overlap> all) {
  const auto found = std::ranges::find_if(all, [&](const Overlap& other) {
    if (&other == &overlap || other.judgement.verdict != Verdict::fault || other.reach != overlap.reach) return false;
    const DrawSource& mine = *overlap.second.source;
    return mine.sequential && seedings_key(other) == seedings_key(overlap) && !other.judgement.evidence.empty();
  });
  return found == all.end() ? nullptr : &*found;
}

}  // namespace

void InfluenceTests::judge(std::size_t run, std::span<Overlap> overlaps) {
  Tester tester(experiments_, run);
  std::vector<Overlap*> open;
  for (Overlap& overlap : overlaps) {
    if (overlap.judgement.excuse != nullptr) continue;
    // Producers of revision 0 marked harmless repeats themselves, so any other repeat in such a trace is a fault.
    if (overlap.restored_at != nullptr || overlap.splits() || overlap.second.source->process->revision == 0) {
      overlap.judgement = {Verdict::fault};
    } else if (const auto known = known_.find(pair_key(overlap)); known != known_.end()) {
      overlap.judgement = known->second;
    } else if (std::optional<Judgement> judgement = tester.by_lineage(overlap)) {
      overlap.judgement = known_[pair_key(overlap)] = *judgement;
    } else {
      open.push_back(&overlap);
    }
  }
  if (open.empty()) return;

  std::vector<Question> questions = gather(open);
  if (experiments_.run(run).replayable || can_be_followed(*open.front())) {
    const Copies copies(experiments_.run(run).traces, {open.data(), open.size()}, catalog_);
    for (Question& question : questions)
      question.sides = copies.sides({question.overlaps.data(), question.overlaps.size()});
  }
  const bool any_fault = std::ranges::any_of(overlaps, [](const Overlap& one) { return one.is_fault(); });
  const bool harmless = questions.size() >= kFewestForJointTest && !any_fault && tester.all_harmless(questions);
  for (const Question& question : questions) {
    Judgement judgement{Verdict::harmless};
    if (const Overlap* fault = covered_by(question.lead(), overlaps)) {
      judgement = fault->judgement;
    } else if (experiments_.is_waiting()) {  // the answer may make this question needless
      judgement = *unmeasured({.state = Effect::State::pending});
    } else if (!harmless) {
      judgement = tester.by_replays(question);
    }
    for (Overlap* overlap : question.overlaps) overlap->judgement = known_[pair_key(*overlap)] = judgement;
  }
}

}  // namespace samebits::audit
