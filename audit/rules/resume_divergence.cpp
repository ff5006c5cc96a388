#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "audit/compare/difference.h"
#include "audit/compare/restores.h"
#include "audit/draws/overlap.h"
#include "audit/findings/resume_advice.h"
#include "audit/findings/wording.h"
#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kResumeDivergence = {
    .id = "resume-divergence",
    .summary = "Saving and restoring changes the run",
    .severity = "error; warning where one run cannot prove it; note if only printed or saved text differs",
    .explanation =
        "A run that resumes from a checkpoint should continue exactly as if it had never stopped. The audit stops "
        "the run at a checkpoint, restores it in a new process, and compares the rest with the uninterrupted "
        "run.\n\n"
        "If a metric or a variable differs, the finding names the state that was not restored, such as optimizer "
        "slots, counters or generators. For a Python program it also gives the code that saves and restores that "
        "state. Missing state that changes no result is not reported.\n\n"
        "If a program stops and resumes its own jobs, one run is enough. The rule looks for draws that a resumed job "
        "repeats. Within one process it also compares the saved and the restored weights, optimizer state, buffers, "
        "moving average of the weights and learning-rate schedule.",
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

using trace::StateKind;

// Without an unbroken run to compare with, only some differences are sure to matter.
bool is_lost_for_sure(const LostState& lost) {
  switch (lost.saved.kind) {
    case StateKind::weights:
    case StateKind::optimizer:
    case StateKind::buffers:
    case StateKind::transient_buffers:
      return true;
    case StateKind::copy:  // it had values of its own at the save, and is a plain copy of the weights after the restore
      return !lost.saved.snapshot && lost.restored.snapshot;
    default:
      return false;
  }
}

// An optimizer without state is no evidence either way.
bool optimizer_came_back(const trace::Checkpoint& saved, const trace::Checkpoint& restored) {
  const auto before = std::ranges::find(saved.parts, StateKind::optimizer, &trace::StatePart::kind);
  const auto after = std::ranges::find(restored.parts, StateKind::optimizer, &trace::StatePart::kind);
  return before != saved.parts.end() && after != restored.parts.end() && before->elements != 0 &&
         before->elements == after->elements;
}

class ReplayCheck : public Check {
 public:
  using Check::Check;

