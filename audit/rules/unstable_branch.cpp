#include <fmt/format.h>

#include "audit/compare/difference.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kUnstableBranch = {
    .id = "unstable-branch",
    .summary = "Rounding flips, or could flip, a scalar condition that steers training",
    .severity = "warning",
    .explanation =
        "A comparison can turn a difference in the last bit into a different update. If its two sides are within "
        "rounding of each other, another device or maths library may take the other branch, and the runs diverge for "
        "good. A known case is RAdam's rectifier threshold in float32.\n\n"
        "IEEE 754 does not fix the rounding of ops such as `pow` and `exp`. The audit computes the range that each "
        "side could have if every such op were off by one unit in the last place (ULP). The rule fires if the "
        "comparison could go either way within those ranges, or if two runs that differed only by rounding did take "
        "different branches.\n\n"
        "Elementwise masks, such as ReLU's, do not count. Under reproducible numerics all devices round alike, so a "
        "branch that could flip gives only a note.",
    .faulty_example = R"(local decay = sb.variable("decay", sb.tensor(0.999))
for _ in sb.steps(3) do
  local warm = sb.less(1 - sb.pow(decay, 5), 0.00498998) -- cancels most of its digits
  sb.metric("rate", sb.where(warm, sb.tensor(0.1), sb.tensor(1.0)))
end
)",
    .repaired_example = R"(local decay = sb.variable("decay", sb.tensor(0.999, { dtype = "float64" }))
for _ in sb.steps(3) do
  local warm = sb.less(1 - sb.pow(decay, 5), 0.00498998)
  sb.metric("rate", sb.where(warm, sb.tensor(0.1), sb.tensor(1.0)))
end
)",
};

constexpr const char* kFix =
    "Compute the predicate in float64 or from an integer step count, or move the threshold away from this value.";

std::string side_text(double value, double low, double high, const std::string& dtype) {
  if (low == high) return number_text(value, dtype) + " exactly";
  return fmt::format("{}, and could be anywhere from {} to {}", number_text(value, dtype), number_text(low, dtype),
                     number_text(high, dtype));
}

class MarginCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    const auto* branch = std::get_if<trace::Branch>(&event);
    if (branch == nullptr || !branch->could_flip) return;
    const Place& place = cursor.place(branch->site);
    const Place& comparison = branch->comparison == 0 ? place : cursor.place(branch->comparison);
    const Place& sensitive = cursor.place(branch->sensitive_op);
    // One predicate may steer many selects.
    const std::string cause = cause_at(kUnstableBranch.id, comparison.location);
    if (const Finding* known = ledger_.find(cause); known != nullptr && known->severity == Severity::warning) return;

    Finding finding{.rule = std::string(kUnstableBranch.id),
                    .severity = run.reproducible() ? Severity::note : Severity::warning,
                    .fix = kFix,
                    .location = comparison.location,
                    .step = reported_step(cursor.step())};
    finding.message = fmt::format("rounding could flip this branch {}: {} compares {} with {} in {}",
                                  at_step(cursor.step()), comparison.op, number_text(branch->left, branch->dtype),
                                  number_text(branch->right, branch->dtype), branch->dtype);
    finding.why = fmt::format(
        "If {} were one ULP off, as it may be on another device, the predicate would be {}, and training would go "
        "another way from here.{}",
        sensitive.op.empty() ? "an op before it" : sensitive.op, !branch->taken,
        run.reproducible() ? " Reproducible numerics rule that out here, but not in a framework." : "");
    relate(finding, place.location, fmt::format("the predicate steers this {}", place.op));
    relate(finding, sensitive.location, fmt::format("the rounding of {} moves it most", sensitive.op));
    finding.evidence_lines = {
        "left is " + side_text(branch->left, branch->left_low, branch->left_high, branch->dtype),
        "right is " + side_text(branch->right, branch->right_low, branch->right_high, branch->dtype)};
    if (!comparison.direct && !comparison.innermost.file.empty()) {
      finding.evidence_lines.push_back("compared at " + line_of(comparison.innermost, {}));
    }
    finding.evidence = {
        {"left", branch->left},   {"left_range", std::vector<double>{branch->left_low, branch->left_high}},
        {"right", branch->right}, {"right_range", std::vector<double>{branch->right_low, branch->right_high}},
        {"taken", branch->taken}, {"sensitive_op", sensitive.op}};
    ledger_.add(cause, std::move(finding));
  }
};

bool judge_branch(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  using Kind = Difference::Kind;
  // A branch in the host language has no event, and shows only in what runs after it. Between modes, tracing would
  // explain the same symptoms, so they are not taken for a branch.
  const bool host_branch =
      comparison.factor != Factor::mode &&
      (difference.kind == Kind::missing || (difference.kind == Kind::draw && !difference.arithmetic()));
  if (!comparison.after_rounding || (difference.kind != Kind::branch && !host_branch)) return false;
  Finding finding = start_finding(kUnstableBranch.id, comparison, difference);
  finding.severity = Severity::warning;
  finding.why = fmt::format("The runs differed only by rounding until {} turned that into another course of training.",
                            host_branch ? "a condition in the script" : "this predicate");
  finding.fix = kFix;
  if (difference.comparison != nullptr) {
    finding.location = difference.comparison->location;
    relate(finding, difference.place->location, fmt::format("the predicate steers this {}", difference.place->op));
  }
  const std::string cause = cause_at(kUnstableBranch.id, finding.location);
  if (Finding* foreseen = ledger.find(cause); foreseen != nullptr && !foreseen->factor) {
    foreseen->factor = reported_factor(comparison.factor);
    foreseen->evidence_lines.push_back("it did flip: " + finding.message);
  }
  ledger.add(cause, std::move(finding));
  return true;
}

}  // namespace

Rule unstable_branch() { return {kUnstableBranch, make_check<MarginCheck>, judge_branch}; }

}  // namespace samebits::audit
