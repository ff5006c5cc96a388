#include "audit/findings/resume_advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using trace::StateKind;

const LostState* find_lost(const std::vector<LostState>& lost, StateKind kind) {
  const auto found = std::ranges::find(lost, kind, [](const LostState& one) { return one.saved.kind; });
  return found == lost.end() ? nullptr : &*found;
}

std::vector<std::string> names_of(const std::vector<LostState>& lost) {
  std::vector<std::string> names;
  names.reserve(lost.size());
  for (const LostState& one : lost) names.push_back(one.saved.name);
  return names;
}

// Drops the parts that differ only because another part does, or that are restored together with it.
std::vector<LostState> first_causes(std::vector<LostState> lost) {
  const bool optimizer = find_lost(lost, StateKind::optimizer) != nullptr;
  if (lost.size() > 1) {
    std::erase_if(lost, [&](const LostState& one) {
      return (one.saved.kind == StateKind::rate && optimizer) ||
             (one.saved.kind == StateKind::buffers && one.saved.stored);
    });
  }
  return lost;
}

std::string as_code(const std::vector<std::string>& lines) {
  std::vector<std::string> quoted;
  quoted.reserve(lines.size());
  for (const std::string& line : lines) quoted.push_back("`" + line + "`");
  return listed(quoted);
}

void advise_on_draw(const StrayDraw& stray, Finding& finding) {
  const bool after_restore = stray.side == kVaried;
  finding.location = stray.place->location;
  finding.message += fmt::format(": {} draws from {} after it is {}", stray.place->op, stray.generator->owner,
                                 after_restore ? "restored" : "saved");
  finding.why = fmt::format("The generator's state is saved and restored, but {} makes this draw, which moves it on.",
                            after_restore ? "only the resumed run then" : "only the unbroken run then");
  const std::string line = line_of(finding.location, finding.location);
  finding.fix = after_restore ? fmt::format("Restore the generator after {}, and not before it.", line)
                              : fmt::format("Save the checkpoint after {}, and not before it.", line);
  if (after_restore) relate(finding, stray.generator->seeded_at->location, "the generator is restored here");
}

void advise_on_order(const ResumePoint& point, Finding& finding) {
  if (point.optimizer_made_at != nullptr) finding.location = point.optimizer_made_at->location;
  finding.message += ": the optimizer's saved state went to other parameters";
  finding.why =
      "An optimizer pairs its state with its parameters by their position, and this one got them in another order "
      "than the one that was saved. A set of tensors is ordered by their addresses.";
  finding.fix = "Build each group as a list in the model's order: `[p for p in model.parameters() if ...]`.";
}

void advise_on_weights(const ResumePoint& point, const LostState& weights, Finding& finding) {
  finding.location = point.restored_at->location;
  finding.message += point.uptake == trace::Uptake::taken ? ": some of the weights are not restored"
                                                          : ": the restore brings back none of the weights";
  advise_to_restore({weights}, point.holder, point.saver, finding);
  finding.why = point.uptake == trace::Uptake::ignored
                    ? "The model was given the checkpoint and took nothing from it, as when strict=False skips keys "
                      "with another prefix."
                    : "What was loaded does not reach all the parameters that the optimizer updates.";
  if (point.uptake == trace::Uptake::ignored) finding.fix += " Keep strict=True, which names the keys that do not fit.";
}

bool is_stored(const LostState& one) { return one.saved.stored; }

// TensorFlow, Keras and Orbax restore whole objects, so the repair only has to name the missing ones.
std::string repair_by_listing(const std::vector<LostState>& lost, trace::Saver saver) {
  std::vector<std::string> objects;
  for (const LostState& one : lost) {
    if (one.saved.kind == StateKind::generator) continue;
    objects.push_back(one.saved.getter.empty() ? "'" + one.saved.name + "'" : "`" + one.saved.getter + "`");
  }
  const bool stored = !lost.empty() && std::ranges::all_of(lost, is_stored);
  if (saver == trace::Saver::orbax) {
    if (objects.empty()) return "Save the key in the checkpoint, or fold the restored step count into it.";
    return stored ? fmt::format("Go on from the restored value of {}.", listed(objects))
                  : fmt::format(
                        "Add {} to the tree that is saved and go on from its restored value, or derive it from the "
                        "restored step count.",
                        listed(objects));
  }
  std::vector<std::string> sentences;
  if (saver == trace::Saver::keras && find_lost(lost, StateKind::optimizer) != nullptr) {
    sentences.emplace_back(
        "Save with `model.save(path)`, and resume from `keras.models.load_model(path)` without compiling again.");
  } else if (!objects.empty()) {
    sentences.push_back(fmt::format(
        "Pass {} to a `tf.train.Checkpoint` that is saved, and restored after everything is made.", listed(objects)));
  }
  if (lost.empty() || find_lost(lost, StateKind::generator) != nullptr) {
    sentences.emplace_back(
        "Draw from a `tf.random.Generator`, and pass that to `tf.train.Checkpoint`: the state of ops such as "
        "tf.random.normal cannot be saved.");
  }
  return fmt::format("{}", fmt::join(sentences, " "));
}

}  // namespace

