#include <fmt/core.h>

#include "audit/compare/difference.h"
#include "audit/draws/overlap.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kResumeDivergence = {
    .id = "resume-divergence",
    .summary = "Saving and restoring changes the run",
    .severity = "error",
    .explanation =
        "The audit stops the run at a checkpoint, restores it in a new process, and compares what follows with the "
        "unbroken run. If a metric or a variable differs, the finding names the state that was different after the "
        "restore and is not in the checkpoint: optimizer slots, counters, generators. State that is left out and "
        "changes nothing raises nothing.\n\n"
        "A program that restores within one run, and then draws what it drew before the restore, is reported from that "
        "run alone.",
    .faulty_example = R"(local w = sb.variable("w", sb.ones({ 4 }))
local adam = sb.optim.adam({ w }, { lr = 0.1 })
local checkpoint = sb.checkpoint("last", { w })
checkpoint:restore()
for _ in sb.steps(6) do
  local grads, loss = sb.grad({ w }, function() return sb.sum(w * w) end)
  adam:apply(grads)
  sb.metric("loss", loss)
  checkpoint:save()
end
)",
    .repaired_example = R"(local w = sb.variable("w", sb.ones({ 4 }))
local adam = sb.optim.adam({ w }, { lr = 0.1 })
local checkpoint = sb.checkpoint("last", { w, adam })
checkpoint:restore()
for _ in sb.steps(6) do
  local grads, loss = sb.grad({ w }, function() return sb.sum(w * w) end)
  adam:apply(grads)
  sb.metric("loss", loss)
  checkpoint:save()
end
)",
};

// An optimizer that keeps nothing has the digest 0, and tells nothing.
bool optimizer_came_back(const trace::Checkpoint& saved, const trace::Checkpoint& restored) {
  const auto before = saved.state.find("optimizer state");
  const auto after = restored.state.find("optimizer state");
  return before != saved.state.end() && after != restored.state.end() && before->second != 0 &&
         before->second == after->second;
}

class ReplayCheck : public Check {
 public:
  using Check::Check;

  // A program that restarts within one process gives the state as it was saved right before the restored one.
  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    if (!run.python || std::holds_alternative<trace::Site>(event)) return;
    const auto* checkpoint = std::get_if<trace::Checkpoint>(&event);
    if (checkpoint != nullptr && checkpoint->restored && saved_) compare(*saved_, *checkpoint, cursor);
    saved_.reset();
    if (checkpoint != nullptr && !checkpoint->restored) saved_ = *checkpoint;
  }

  void end_run(const RunInfo& /*run*/, std::span<const Overlap> overlaps) override {
    for (const Overlap& overlap : overlaps) {
      const Place& place = *overlap.second.source->place;
      if (overlap.restored_at == nullptr || !overlap.matters() || ledger_.explains(place)) continue;
      Finding finding = start_finding(kResumeDivergence.id, overlap);
      finding.message = fmt::format("after the restore, {} draws {} what was already drawn {}", place.op,
                                    at_step(overlap.second.step), at_step(overlap.first.step));
      finding.why = "The checkpoint leaves out the generator's state, so the resumed job starts from the seed again.";
      finding.fix = "Save the state of every generator in the checkpoint, and restore it after seeding.";
      relate(finding, overlap.restored_at->location, "the checkpoint is restored here");
      relate(finding, overlap.seeded_at().location, "the generator is seeded here");
      finding.evidence.push_back({"left_out", std::vector<std::string>{"generator state"}});
      ledger_.add(cause_at(kResumeDivergence.id, overlap.restored_at->location), std::move(finding),
                  fmt::format("{} repeats too", place.op));
      ledger_.explain(place);
    }
  }

 private:
  void compare(const trace::Checkpoint& saved, const trace::Checkpoint& restored, Cursor& cursor) {
    std::vector<std::string> left_out;
    for (const auto& [name, digest] : saved.state) {
      const auto twin = restored.state.find(name);
      if (twin == restored.state.end() || twin->second == digest) continue;
      if (name == "weights" && !optimizer_came_back(saved, restored)) return;  // another checkpoint was loaded
      left_out.push_back(name);
    }
    if (left_out.empty()) return;
    const Location& restored_at = cursor.place(restored.site).location;
    Finding finding{.rule = std::string(kResumeDivergence.id),
                    .message = fmt::format("training goes on from the checkpoint of step {} without {}", saved.step,
                                           quoted_list(left_out)),
                    .why = "What is not stored and restored starts from its initial value again.",
                    .fix = "Save that state in the checkpoint, and restore it before the first step.",
                    .location = cursor.place(saved.site).location,
                    .step = reported_step(cursor.step()),
                    .evidence = {{"left_out", left_out}}};
    relate(finding, restored_at, "it is restored here");
    ledger_.add(cause_at(kResumeDivergence.id, restored_at), std::move(finding));
  }

  std::optional<trace::Checkpoint> saved_;
};

bool judge_resume(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  if (!comparison.resume || difference.independent()) return false;
  const ResumePoint& point = *comparison.resume;
  Finding finding = start_finding(kResumeDivergence.id, comparison, difference);
  finding.evidence_lines.insert(finding.evidence_lines.begin(), finding.message);
  const std::string resuming = fmt::format("resuming after step {} changes the run", point.first_step[kReference] - 1);
  if (!point.left_out.empty()) {
    finding.message = fmt::format("{}: the checkpoint leaves out {}", resuming, quoted_list(point.left_out));
    finding.why = "What is not stored starts from its initial value again in the new process.";
    finding.fix = comparison.python()
                      ? "Save that state in the checkpoint, and restore it before the first step."
                      : "Add that state, or the optimizer or layer that owns it, to sb.checkpoint's list.";
  } else if (!point.altered.empty()) {
    finding.message = fmt::format("{}: {} came back with other values", resuming, quoted_list(point.altered));
    finding.why =
        "That state is stored, but it changes between the save and the end of its step, or after the restore.";
    finding.fix = "Save at the very end of the step, and restore after everything that initialises that state.";
  } else {
    finding.message = fmt::format("{}, although all recorded state is restored", resuming);
    finding.why = fmt::format(
        "Some state lives outside the checkpoint's reach, such as a counter or a loader's position "
        "in a {} variable.",
        comparison.python() ? "Python" : "Lua");
    finding.fix = comparison.python()
                      ? "Store it in the checkpoint, or derive it from the step."
                      : "Keep it in an sb.variable that the checkpoint lists, or derive it from the step.";
  }
  if (!point.saved_at->location.file.empty() && !(point.left_out.empty() && point.altered.empty())) {
    finding.location = point.saved_at->location;
  }
  relate(finding, point.saved_at->location, "the checkpoint is saved here");
  relate(finding, point.restored_at->location, "it is restored here");
  relate(finding, difference.place->location, "the runs part here");
  finding.evidence.push_back({"left_out", point.left_out});
  finding.evidence.push_back({"altered", point.altered});
  ledger.add(cause_at(kResumeDivergence.id, point.restored_at->location), std::move(finding));
  return true;
}

}  // namespace

Rule resume_divergence() { return {kResumeDivergence, make_check<ReplayCheck>, judge_resume}; }

}  // namespace samebits::audit
