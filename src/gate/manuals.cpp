#include "src/gate/manuals.h"

namespace samebits::gate {

std::vector<audit::RuleManual> all_manuals() {
  std::vector<audit::RuleManual> manuals = audit::rule_manuals();
  manuals.push_back(
      {.id = kChangedBits,
       .summary = "The results differ from those in the gate's lock",
       .severity = "error",
       .explanation =
           "A result of the baseline run no longer has the bits that the lock records. The result is a metric, a "
           "variable, or something that a program prints, saves or writes. The finding gives the first step that "
           "differs, the value that differs, and the line that writes it. The cause may be any earlier change of "
           "code, data or settings.\n\n"
           "In a git checkout, the finding also gives a `samebits diff --rev` command that finds the causes, by "
           "comparing with the commit that last wrote the lock. If you meant the change, run the same `samebits "
           "gate` command with `--update`, and commit the lock."});
  manuals.push_back(
      {.id = kNotLocked,
       .summary = "The gate's lock has no entry for a target",
       .severity = "error",
       .explanation =
           "The gate has no results to compare this target with: it is new, has moved, or was locked with other "
           "options. The lock identifies a target by its command or its path from the lock's folder, together with "
           "the `--seed`, `--param`, `--numerics`, `--max-steps` and `--max-batches` options.\n\n"
           "Give the options with which it was locked, or run the same `samebits gate` command with `--update`, and "
           "commit the lock."});
  manuals.push_back(
      {.id = kUnstableDigests,
       .summary = "The gate cannot lock results that differ on a rerun",
       .severity = "error",
       .explanation =
           "`samebits gate --update` runs the baseline twice, and the two runs gave different bits. A lock of either "
           "would fail on the next run, so the gate leaves the target's entry as it was.\n\n"
           "Repair the cause, which the target's other findings name. Until then, `--update --digests none` locks "
           "only its findings."});
  return manuals;
}

}  // namespace samebits::gate
