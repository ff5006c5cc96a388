#include "src/gate/manuals.h"

namespace samebits::gate {

std::vector<audit::RuleManual> all_manuals() {
  std::vector<audit::RuleManual> manuals = audit::rule_manuals();
  manuals.push_back(
      {.id = kChangedBits,
       .summary = "The gate finds other results than the lock holds",
       .severity = "error",
       .explanation =
           "A result of the baseline run has other bits than when the lock was written: a metric, a variable, or what "
           "a program prints, saves or writes. The finding "
           "gives the first step that differs and what differs there. Its line is where that value is written; the "
           "cause is any change of code, data or settings that leads to it.\n\n"
           "If the change is meant, run the same `samebits gate` command with `--update`, and commit the lock. In a "
           "git checkout the finding gives the `samebits diff --rev` line that names each cause, for the commit that "
           "last wrote the lock."});
  manuals.push_back(
      {.id = kNotLocked,
       .summary = "The gate's lock has no entry for a target",
       .severity = "error",
       .explanation =
           "An entry is known by the target's path from the lock's folder, or by its command, and by the `--seed`, "
           "`--param`, `--numerics` and `--max-steps` given. This target is new, has moved, or was locked with other "
           "options, so nothing says what its results should be.\n\n"
           "Give the options with which it was locked, or run the same `samebits gate` command with `--update`, and "
           "commit the lock."});
  manuals.push_back(
      {.id = kUnstableDigests,
       .summary = "The gate cannot lock results that differ on a rerun",
       .severity = "error",
       .explanation =
           "`samebits gate --update` runs the baseline twice. These two runs gave other bits, so a lock of either "
           "would fail on the next run. The target's entry stays as it was.\n\n"
           "Repair the cause, which the target's other findings name. Until then, `--update --digests none` locks "
           "its findings alone."});
  return manuals;
}

}  // namespace samebits::gate
