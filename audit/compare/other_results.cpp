#include "audit/compare/other_results.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr std::string_view kUnstableInputRule = "unstable-input";

trace::ResultKind kind_in_trace(Result::Kind kind) {
  switch (kind) {
    case Result::Kind::printed:
      return trace::ResultKind::printed;
    case Result::Kind::saved:
      return trace::ResultKind::saved;
    case Result::Kind::buffer:
      return trace::ResultKind::buffer;
    default:
      return trace::ResultKind::output;
  }
}

// A resumed run cannot be given the unbroken run's clock readings. So its text may be a timing, unless the run that
// varied the clock left that place unchanged.
bool may_show_a_time(const Comparison& comparison, const Difference& difference, Experiments& experiments) {
  if (!comparison.runs[kReference]->reads_clock) return false;
  const std::optional<std::size_t> clock = experiments.find(Factor::clock);
  if (!clock) return true;
  const std::vector<const Result*>& changed = experiments.effect_of(*clock).changed;
  return std::ranges::find(changed, difference.place, &Result::place) != changed.end();
}

void note_noise(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  Finding finding = start_finding(kUnstableInputRule, comparison, difference);
  finding.severity = Severity::note;
  finding.why =
      "No other result differs. A library's text may hold a time stamp, and a buffer memory that nothing reads.";
  finding.fix = "If its contents matter, compare them between two runs with the library that wrote them.";
  ledger.add("noise", std::move(finding), difference.subject + " differs too");
}

}  // namespace

void add_results_of_helpers(Comparison& comparison, Experiments& experiments) {
  if (!comparison.python() || comparison.resume) return;
  const ResultLog& reference = experiments.results(comparison.runs[kReference]->index);
  const ResultLog& varied = experiments.results(comparison.runs[kVaried]->index);
  std::unordered_map<std::uint64_t, const Result*> twins;
  for (const Result& result : varied.results) {
    if (result.from_helper) twins.emplace(result.key, &result);
  }
  std::unordered_set<const Place*> places;
  for (const Result* result : changed_results(reference, varied)) {
    if (!result->from_helper || result->kind == Result::Kind::seed || !places.insert(result->place).second) continue;
    const auto twin = twins.find(result->key);
    const auto outcome = [](const Result& one) {
      return Outcome{.value = {.digest = one.value}, .text = one.kind == Result::Kind::printed ? *one.subject : ""};
    };
    const bool paired = twin != twins.end() && twin->second != result;
    comparison.differences.push_back({.kind = paired ? Difference::Kind::result : Difference::Kind::missing,
                                      .step = result->step,
                                      .place = result->place,
                                      .subject = *result->subject,
                                      .sides = {outcome(*result), outcome(paired ? *twin->second : *result)},
                                      .present = twin == twins.end() ? kReference : kVaried,
                                      .reaches_results = true,
                                      .result_kind = kind_in_trace(result->kind),
                                      .may_be_noise = result->may_be_noise(),
                                      .words_only = result->kind == Result::Kind::printed && !result->number});
  }
}

void drop_incidental_differences(Comparison& comparison, Ledger& ledger) {
  const Factor factor = comparison.factor;
  const bool differs_anyway = std::ranges::any_of(
      comparison.differences, [](const Difference& one) { return one.reaches_results && !one.may_be_noise; });
  std::erase_if(comparison.differences, [&](const Difference& difference) {
    const bool buffer = difference.result_kind == trace::ResultKind::buffer;
    if (!difference.is_text() && !buffer) return false;
    // Text is expected to differ here: tracing prints once what eager code prints at each call, and after a rounding
    // difference every printed number differs.
    if (factor == Factor::mode || factor == Factor::device || factor == Factor::recording) return true;
    if (factor == Factor::resume) {
      return difference.kind == Difference::Kind::missing || difference.result_kind == trace::ResultKind::saved ||
             difference.words_only || (!buffer && may_show_a_time(comparison, difference, ledger.experiments()));
    }
    if (!difference.may_be_noise) return false;
    if (factor == Factor::rerun) {
      ledger.note_unsteady(*difference.place);
      if (!differs_anyway && (difference.result_kind != trace::ResultKind::printed || !difference.words_only)) {
        note_noise(comparison, difference, ledger);
      }
      return true;
    }
    return ledger.is_unsteady(*difference.place) || difference.words_only ||
           difference.kind == Difference::Kind::missing || (buffer && factor == Factor::memory_fill);
  });
}

}  // namespace samebits::audit
