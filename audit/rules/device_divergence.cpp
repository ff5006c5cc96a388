#include <fmt/format.h>

#include "audit/compare/difference.h"
#include "audit/findings/op_evidence.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kDeviceDivergence = {
    .id = "device-divergence",
    .summary = "Two devices disagree, or one computes a wrong result",
    .severity = "error beyond rounding; note within it",
    .explanation =
        "Devices round differently: each has its own exp and log, and adds in its own order. After the first such "
        "difference all later values differ, which would hide a wrong kernel. So an audit of a scenario also "
        "recomputes ops in higher precision from the same inputs, and compares the error with the most that rounding "
        "can cause.\n\n"
        "- A result outside that bound is an error, at that op and step. One finding covers every use of the "
        "kernel.\n"
        "- All differences within the bound give one note.\n"
        "- If the bound cannot decide, the finding says \"unclassified\". It is a warning if the metrics diverge "
        "right after that op.\n"
        "- Under reproducible numerics any difference is an error.\n\n"
        "For a Python program, the `instruction-set` factor imitates an older processor. A note names the first op "
        "whose result changes.\n\n"
        "The example plants a faulty kernel.",
    .faulty_example = R"(sb.kernel { op = "sqrt", dtype = "float32", source = [[
  kernel void root(global const float* x, global float* out, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = as_float(as_uint(sqrt(x[i])) & 0xffffe000u);  // half precision
  }
]] }
for _ in sb.steps(3) do
  sb.metric("roots", sb.sqrt(sb.random.uniform({ 16 })))
end
)",
    .repaired_example = R"(sb.kernel { op = "sqrt", dtype = "float32", source = [[
  kernel void root(global const float* x, global float* out, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = sqrt(x[i]);
  }
]] }
for _ in sb.steps(3) do
  sb.metric("roots", sb.sqrt(sb.random.uniform({ 16 })))
end
)",
};

Finding describe(const trace::Probe& probe, const Place& place, std::int64_t step) {
  Finding finding{.rule = std::string(kDeviceDivergence.id),
                  .location = place.location,
                  .factor = "device",
                  .step = reported_step(step)};
  const std::string& dtype = probe.output.dtype;
  finding.message = fmt::format("{} gives a wrong result on {} {}: {} off by more than rounding can explain",
                                op_name(place), probe.device, at_step(step),
                                counted(probe.wrong_count, "element") + (probe.wrong_count == 1 ? " is" : " are"));
  finding.why = fmt::format(
      "{} disagrees with a higher-precision result for the very inputs that it was given, so no earlier difference is "
      "to blame.{}",
      probe.custom_kernel ? "The supplied kernel" : "The device's kernel",
      probe.witness != 0 ? " It also gives other bits when it is repeated, which points to a race." : "");
  finding.fix = probe.custom_kernel ? "Repair the kernel: check its bounds, barriers, operand order and precision."
                                    : "Keep this op on another device, and report it to the driver's makers.";
  std::vector<std::string> inputs;
  inputs.reserve(probe.inputs.size());
  for (const trace::Value& input : probe.inputs) inputs.push_back(type_text(input));
  finding.evidence_lines = {
      fmt::format("{} of {} gives {}", place.op, listed(inputs), type_text(probe.output)),
      fmt::format("element {} is {} on {}, and should be {}", probe.index, number_text(probe.value, dtype),
                  probe.device, number_text(probe.expected, dtype)),
      dtype.find("float") == std::string::npos
          ? fmt::format("{} results are not rounded, so they must be exact", dtype)
          : fmt::format("{} apart; rounding explains an error of at most {:.2g}", ulps_text(probe.ulps), probe.bound)};
  finding.evidence = {{"op", place.op},
                      {"device", probe.device},
                      {"accuracy", std::string("wrong")},
                      {"index", probe.index},
                      {"value", probe.value},
                      {"expected", probe.expected},
                      {"bound", probe.bound},
                      {"ulps", probe.ulps},
                      {"wrong_elements", probe.wrong_count},
                      {"inputs", inputs},
                      {"custom_kernel", probe.custom_kernel}};
  if (!place.forward_op.empty()) finding.evidence.push_back({"forward_op", place.forward_op});
  return finding;
}

class AccuracyCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    const auto* probe = std::get_if<trace::Probe>(&event);
    if (probe == nullptr || probe->accuracy != trace::Accuracy::wrong) return;
    const Place& place = cursor.place(probe->site);
    Finding finding = describe(*probe, place, cursor.step());
    cite_op(finding, run.index, {&probe->identity, 1});
    ledger_.add(fmt::format("kernel {} {}", place.op, probe->device), std::move(finding),
                "the same kernel is wrong here too");
    ledger_.explain_kernel(place.op);
    ledger_.taint(run.index, cursor.step());
  }
};

void judge_instruction_sets(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  Finding finding = start_finding(kDeviceDivergence.id, comparison, difference);
  if (comparison.reproducible()) {
    finding.why =
        "Reproducible numerics promise the same bits on every processor, and saw no arithmetic but their own.";
    finding.fix =
        "Look for native code at or before this line, such as an extension module. If there is none, report it.";
  } else {
    finding.severity = Severity::note;
    finding.why =
        "Libraries choose their kernels by the processor, and each rounds in its own way. So these results, and a "
        "lock of them, hold only on processors like this one.";
    finding.fix = comparison.runs[kVaried]->uncovered
                      ? "Replace what the report lists as outside reproducible numerics."
                  : comparison.runs[kVaried]->settings.contains("torch")
                      ? "Nothing is wrong. For the same bits everywhere, use --numerics reproducible, or call "
                        "`samebits.reproducible()` first."
                      : "Nothing is wrong. Compare results from other machines with a tolerance.";
  }
  ledger.add(cause_at(kDeviceDivergence.id, finding.location), finding);
}

bool judge_devices(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  if (comparison.factor == Factor::instruction_set) {
    judge_instruction_sets(comparison, difference, ledger);
    return true;
  }
  if (comparison.factor != Factor::device) return false;
  if (difference.arithmetic()) {
    report_other_bits(kDeviceDivergence.id, comparison, difference, ledger);
    return true;
  }
  Finding finding = start_finding(kDeviceDivergence.id, comparison, difference);
  if (difference.kind == Difference::Kind::draw && !comparison.reproducible()) {
    finding.severity = Severity::warning;
    finding.why = "The framework keeps its random state per device, so one seed gives each device other numbers.";
    finding.fix = "Use stateless draws, or draw on one device and copy the values.";
  } else {
    finding.why =
        "No recorded op before it differs, so the program itself depends on the device, or an unobserved op does.";
    finding.fix = "Look for code before this line that asks which device it runs on.";
  }
  ledger.add(cause_at(kDeviceDivergence.id, finding.location), finding);
  return true;
}

}  // namespace

Rule device_divergence() { return {kDeviceDivergence, make_check<AccuracyCheck>, judge_devices}; }

}  // namespace samebits::audit
