#include <fmt/format.h>

#include <algorithm>

#include "audit/findings/rule.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kPlacementConflict = {
    .id = "placement-conflict",
    .summary = "An op has no kernel on the device that its variables are pinned to",
    .severity = "error; note for a soft fallback",
    .explanation =
        "A variable that is created inside a device scope is pinned to that device, and the ops that read it must "
        "run there too. Device plugins often lack kernels for the integer and boolean ops with which optimizers "
        "count steps. Under strict placement the run then fails, far from the scope that caused it. The finding "
        "names the op, the variable and the scope.\n\n"
        "Under soft placement such ops run on another device. One note covers them all: the results may be right, "
        "but the run uses more devices than you asked for.",
    .faulty_example = R"(sb.scenario { withhold = { opencl = { "floor_divide:int64" } } }
local count
sb.device("opencl", function()
  count = sb.variable("count", sb.tensor(0, { dtype = "int64" }))
end)
for _ in sb.steps(4) do
  count:assign(count + 1)
  sb.metric("period", count // 2)
end
)",
    .repaired_example = R"(sb.scenario { withhold = { opencl = { "floor_divide:int64" } } }
local count
sb.device("cpu", function()
  count = sb.variable("count", sb.tensor(0, { dtype = "int64" }))
end)
for _ in sb.steps(4) do
  count:assign(count + 1)
  sb.metric("period", count // 2)
end
)",
};

class PlacementCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    const auto* placement = std::get_if<trace::Placement>(&event);
    if (placement == nullptr) return;
    if (placement->fallback.empty()) {
      report_conflict(run, cursor, *placement);
    } else {
      report_fallback(cursor, *placement);
    }
  }

  void end_audit() override {
    Finding* note = ledger_.find(kFallbackCause);
    if (note == nullptr) return;
    note->evidence_lines.push_back("kernels missing: " + listed(missing_));
    note->evidence.push_back({"missing_kernels", missing_});
  }

 private:
  static constexpr const char* kFallbackCause = "soft placement";

  static Finding start(Cursor& cursor, const trace::Placement& placement) {
    const Place& place = cursor.place(placement.site);
    Finding finding{
        .rule = std::string(kPlacementConflict.id), .location = place.location, .step = reported_step(cursor.step())};
    relate(finding, cursor.place(placement.pinned_at).location,
           placement.variable.empty() ? fmt::format("this scope asks for {}", placement.device)
                                      : fmt::format("'{}' is pinned to {} here", placement.variable, placement.device));
    finding.evidence = {{"op", place.op}, {"dtype", placement.dtype}, {"device", placement.device}};
    if (!placement.variable.empty()) finding.evidence.push_back({"variable", placement.variable});
    return finding;
  }

  void report_conflict(const RunInfo& run, Cursor& cursor, const trace::Placement& placement) {
    const Place& place = cursor.place(placement.site);
    Finding finding = start(cursor, placement);
    const bool pinned = !placement.variable.empty();
    finding.message = fmt::format("{} has no {}{}kernel on {}, where {}", op_name(place), placement.dtype,
                                  placement.dtype.empty() ? "" : " ", placement.device,
                                  pinned ? fmt::format("the variable '{}' that it reads is pinned", placement.variable)
                                         : "its device scope puts it");
    finding.why = fmt::format("{}, and strict placement allows no other device, so the run stops here.",
                              pinned ? "An op runs on the device of a pinned variable that it reads"
                                     : "Every op inside a device scope runs on that device");
    if (run.python && pinned) {
      finding.fix = fmt::format("Create '{}' under `with tf.device(\"CPU\"):`.", placement.variable);
    } else {
      finding.fix = fmt::format(
          "{}, or allow a fallback with {}.",
          pinned ? fmt::format("Create '{}' outside the device scope or on the CPU", placement.variable)
                 : "Move this op out of the device scope",
          run.python ? "`tf.config.set_soft_device_placement(True)`" : R"(sb.scenario { placement = "soft" })");
    }
    ledger_.add(cause_at(kPlacementConflict.id, place.location), std::move(finding));
    ledger_.taint(run.index, cursor.step());
    ledger_.explain_failure(run.index);
  }

  void report_fallback(Cursor& cursor, const trace::Placement& placement) {
    const Place& place = cursor.place(placement.site);
    const std::string kernel = fmt::format("{}:{}", place.op, placement.dtype);
    if (std::find(missing_.begin(), missing_.end(), kernel) != missing_.end()) return;
    missing_.push_back(kernel);
    Finding finding = start(cursor, placement);
    finding.severity = Severity::note;
    finding.message = fmt::format("{} has no {} kernel on {}, and ran on {} instead", op_name(place), placement.dtype,
                                  placement.device, placement.fallback);
    finding.why = "An op without a kernel falls back to another device, and its operands are copied there and back.";
    finding.fix = "Nothing is wrong with the results. To avoid the copies, keep these values on the CPU.";
    finding.evidence.push_back({"fallback", placement.fallback});
    ledger_.add(kFallbackCause, std::move(finding), kernel + " falls back too");
  }

  std::vector<std::string> missing_;
};

}  // namespace

Rule placement_conflict() { return {kPlacementConflict, make_check<PlacementCheck>}; }

}  // namespace samebits::audit
