#include "audit/compare/causes.h"

#include <fmt/format.h>

#include <algorithm>

#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using Kind = Difference::Kind;
using trace::OpKind;

// Beyond the first few origins, a probe would only add another line to the same finding.
constexpr int kMostProbed = 8;

bool names_its_cause(const Difference& difference) {
  return difference.kind == Kind::op || difference.kind == Kind::draw || difference.kind == Kind::batch;
}

// True if the statement's value may differ by summation order. NumPy's ops are not recorded, so their rounding shows
// only in the variables that receive their results.
bool holds_a_sum(const Comparison& comparison, const Difference& statement) {
  const std::string& type = statement.sides[kReference].value.dtype;
  const bool rounds_otherwise = comparison.factor == Factor::threads || comparison.factor == Factor::instruction_set;
  return rounds_otherwise && (type == "ndarray" || type.starts_with("float"));
}

// The chain from a result back to its origin breaks at views and in unobserved code. This returns the first earlier
// difference that is a plausible origin, or else the result itself.
const Difference* likely_origin(const Comparison& comparison, const Difference& result) {
  const Difference* likely = nullptr;
  for (const Difference& earlier : comparison.differences) {
    if (&earlier == &result) break;
    if (earlier.kind == Kind::op && earlier.op_kind == OpKind::allocation) {
      if (comparison.factor == Factor::memory_fill && earlier.first_reader != nullptr) return &earlier;
    } else if (likely == nullptr && names_its_cause(earlier) &&
               (earlier.op_kind != OpKind::statement || earlier.reordered || holds_a_sum(comparison, earlier)) &&
               !earlier.order_restored) {
      likely = &earlier;
    }
  }
  if (likely == nullptr) {  // fall back on the first op that read differing data
    const auto* end = &result;
    const auto* input = std::find_if(comparison.differences.data(), end, [](const Difference& one) {
      return one.kind == Kind::input && one.op_kind != OpKind::allocation;
    });
    if (input != end && result.is_text()) likely = input;
  }
  return likely != nullptr && comparison.factor != Factor::memory_fill ? likely : &result;
}

void request_probes(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  const auto accurate = [](const Outcome& side) {
    return side.probe && side.probe->accuracy == trace::Accuracy::rounding;
  };
  // A note needs only the probes' verdicts. A warning or an error also shows the two values, which takes a new probe.
  const bool only_a_note = comparison.factor != Factor::threads && !comparison.reproducible() &&
                           difference.inputs_compared && accurate(difference.sides[0]) && accurate(difference.sides[1]);
  if (only_a_note || comparison.python() || comparison.factor == Factor::rerun || comparison.resume) return;
  for (const std::size_t side : {kReference, kVaried}) {
    if (!difference.sides[side].values.empty()) continue;
    ledger.request_probe({comparison.runs[side]->index, difference.step, difference.identities.front()});
  }
}

bool explained(const Difference& difference, const Ledger& ledger) {
  const auto wrong = [](const Outcome& side) { return side.probe && side.probe->accuracy == trace::Accuracy::wrong; };
  return ledger.explains(*difference.place) || wrong(difference.sides[0]) || wrong(difference.sides[1]);
}

// True if differing text may just be a timing: the runs were not given the same clock readings, and no other cause is
// suspected.
bool may_be_a_timing(const Comparison& comparison, const Difference& difference, const Ledger& ledger) {
  const RunInfo& run = *comparison.runs[kVaried];
  return difference.is_text() && !run.pinned && !comparison.resume && (run.reads_clock || run.revision == 0) &&
         !ledger.suspects(Suspect::unseeded) && !ledger.suspects(Suspect::shared_generator) &&
         !ledger.suspects(Suspect::stale_file);
}

void note_timing(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  ledger.not_checked(fmt::format("the program's output under {}", reported_factor(comparison.factor)),
                     statement(comparison, difference) + ", but nothing recorded says why: it may be a timing");
}

// When a race makes all runs differ, another factor can still be blamed for an origin that the plain rerun does not
// have.
const Difference* origin_beside_a_race(const Comparison& comparison, const Ledger& ledger) {
  const auto is_new = [&](const Difference& one) { return !ledger.is_unsteady(*one.place); };
  const auto first = std::ranges::find_if(comparison.differences, [&](const Difference& one) {
    return one.reaches_results && is_new(one) && (names_its_cause(one) || one.kind == Kind::input);
  });
  if (first == comparison.differences.end() || !trace::row_of(comparison.factor).harmless) return nullptr;
  const Difference* origin = names_its_cause(*first) ? &*first : likely_origin(comparison, *first);
  return is_new(*origin) && !origin->arithmetic() ? origin : nullptr;
}