void advise_to_restore(const std::vector<LostState>& lost, const std::string& holder, trace::Saver saver,
                       Finding& finding) {
  if (saver != trace::Saver::pytorch) {
    finding.fix = repair_by_listing(lost, saver);
    return;
  }
  std::vector<std::string> saves;
  std::vector<std::string> restores;
  for (const LostState& one : lost) {
    const std::string& entry = one.saved.entry;
    std::string setter = one.restored.setter;
    const std::size_t gap = setter.find("{}");
    if (gap == std::string::npos || one.saved.getter.empty()) continue;
    setter.replace(gap, 2, (holder.empty() ? "checkpoint" : holder) + entry);
    if (std::ranges::find(restores, setter) != restores.end()) continue;
    restores.push_back(setter);
    if (!one.saved.stored && entry.size() > 2) {
      saves.push_back(fmt::format("{}: {}", entry.substr(1, entry.size() - 2), one.saved.getter));
    }
  }
  if (restores.empty()) {
    finding.fix = "Save that state in the checkpoint, and restore it before the first step.";
    return;
  }
  finding.fix = saves.empty() ? "" : fmt::format("Add {} to what is saved. ", as_code(saves));
  finding.fix += fmt::format("When resuming, run {} after everything is made and seeded.", as_code(restores));
  finding.evidence.push_back({"save", saves});
  finding.evidence.push_back({"restore", restores});
}

void advise_on_resume(const ResumePoint& point, Finding& finding) {
  const std::vector<LostState> lost = first_causes(point.lost);
  const LostState* weights = find_lost(lost, StateKind::weights);
  const LostState* optimizer = find_lost(lost, StateKind::optimizer);
  const auto saved_too_early = [](const LostState& one) {
    return one.saved.stored && one.saved.kind != StateKind::optimizer && one.saved.elements == one.restored.digest;
  };
  const std::string names = quoted_list(names_of(lost));
  finding.location = point.saved_at->location;
  if (weights != nullptr) {
    advise_on_weights(point, *weights, finding);
  } else if (optimizer != nullptr && optimizer->saved.elements == optimizer->restored.elements) {
    advise_on_order(point, finding);
  } else if (point.stray_draw) {
    advise_on_draw(*point.stray_draw, finding);
  } else if (std::ranges::all_of(lost, saved_too_early)) {
    finding.message += fmt::format(": the checkpoint holds {} as of before the end of the step", names);
    finding.why =
        "That state is saved and restored, but the unbroken run changes it between the save and the next step.";
    finding.fix =
        fmt::format("Move the save at {} to the very end of the step.", line_of(finding.location, finding.location));
  } else if (lost.size() == 1 && lost.front().saved.kind == StateKind::rate && lost.front().saved.stored) {
    finding.message += ": the learning rate is not what it would have been";
    finding.why = "The program sets the rate from a count that starts over, or does not restore the optimizer.";
    advise_to_restore(lost, point.holder, point.saver, finding);
    finding.fix = "Compute the rate from the restored step count, if the program sets it. Otherwise: " + finding.fix;
  } else {
    const bool stored = std::ranges::all_of(lost, is_stored);
    if (stored) finding.location = point.restored_at->location;
    finding.message +=
        stored ? fmt::format(": the checkpoint holds {}, but the resumed run does not use that state", names)
               : fmt::format(": the checkpoint leaves out {}", names);
    finding.why = stored ? "That state is not restored, or something sets it anew after the restore."
                         : "What is not stored and restored starts from its initial value again.";
    advise_to_restore(lost, point.holder, point.saver, finding);
  }
  relate(finding, point.restored_at->location, "the checkpoint is restored here");
  relate(finding, point.saved_at->location, "the checkpoint is saved here");
  finding.evidence.push_back({"left_out", names_of(lost)});
}

}  // namespace samebits::audit