  // When a program restarts within one process, the recorder emits the saved state directly before the restore's event.
  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    if (!run.python || std::holds_alternative<trace::Site>(event)) return;
    const auto* checkpoint = std::get_if<trace::Checkpoint>(&event);
    if (checkpoint != nullptr) see_checkpoint(run, cursor, *checkpoint);
    saved_.reset();
    if (checkpoint != nullptr && !checkpoint->restored) saved_ = *checkpoint;
    if (const auto* draw = std::get_if<trace::Draw>(&event)) {
      if (draw->purpose != trace::Purpose::initialization || cursor.step() <= 0) return;
      const Generator& generator = cursor.generator(draw->generator);
      if (generator.copied)
        initializations_.try_emplace(draw->address.stream, StrayDraw{&cursor.place(draw->site), &generator});
    } else if (const auto* broken = std::get_if<trace::ScheduleBreak>(&event)) {
      report_schedule(*broken, cursor);
    } else if (std::holds_alternative<trace::Step>(event)) {
      initializations_.clear();
    }
  }

  void end_trace(const RunInfo& /*run*/, Cursor& /*cursor*/) override { restart_.reset(); }

  void end_run(const RunInfo& /*run*/, std::span<const Overlap> overlaps) override {
    for (const Overlap& overlap : overlaps) {
      const Place& place = *overlap.second.source->place;
      if (overlap.restored_at == nullptr || !overlap.matters() || ledger_.explains(place)) continue;
      Finding finding = start_finding(kResumeDivergence.id, overlap);
      finding.message = fmt::format("after the restore, {} draws {} what was already drawn {}", place.op,
                                    at_step(overlap.second.step), at_step(overlap.first.step));
      const std::vector<LostState> lost = state_of(*overlap.second.source->generator);
      finding.why =
          !lost.empty() && lost.front().saved.stored
              ? "The checkpoint holds the generator's state, but the resumed job starts from the seed again."
              : "The checkpoint leaves out the generator's state, so the resumed job starts from the seed again.";
      advise_to_restore(lost, holder_, saver_, finding);
      relate(finding, overlap.restored_at->location, "the checkpoint is restored here");
      relate(finding, overlap.seeded_at().location, "the generator is seeded here");
      finding.evidence.push_back({"left_out", std::vector<std::string>{"generator state"}});
      ledger_.add(cause_at(kResumeDivergence.id, overlap.restored_at->location), std::move(finding),
                  fmt::format("{} repeats too", place.op));
      ledger_.explain(place);
    }
    generators_.clear();
  }

 private:
  void see_checkpoint(const RunInfo& run, Cursor& cursor, const trace::Checkpoint& checkpoint) {
    for (const trace::StatePart& part : checkpoint.parts) {
      if (part.kind != StateKind::generator) continue;
      const auto [entry, added] = generators_.try_emplace(part.key, LostState{part, part});
      (checkpoint.restored ? entry->second.restored : entry->second.saved) = part;
    }
    if (!checkpoint.restored) return;
    holder_ = checkpoint.holder;
    saver_ = checkpoint.saver;
    restart_.reset();
    if (saved_) compare(run, *saved_, checkpoint, cursor);
  }

  // The checkpoint parts that may be this generator's: a global generator is matched by name, and an object matches any
  // part that is not global.
  std::vector<LostState> state_of(const Generator& generator) const {
    std::vector<LostState> found;
    for (const auto& entry : generators_) {
      const trace::StatePart& part = entry.second.saved;
      const bool global = part.key == trace::digest_text(part.name);
      if (generator.kind == trace::GeneratorKind::global ? part.name == generator.owner : !global) {
        found.push_back(entry.second);
      }
    }
    return found;
  }

  void compare(const RunInfo& run, const trace::Checkpoint& saved, const trace::Checkpoint& restored, Cursor& cursor) {
    const bool no_uptake = restored.uptake == trace::Uptake::ignored || restored.uptake == trace::Uptake::unused;
    const bool came_back = optimizer_came_back(saved, restored);
    if (saved.weights != restored.weights && !came_back && !no_uptake) return;  // not a resume: another training begins
    ResumePoint point{.saved_at = &cursor.place(saved.site),
                      .restored_at = &cursor.place(restored.site),
                      .lost = lost_state(saved, restored),
                      .holder = restored.holder,
                      .uptake = restored.uptake,
                      .saver = restored.saver};
    restart_ = point;
    std::erase_if(point.lost, [](const LostState& lost) { return !is_lost_for_sure(lost); });
    for (const trace::StatePart& part : saved.parts) {
      if (part.kind == StateKind::optimizer) point.optimizer_made_at = &cursor.place(part.made_at);
      const auto stray = initializations_.find(part.digest);
      if (part.kind == StateKind::generator && stray != initializations_.end()) point.stray_draw = stray->second;
    }
    if (point.lost.empty() && !point.stray_draw) return;
    Finding finding = start(fmt::format("training does not go on from where step {} left it", saved.step), cursor);
    advise_on_resume(point, finding);
    const auto transient = [](const LostState& lost) { return lost.saved.kind == StateKind::transient_buffers; };
    if (!point.stray_draw && std::ranges::all_of(point.lost, transient)) {
      doubt(finding, "the model may set them anew before it reads them");
    } else if (restored.uptake == trace::Uptake::unused && !came_back) {
      doubt(finding, "the program may read the file for another purpose");
    }
    // Parameters in an unstable order are numbered differently in each run. The differences that causes are this same
    // fault.
    const auto reordered = [](const LostState& lost) { return lost.saved.kind == StateKind::optimizer; };
    if (came_back && std::ranges::any_of(point.lost, reordered)) ledger_.taint(run.index, trace::kSetupStep);
    ledger_.add(cause_at(kResumeDivergence.id, point.restored_at->location), std::move(finding));
  }

  void report_schedule(const trace::ScheduleBreak& broken, Cursor& cursor) {
    if (!restart_) return;
    Finding finding = start("the learning rate's schedule starts over after the restore", cursor);
    finding.evidence_lines.push_back(
        broken.replayed
            ? fmt::format("the rate is {}, as near the start of the earlier job", broken.rate)
            : fmt::format("the rate is {}, where the saved schedule gives {}", broken.rate, broken.expected));
    ResumePoint point = *restart_;
    std::erase_if(point.lost, [&](const LostState& lost) {
      return lost.saved.kind != StateKind::rate && lost.saved.kind != broken.schedule.kind;
    });
    if (broken.schedule.kind == StateKind::schedule && !point.lost.empty()) {
      advise_on_resume(point, finding);
    } else {
      finding.location = point.restored_at->location;
      finding.why = "The program sets the rate from a count that starts at 0 in each job.";
      finding.fix = "Compute the rate from the step count that the checkpoint holds.";
      relate(finding, point.saved_at->location, "the checkpoint is saved here");
      finding.evidence.push_back({"left_out", std::vector<std::string>{broken.schedule.name}});
      doubt(finding, "the schedule may be meant to start again just here");
    }
    ledger_.add(cause_at(kResumeDivergence.id, point.restored_at->location), std::move(finding));
  }

  static Finding start(std::string message, const Cursor& cursor) {
    return {
        .rule = std::string(kResumeDivergence.id), .message = std::move(message), .step = reported_step(cursor.step())};
  }

  static void doubt(Finding& finding, std::string_view reason) {
    finding.severity = Severity::warning;
    finding.why += fmt::format(" One run cannot prove it, since {}: --resume-at can.", reason);
  }

  std::optional<trace::Checkpoint> saved_;
  std::optional<ResumePoint> restart_;  // the latest within this process
  // this step's initialisations from restored generators, by their state
  std::map<std::uint64_t, StrayDraw> initializations_;
  std::map<std::uint64_t, LostState> generators_;  // by key
  std::string holder_;
  trace::Saver saver_ = trace::Saver::pytorch;
};

