#include "audit/compare/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "audit/findings/op_evidence.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using Kind = Difference::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kRoundingDistance = 1e-3;
constexpr double kHalfRoundingDistance = 1e-1;
constexpr double kFusionUlps = 16;
// Training amplifies rounding, but not by this much within one step.
constexpr double kSuddenGrowth = 1000;

bool is_half(const std::string& dtype) { return dtype.ends_with("float16"); }

double tolerance(const std::string& dtype) { return is_half(dtype) ? kHalfRoundingDistance : kRoundingDistance; }

int digits_of(const std::string& dtype) {
  return dtype == "float64" ? 53 : dtype == "float16" ? 11 : dtype == "bfloat16" ? 8 : 24;
}

double gap(double left, double right) {
  if (left == right || (std::isnan(left) && std::isnan(right))) return 0;
  return std::isfinite(left) && std::isfinite(right) ? std::abs(left - right) : kInfinity;
}

double ulps_between(double left, double right, const std::string& dtype) {
  const double apart = gap(left, right);
  if (apart == 0 || !std::isfinite(apart)) return apart;
  return std::ldexp(apart, digits_of(dtype) - 1 - std::ilogb(std::max(std::abs(left), std::abs(right))));
}

// The element at which the two sides are furthest apart, if the traces hold one that differs.
std::optional<std::size_t> worst_element(const Both<Outcome>& sides) {
  std::optional<std::size_t> worst;
  double widest = 0;
  for (std::size_t i = 0; i < std::min(sides[0].values.size(), sides[1].values.size()); ++i) {
    const double apart = gap(sides[0].values[i], sides[1].values[i]);
    if (apart > widest) {
      widest = apart;
      worst = i;
    }
  }
  return worst;
}

std::string outcome_text(const Outcome& side, std::optional<std::size_t> element) {
  if (side.branch) {
    const trace::Branch& branch = *side.branch;
    if (branch.comparison == 0) return fmt::format("{}", branch.taken);
    return fmt::format("{}, comparing {} with {}", branch.taken, number_text(branch.left, branch.dtype),
                       number_text(branch.right, branch.dtype));
  }
  if (!side.text.empty() && !element) return side.text;
  std::string text = side.value.dtype.empty() ? "" : type_text(side.value) + ", ";
  if (element) {
    if (side.values.size() > 1) text += fmt::format("element {} is ", *element);
    text += number_text(side.values[*element], side.value.dtype);
  } else {
    text += "digest " + digest_hex(side.value.digest);
  }
  if (side.address.begin < side.address.end && !side.address.sequential) {
    text += fmt::format(", from stream {:x}:{:x}, blocks [{}, {})", side.address.stream, side.address.stream_high,
                        side.address.begin, side.address.end);
  }
  if (!element && side.probe && side.probe->accuracy == trace::Accuracy::rounding && side.probe->index >= 0) {
    text += fmt::format(", at worst {} from the exact result", ulps_text(side.probe->ulps));
  }
  return text;
}

void add_evidence(const Comparison& comparison, const Difference& difference, Finding& finding) {
  const Both<Outcome>& sides = difference.sides;
  const std::optional<std::size_t> element = worst_element(sides);
  for (const std::size_t side : {kReference, kVaried}) {
    finding.evidence_lines.push_back(fmt::format("{}: {}", comparison.label(side), outcome_text(sides[side], element)));
  }
  if (difference.kind == Kind::branch) return;
  finding.evidence.push_back(
      {"digests", std::vector<std::string>{digest_hex(sides[0].value.digest), digest_hex(sides[1].value.digest)}});
  if (!element) return;
  const std::vector<double> values = {sides[0].values[*element], sides[1].values[*element]};
  finding.evidence.push_back({"index", static_cast<std::int64_t>(*element)});
  finding.evidence.push_back({"values", values});
  if (difference.kind != Kind::draw && sides[0].value.dtype.find("float") != std::string::npos) {
    const double ulps = ulps_between(values[0], values[1], sides[0].value.dtype);
    finding.evidence_lines.push_back(fmt::format("{} apart", ulps_text(ulps)));
    finding.evidence.push_back({"ulps", ulps});
  }
}

}  // namespace

bool Difference::independent() const {
  using trace::OpKind;
  return kind == Kind::op && inputs_compared &&
         (op_kind == OpKind::kernel || op_kind == OpKind::estimator || op_kind == OpKind::compiled ||
          op_kind == OpKind::allocation);
}

