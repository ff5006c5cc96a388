// The child processes that run a capsule's op: one replays it, and one shrinks it.
#include <fmt/format.h>

#include "base/files.h"
#include "src/capsule/shrink.h"
#include "src/cli/capsule.h"
#include "src/cli/options.h"
#include "src/runner/capsules.h"

namespace samebits::cli {
namespace {

namespace fs = std::filesystem;
using capsule::Capsule;

void stage(const fs::path& folder, const Capsule& capsule) {
  Names own;
  for (std::size_t i = 0; i < capsule.inputs.synthetic.size(); ++i) {
    if (!capsule.inputs.synthetic[i]) own.push_back(std::to_string(i));
  }
  capsule::write(folder / fmt::format("{}{}", runner::kStagedStem, capsule::kExtension), capsule);
  base::write_file_atomically(folder / runner::kOwnValuesFile, report::joined(own));
}

}  // namespace

int try_capsule_command(const Arguments& arguments) {
  Capsule capsule = capsule::read(arguments.at(0));
  capsule.device = arguments.at(2);
  if (arguments.at(3) != "with-kernel") capsule.kernel.reset();
  capsule::Trial trial(capsule);
  capsule.sighting = trial.seek(capsule.inputs.tensors);
  capsule.environment = trial.environment();
  capsule::write(arguments.at(1), capsule);
  return kExitSuccess;
}

int shrink_command(const Arguments& arguments) {
  Capsule capsule = capsule::read(arguments.at(0));
  const fs::path folder = arguments.at(1);
  capsule.reference_threads = parse_integer(arguments.at(2), 1);
  const Names faults(capsule::kFaultNames.begin(), capsule::kFaultNames.end());
  for (std::size_t i = 3; i < arguments.size(); ++i) {
    capsule.fault = static_cast<capsule::Fault>(parse_choice(arguments[i], faults, "fault"));
    capsule::Trial trial(capsule);
    capsule.sighting = trial.seek(capsule.inputs.tensors);
    if (!capsule.sighting.shown) continue;
    capsule.environment = trial.environment();
    stage(folder, capsule);  // in case other inputs crash a faulty kernel
    stage(folder, capsule::shrink(capsule, trial));
    return kExitSuccess;
  }
  base::write_file_atomically(folder / runner::kRefusalFile, "the fault did not show when the op ran on its own");
  return kExitSuccess;
}

}  // namespace samebits::cli
