#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "audit/compare/difference.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kModeDivergence = {
    .id = "mode-divergence",
    .summary = "Eager and graph execution disagree",
    .severity = "error beyond rounding; note within it; warning if only the framework's seeding differs",
    .explanation =
        "The Python or Lua code of a graph function runs only once, while it is traced. Numbers that it reads from "
        "outside become constants, and an `if` keeps the branch that it took then. Eager mode runs that code at "
        "every call, so the two modes can train different models.\n\n"
        "The finding is at the first op, variable write or metric that differs between the modes. Some frameworks "
        "seed traced and eager draws differently by design, which gives a warning. Fusing ops may change their "
        "rounding, which gives one note. Under reproducible numerics any difference is an error. A random number "
        "that tracing froze into a constant is reported as `repeated-sample` instead.",
    .faulty_example = R"(local rate = 1
local scaled = sb.graph(function(x)
  return x * rate
end)
for _ in sb.steps(3) do
  sb.metric("scaled", scaled(sb.ones({ 2 })))
  rate = rate / 2
end
)",
    .repaired_example = R"(local rate = 1
local scaled = sb.graph(function(x, factor)
  return x * factor
end)
for _ in sb.steps(3) do
  sb.metric("scaled", scaled(sb.ones({ 2 }), sb.tensor(rate, { dtype = "float32" })))
  rate = rate / 2
end
)",
};

// Under stateless seeding a draw's stream is the same in every mode, unless its key was frozen.
bool seeding_differs(const Comparison& comparison, const Difference& difference) {
  if (difference.op_kind == trace::OpKind::compiled) {
    return std::any_of(comparison.differences.begin(), comparison.differences.end(), [&](const Difference& other) {
      return other.kind == Difference::Kind::draw && other.place == difference.place;
    });
  }
  if (difference.kind != Difference::Kind::draw || difference.arithmetic()) return false;
  return comparison.python() || difference.sides[kReference].generator->is_kernel();
}

// A difference that comes out of unobserved code has no sample of its values, so it is judged by its effect on the
// metrics.
bool only_rounds(const Difference& difference) {
  const bool unobserved = difference.kind == Difference::Kind::input || difference.kind == Difference::Kind::result;
  return unobserved && difference.sides[kReference].values.empty() && !parts_the_metrics(difference);
}

// Adam can scale a gradient that is pure rounding error, like that of a bias before a batch norm, up to a full step.
// Such weights are few, and the loss does not depend on them.
bool amplifies_rounding(const Difference& difference) {
  constexpr double kUnmoved = 1e-5;
  const std::vector<double>& left = difference.sides[kReference].values;
  const std::vector<double>& right = difference.sides[kVaried].values;
  if (difference.op_kind != trace::OpKind::compiled || left.empty() || left.size() != right.size()) return false;
  double largest = 0;
  for (const double value : left) largest = std::max(largest, std::abs(value));
  double moved = 0;
  for (std::size_t i = 0; i < left.size(); ++i) moved += std::abs(left[i] - right[i]) <= kUnmoved * largest ? 0 : 1;
  const double share = moved / static_cast<double>(left.size());
  if (difference.distance_after) return *difference.distance_after < kUnmoved && share < 0.5;
  return difference.step >= 0 && share < 0.15;
}

// If the draws inside a compiled function are recorded, returns the one that got another stream, which is the better
// place to report.
const Difference& reseeded_draw_behind(const Comparison& comparison, const Difference& difference) {
  if (!comparison.python() || closeness(difference) != Closeness::beyond_rounding) return difference;
  for (const Difference& other : comparison.differences) {
    if (other.kind == Difference::Kind::draw && other.step <= difference.step && !other.arithmetic() &&
        (other.sides[kReference].generator->is_kernel() || other.sides[kReference].generator->family == "jax")) {
      return other;
    }
  }
  return difference;
}

std::string repair_compiled(const Comparison& comparison) {
  if (!comparison.runs[kReference]->settings.contains("torch"))
    return "Make random numbers outside the compiled function.";
  return "Give torch.compile `options={\"fallback_random\": True}`, or make random numbers outside the compiled "
         "function.";
}