bool Difference::arithmetic() const {
  using trace::OpKind;
  if (kind == Kind::op) {
    return op_kind == OpKind::kernel || op_kind == OpKind::estimator || op_kind == OpKind::compiled ||
           op_kind == OpKind::collective;
  }
  const trace::Address& a = sides[0].address;
  const trace::Address& b = sides[1].address;
  return kind == Kind::draw && a.begin < a.end && a.stream == b.stream && a.stream_high == b.stream_high &&
         a.begin == b.begin && sides[0].value.shape == sides[1].value.shape;
}

std::string Comparison::label(std::size_t side) const {
  const trace::FactorRow& row = trace::row_of(factor);
  const std::string name(row.name);
  const std::string mine = trace::setting(runs[side]->settings, name);
  if (row.value_label.empty() || mine.empty() || mine == trace::setting(runs[1 - side]->settings, name)) {
    return std::string(row.labels.at(side));
  }
  return factor == Factor::threads && mine == "1" ? "1 thread" : fmt::format(fmt::runtime(row.value_label), mine);
}

double relative_distance(const std::vector<double>& left, const std::vector<double>& right) {
  if (left.size() != right.size()) return kInfinity;
  double widest = 0;
  double largest = 0;
  for (std::size_t i = 0; i < left.size(); ++i) {
    widest = std::max(widest, gap(left[i], right[i]));
    if (std::isfinite(left[i]) && std::isfinite(right[i])) {
      largest = std::max({largest, std::abs(left[i]), std::abs(right[i])});
    }
  }
  return widest == 0 || !std::isfinite(widest) ? widest : widest / largest;
}

bool parts_the_metrics(const Difference& difference) {
  const double after = difference.distance_after.value_or(0);
  return after > tolerance(difference.sides[0].value.dtype) && after > kSuddenGrowth * difference.distance_before;
}

Closeness closeness(const Difference& difference) {
  const Both<Outcome>& sides = difference.sides;
  const auto judged = [&](std::size_t side, trace::Accuracy accuracy) {
    return sides[side].probe && sides[side].probe->accuracy == accuracy;
  };
  if (!difference.arithmetic() || judged(0, trace::Accuracy::wrong) || judged(1, trace::Accuracy::wrong) ||
      sides[0].value.shape != sides[1].value.shape || sides[0].value.dtype != sides[1].value.dtype) {
    return Closeness::beyond_rounding;
  }
  if (difference.kind == Kind::draw) {
    // Normal draws depend on the maths library's rounding. The trace holds only their first few values.
    const bool close = relative_distance(sides[0].values, sides[1].values) <= tolerance(sides[0].value.dtype);
    const bool floats = sides[0].value.dtype.find("float") != std::string::npos;
    return floats && close && !parts_the_metrics(difference) ? Closeness::rounding : Closeness::beyond_rounding;
  }
  const bool accurate = judged(0, trace::Accuracy::rounding) && judged(1, trace::Accuracy::rounding) &&
                        difference.op_kind == trace::OpKind::kernel;
  if (accurate && difference.inputs_compared) return Closeness::rounding;
  const bool sampled = !sides[0].values.empty() && !sides[1].values.empty();
  if (!difference.inputs_compared && difference.op_kind == trace::OpKind::kernel) {
    // Fusing elementwise ops moves their result by a few ULPs at most. Anything more came in with an operand.
    const double distance = sampled ? relative_distance(sides[0].values, sides[1].values) : 0;
    if (distance > std::ldexp(kFusionUlps, 1 - digits_of(sides[0].value.dtype)) ||
        (distance == 0 && parts_the_metrics(difference))) {
      return Closeness::beyond_rounding;
    }
  } else if (sampled) {
    if (relative_distance(sides[0].values, sides[1].values) <= tolerance(sides[0].value.dtype)) {
      return Closeness::rounding;
    }
    // After cancellation a correct kernel's result may be all rounding error, which is why the probe could not decide.
    return difference.op_kind == trace::OpKind::kernel ? Closeness::unclassified : Closeness::beyond_rounding;
  }
  if (difference.op_kind == trace::OpKind::compiled && parts_the_metrics(difference)) return Closeness::beyond_rounding;
  return accurate ? Closeness::rounding : Closeness::unclassified;
}