void judge(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  for (const Rule& rule : rules()) {
    if (rule.judge != nullptr && rule.judge(comparison, difference, ledger)) return;
  }
}

// True if the difference may be a consequence of earlier rounding, which can travel through the host language
// unobserved. The exception is a sudden divergence between modes, which points to a fault in tracing.
bool follows_rounding(const Comparison& comparison, const Difference& difference) {
  if (!comparison.after_rounding) return false;
  if (difference.kind == Kind::ending || difference.kind == Kind::batch) return true;
  if (difference.kind != Kind::input && difference.kind != Kind::result) return false;
  return comparison.factor != Factor::mode || !parts_the_metrics(difference);
}

}  // namespace

std::vector<const Difference*> relevant_differences(const Comparison& comparison) {
  std::vector<const Difference*> relevant;
  const std::vector<Difference>& all = comparison.differences;
  const auto first = std::find_if(all.begin(), all.end(), [](const Difference& one) { return one.reaches_results; });
  if (first == all.end() && (comparison.python() || comparison.resume)) return relevant;
  const Difference* origin = !comparison.python()      ? nullptr
                             : names_its_cause(*first) ? &*first
                                                       : likely_origin(comparison, *first);
  for (const Difference& difference : all) {
    const bool compiled = difference.op_kind == OpKind::compiled && comparison.factor == Factor::mode;
    if (!comparison.python() || &difference == origin || difference.reaches_results || compiled) {
      relevant.push_back(&difference);
    }
  }
  return relevant;
}

void assign_causes(Comparison& comparison, Ledger& ledger) {
  const auto tainted = [&](std::int64_t step) {
    return ledger.tainted(comparison.runs[kReference]->index, step) ||
           ledger.tainted(comparison.runs[kVaried]->index, step);
  };
  bool has_cause = false;  // once set, later differences are consequences unless they are independent
  int probed = 0;
  const std::vector<const Difference*> relevant = relevant_differences(comparison);
  if (comparison.factor == Factor::rerun) {
    for (const Difference& difference : comparison.differences) ledger.note_unsteady(*difference.place);
  } else if (comparison.runs[kVaried]->pinned && comparison.python() && tainted(trace::kSetupStep)) {
    if (const Difference* origin = origin_beside_a_race(comparison, ledger)) {
      judge(comparison, *origin, ledger);
      has_cause = true;
    }
  }
  for (const Difference* difference : relevant) {
    if (difference->failure) continue;  // the runner reports it
    const bool known = explained(*difference, ledger);
    const bool hidden = !known && !has_cause && !difference->independent() && tainted(difference->step);
    if ((hidden || (known && !has_cause)) && comparison.factor != Factor::rerun &&
        (comparison.python() || comparison.resume)) {
      ledger.not_checked(reported_factor(comparison.factor),
                         "another finding makes any two runs differ, which would hide a difference that it makes");
    }
    // A finding about a repeated draw does not explain why a rerun gives its values to other elements. A race does.
    const bool in_data = difference->kind == Kind::draw || difference->kind == Kind::batch;
    if (known && in_data && comparison.factor == Factor::rerun) ledger.attribute(Suspect::racing_draws);
    if (known || hidden) {
      has_cause = true;
    } else if (comparison.factor == Factor::recording) {
      ledger.not_checked("the recorded results", "recording changed the results; try --record draws");
      return;
    } else if (may_be_a_timing(comparison, *difference, ledger)) {
      if (!has_cause) note_timing(comparison, *difference, ledger);
      continue;
    } else if (comparison.factor == Factor::instruction_set && has_cause) {
      continue;  // one op is enough to tie the program to its processor
    } else if (difference->independent() || (!has_cause && !follows_rounding(comparison, *difference))) {
      if (difference->kind == Kind::op && probed++ < kMostProbed) request_probes(comparison, *difference, ledger);
      judge(comparison, *difference, ledger);
      const bool rounding = comparison.factor != Factor::rerun && !comparison.resume && !comparison.reproducible() &&
                            comparison.factor != Factor::instruction_set &&
                            closeness(*difference) != Closeness::beyond_rounding;
      (rounding ? comparison.after_rounding : has_cause) = true;
      if (comparison.factor == Factor::rerun) ledger.explain(*difference->place);
    }
    // If uninitialised memory reaches the results, these places may differ in any run.
    if (comparison.factor == Factor::memory_fill && has_cause) {
      for (const Difference& other : comparison.differences) ledger.note_unsteady(*other.place);
    }
    if (comparison.factor == Factor::rerun || (comparison.factor == Factor::memory_fill && has_cause)) {
      for (const RunInfo* run : comparison.runs)
        ledger.taint(run->index, comparison.python() ? trace::kSetupStep : difference->step);
    }
  }
}

}  // namespace samebits::audit