std::string repair_seeding(const Comparison& comparison, const Difference& difference) {
  if (!comparison.python()) return "Draw with a key, as in { key = sb.key(0):fold(step) }, or use stateless seeding.";
  const std::string family =
      difference.kind == Difference::Kind::draw ? difference.sides[kReference].generator->family : "";
  if (family == "tensorflow") {
    return "Draw from a tf.random.Generator or a stateless op, which give the same numbers in both modes.";
  }
  if (family == "jax") {
    return "Pass the keys in as arrays, for instance by scanning over `jax.random.split(key, n)`. A key that comes "
           "from a count in Python, as in Flax's `make_rng`, depends on how often the code is traced.";
  }
  return repair_compiled(comparison);
}

bool judge_modes(const Comparison& comparison, const Difference& found, Ledger& ledger) {
  if (comparison.factor != Factor::mode) return false;
  const Difference& difference = reseeded_draw_behind(comparison, found);
  if (&difference != &found && ledger.explains(*difference.place)) return true;
  const bool opaque = !difference.inputs_compared || difference.op_kind == trace::OpKind::compiled;
  const bool other_work =
      (opaque || difference.kind == Difference::Kind::draw) && closeness(difference) == Closeness::beyond_rounding;
  if (difference.arithmetic() && !other_work) {
    report_other_bits(kModeDivergence.id, comparison, difference, ledger);
    return true;
  }

  Finding finding = start_finding(kModeDivergence.id, comparison, difference);
  std::string cause = cause_at(kModeDivergence.id, finding.location);
  if (comparison.python() && only_rounds(difference)) {
    finding.severity = Severity::note;
    finding.why =
        "It starts in compiled code, such as its backward pass, and moves the loss no further than rounding does.";
    finding.fix = "Nothing is wrong. Compare such runs with a tolerance.";
    cause = fmt::format("{} rounding", kModeDivergence.id);
  } else if (amplifies_rounding(difference)) {
    finding.severity = Severity::note;
    finding.why =
        "Only a few values differ, and no loss does: an optimizer has scaled up a gradient that is all rounding.";
    finding.fix = "Nothing is wrong. A bias right before a normalisation has such a gradient, and can be left out.";
    cause = fmt::format("{} amplified rounding", kModeDivergence.id);
    ledger.not_checked(fmt::format("mode after step {}", difference.step),
                       "amplified rounding hides other differences");
  } else if (seeding_differs(comparison, difference)) {
    if (!comparison.reproducible()) finding.severity = Severity::warning;
    finding.why =
        "The framework gives traced and eager draws different streams, so the two modes train on other noise.";
    finding.fix = repair_seeding(comparison, difference);
    cause = "mode seeding";
    if (!comparison.python()) {
      ledger.not_checked("Lua values frozen into graphs",
                         "the two modes draw other noise, which hides any later difference; draw with keys to check");
    }
  } else if (comparison.python()) {
    finding.why = "The compiled code draws from a generator of its own, or kept a Python value or branch from tracing.";
    finding.fix = repair_compiled(comparison) + " Pass in as tensors all values that change.";
  } else {
    finding.message =
        difference.kind == Difference::Kind::op
            ? fmt::format("the result of {} differs between {} and {} {}", difference.subject,
                          comparison.label(kReference), comparison.label(kVaried), at_step(difference.step))
            : finding.message;
    finding.message += ": a Lua value or branch was frozen while tracing";
    finding.why =
        "A graph function's Lua runs once. Numbers that it read then are constants of the graph, and an if "
        "keeps the arm that it took, while eager mode reads them anew at each call.";
    finding.fix = "Pass what changes as a tensor argument or keep it in an sb.variable, and branch with sb.cond.";
  }
  ledger.add(cause, std::move(finding));
  return true;
}

}  // namespace

Rule mode_divergence() { return {kModeDivergence, nullptr, judge_modes}; }

}  // namespace samebits::audit