std::string statement(const Comparison& comparison, const Difference& difference) {
  // A program without an optimizer never leaves the set-up step, so its messages name no step.
  const std::string when = comparison.python() && difference.step < 0 ? "" : " " + at_step(difference.step);
  const std::string between = fmt::format("between {} and {}", comparison.label(kReference), comparison.label(kVaried));
  switch (difference.kind) {
    case Kind::missing:
      return fmt::format("{} is missing from one run: {} has it, and {} does not", difference.subject,
                         comparison.label(difference.present), comparison.label(1 - difference.present));
    case Kind::ending:
      return fmt::format("{} differs {}", difference.subject, between);
    case Kind::branch:
      return fmt::format("the branch that {} takes differs {}{}", difference.subject, between, when);
    case Kind::draw:
      return fmt::format("the draw of {} differs {}{}", difference.subject, between, when);
    case Kind::op:
      if (difference.op_kind == trace::OpKind::kernel || difference.op_kind == trace::OpKind::estimator) {
        return fmt::format("the result of {} differs {}{}, from the same inputs", difference.subject, between, when);
      }
      [[fallthrough]];
    case Kind::input:
      if (difference.op_kind == trace::OpKind::statement)
        return fmt::format("{} differs {}{}", difference.subject, between, when);
      return fmt::format("the result of {} differs {}{}", difference.subject, between, when);
    default:
      return fmt::format("{} differs {}{}", difference.subject, between, when);
  }
}

Finding start_finding(std::string_view rule, const Comparison& comparison, const Difference& difference) {
  Finding finding{.rule = std::string(rule),
                  .message = statement(comparison, difference),
                  .location = difference.place->location,
                  .factor = reported_factor(comparison.factor),
                  .step = reported_step(difference.step)};
  finding.evidence.push_back(
      {"runs", std::vector<std::string>{comparison.label(kReference), comparison.label(kVaried)}});
  if (!difference.identities.empty()) finding.evidence.push_back({"op", difference.place->op});
  if (!difference.place->forward_op.empty()) finding.evidence.push_back({"forward_op", difference.place->forward_op});
  if (difference.kind != Kind::missing && difference.kind != Kind::ending)
    add_evidence(comparison, difference, finding);
  const RunInfo& run = *comparison.runs[kVaried];
  const bool replayable =
      (!run.python || run.settings.contains("torch")) && !comparison.resume && comparison.factor != Factor::memory_fill;
  if (replayable && difference.kind == Kind::op && difference.op_kind == trace::OpKind::kernel) {
    cite_op(finding, run.index, difference.identities);
  }
  return finding;
}

void report_other_bits(std::string_view rule, const Comparison& comparison, const Difference& difference,
                       Ledger& ledger) {
  Finding finding = start_finding(rule, comparison, difference);
  const Closeness how_close = closeness(difference);
  std::string cause = cause_at(rule, finding.location);
  finding.evidence.push_back({"accuracy", std::string(how_close == Closeness::rounding       ? "rounding"
                                                      : how_close == Closeness::unclassified ? "unclassified"
                                                                                             : "wrong")});
  if (comparison.reproducible()) {
    finding.why = "Reproducible numerics promise the same bits everywhere, so even a rounding difference breaks them.";
    finding.fix =
        "If the op has a kernel of yours, make it round as the built-in one does. Otherwise the device or "
        "its compiler is at fault: run the op on another device.";
  } else if (how_close == Closeness::beyond_rounding) {
    finding.why = "The results are further apart than rounding can explain.";
    finding.fix = "Run this op apart from the rest in both settings, and keep it on the one that is right.";
  } else if (how_close == Closeness::unclassified && (!difference.distance_after || parts_the_metrics(difference))) {
    finding.severity = Severity::warning;
    finding.why = "The difference is unclassified: neither an error bound nor the metrics show it to be mere rounding.";
    finding.fix = "Compute this op in a wider type, or audit with --numerics reproducible to rule rounding out.";
  } else {
    finding.severity = Severity::note;
    finding.why =
        how_close == Closeness::rounding
            ? "This is rounding: the two use other maths routines or add in another order, and both are accurate."
            : "The difference is unclassified, but it moves the metrics no further than rounding does.";
    finding.fix = comparison.python() ? "Nothing is wrong. Compare such runs with a tolerance."
                                      : "Nothing is wrong. For the same bits everywhere, use --numerics reproducible.";
    cause = fmt::format("{} rounding", rule);
  }
  ledger.add(cause, std::move(finding), fmt::format("{} differs too", difference.subject));
}

}  // namespace samebits::audit