bool judge_resume(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  if (!comparison.resume || difference.independent()) return false;
  const ResumePoint& point = *comparison.resume;
  Finding finding = start_finding(kResumeDivergence.id, comparison, difference);
  finding.evidence_lines.insert(finding.evidence_lines.begin(), finding.message);
  const std::string resuming = fmt::format("resuming after step {} changes the run", point.first_step[kReference] - 1);
  const std::string cause = cause_at(kResumeDivergence.id, point.restored_at->location);
  if (!point.lost.empty() || point.stray_draw) {
    finding.message = resuming;
    advise_on_resume(point, finding);
    relate(finding, difference.place->location, "the runs part here");
    finding.evidence.push_back({"altered", point.altered});
    ledger.add(cause, std::move(finding));
    return true;
  }
  const auto beyond_text = [](const Difference& one) { return one.reaches_results && !one.is_text(); };
  if (comparison.python() && std::ranges::none_of(comparison.differences, beyond_text)) {
    finding.severity = Severity::note;
    finding.message = fmt::format("{} only in what it prints or saves", resuming);
    finding.why = "The weights and all recorded state agree. A figure such as a running mean starts over.";
    finding.fix = "If that figure matters, store what it is computed from in the checkpoint.";
  } else if (!point.left_out.empty()) {
    finding.message = fmt::format("{}: the checkpoint leaves out {}", resuming, quoted_list(point.left_out));
    finding.why = "What is not stored starts from its initial value again in the new process.";
    finding.fix = "Add that state, or the optimizer or layer that owns it, to sb.checkpoint's list.";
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
  ledger.add(cause, std::move(finding));
  return true;
}

}  // namespace

Rule resume_divergence() { return {kResumeDivergence, make_check<ReplayCheck>, judge_resume}; }

}  // namespace samebits::audit
