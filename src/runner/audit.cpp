#include "src/runner/audit.h"

#include "audit/trace/writer.h"
#include "src/runner/capsules.h"
#include "src/runner/devices.h"
#include "src/runner/process.h"
#include "src/runner/scenario_run.h"

namespace samebits::runner {
namespace {

report::TargetReport audit_by_kind(const Target& target, const AuditOptions& options) {
  check_trust(target, options.settings);
  switch (target.kind) {
    case Target::Kind::scenario:
      return audit_scenario(target, options);
    case Target::Kind::program:
      return audit_program(target, options);
    case Target::Kind::recorded:
      return audit_recorded(target, options);
    case Target::Kind::invalid:
      break;
  }
  throw InputError(target.problem);
}

void check_required_devices(const AuditOptions& options, report::TargetReport& report) {
  for (const std::string& wanted : options.required_devices) {
    if (wanted == "cpu") continue;
    const std::vector<std::string>& ids = opencl_devices(options.settings.timeout).ids;
    if (std::any_of(ids.begin(), ids.end(), [&](const std::string& id) { return is_device(id, wanted); })) continue;
    report.not_checked.push_back(
        {"device " + wanted, "--require asks for it, and it is missing; see `samebits devices`"});
    report.incomplete = report.lacks_device = true;
  }
}

}  // namespace

report::TargetReport audit_target(const Target& target, const AuditOptions& options) {
  report::TargetReport report{.target = target.name};
  try {
    report = audit_by_kind(target, options);
    check_required_devices(options, report);
    add_capsules(target, options, report);
  } catch (const Interrupted&) {
    throw;
  } catch (const InputError& error) {
    report.bad_input = {error.what()};
  } catch (const std::exception& error) {
    // An unreadable trace counts as bad input only if the user named it.
    if (target.kind == Target::Kind::recorded && dynamic_cast<const trace::Error*>(&error) != nullptr) {
      report.bad_input = {error.what()};
    } else {
      report.not_checked.push_back({"everything", error.what()});
      report.incomplete = true;
    }
  }
  return report;
}

}  // namespace samebits::runner
