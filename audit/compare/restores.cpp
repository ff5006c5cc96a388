#include "audit/compare/restores.h"

#include <algorithm>
#include <map>
#include <set>

namespace samebits::audit {
namespace {

using trace::StateKind;

// Calls `use` on each checkpoint. Stops after the first process in which `use` accepts one, and returns that trace.
template <class Use>
const RecordedTrace* for_each_checkpoint(const RecordedRun& run, Catalog& catalog, const Use& use) {
  for (const auto& entry : compared_traces(run)) {
    Cursor cursor(entry.second->file, catalog);
    bool any = false;
    while (const trace::Event* event = cursor.next()) {
      if (const auto* checkpoint = std::get_if<trace::Checkpoint>(event)) any |= use(*checkpoint, cursor);
    }
    if (any) return entry.second;
  }
  return nullptr;
}

struct StreamDraw {
  std::uint64_t state = 0;
  const Place* place = nullptr;
  const Generator* generator = nullptr;
};

// The draws between a save or a restore and the next update. For a resumed run they include its set-up.
std::vector<StreamDraw> draws_until_update(const RecordedTrace& trace, std::int64_t step, bool restored,
                                           Catalog& catalog) {
  std::vector<StreamDraw> draws;
  Cursor cursor(trace.file, catalog);
  for (const trace::Event* event = nullptr; (event = cursor.next()) != nullptr && cursor.step() <= step;) {
    const auto* draw = std::get_if<trace::Draw>(event);
    if (draw == nullptr || !draw->address.sequential || (!restored && cursor.step() < step)) continue;
    draws.push_back({draw->address.stream, &cursor.place(draw->site), &cursor.generator(draw->generator)});
  }
  return draws;
}

// Finds a generator state that both runs reach but draw from at different places, and tells which run made the extra
// draw.
std::optional<StrayDraw> find_stray_draw(const Both<std::vector<StreamDraw>>& draws) {
  const std::vector<StreamDraw>& unbroken = draws[kReference];
  const std::vector<StreamDraw>& resumed = draws[kVaried];
  std::map<std::uint64_t, std::size_t> by_state;
  for (std::size_t index = 0; index < unbroken.size(); ++index) by_state.try_emplace(unbroken[index].state, index);
  for (const StreamDraw& draw : resumed) {
    const auto twin = by_state.find(draw.state);
    if (twin == by_state.end() || unbroken[twin->second].place == draw.place) continue;
    const StreamDraw& usual = unbroken[twin->second];
    const auto* const later = &draw + 1;
    const bool only_delayed = std::any_of(later, resumed.data() + resumed.size(),
                                          [&](const StreamDraw& other) { return other.place == usual.place; });
    return only_delayed ? StrayDraw{draw.place, draw.generator, kVaried}
                        : StrayDraw{usual.place, usual.generator, kReference};
  }
  return std::nullopt;
}

}  // namespace

std::vector<LostState> lost_state(const trace::Checkpoint& saved, const trace::Checkpoint& restored) {
  std::vector<LostState> lost;
  for (const trace::StatePart& part : saved.parts) {
    const auto twin = std::ranges::find(restored.parts, part.key, &trace::StatePart::key);
    const auto holds_it = [&](const trace::StatePart& other) {
      return other.kind == part.kind && other.digest == part.digest;
    };
    if (twin == restored.parts.end() || std::ranges::any_of(restored.parts, holds_it)) continue;
    // An optimizer's digest includes the weights that its slots belong to, so lost weights alone also change it.
    const bool follows_weights =
        part.kind == StateKind::optimizer && saved.weights != restored.weights && part.elements == twin->elements;
    if (!follows_weights) lost.push_back({part, *twin});
  }
  return lost;
}

std::optional<ResumePoint> find_resume_point(const Both<const RecordedRun*>& runs, Catalog& catalog, Ledger& ledger) {
  const RunInfo& resumed = runs[kVaried]->info;
  ResumePoint point;
  Both<const RecordedTrace*> traces = {};
  std::optional<trace::Checkpoint> restored;
  std::set<std::string> stored;
  traces[kVaried] =
      for_each_checkpoint(*runs[kVaried], catalog, [&](const trace::Checkpoint& checkpoint, Cursor& cursor) {
        if (!checkpoint.restored || (restored && restored->step != checkpoint.step)) return false;
        restored = checkpoint;
        point.restored_at = &cursor.place(checkpoint.site);
        stored.insert(checkpoint.stored.begin(), checkpoint.stored.end());
        for (const trace::StatePart& part : checkpoint.parts) {
          if (part.kind == StateKind::optimizer) point.optimizer_made_at = &cursor.place(part.made_at);
        }
        return true;
      });
  if (!restored) {
    ledger.not_checked("resume", resumed.settings.contains("jax") ? "the resumed run restored no checkpoint with Orbax"
                                                                  : "the resumed run restored no checkpoint");
    return std::nullopt;
  }

  // A resumed program counts its steps from 0 again, so its checkpoint is matched by the weights instead.
  const auto is_twin = [&](const trace::Checkpoint& saved) {
    return resumed.python ? saved.weights != 0 && saved.weights == restored->weights : saved.step == restored->step;
  };
  std::optional<trace::Checkpoint> saved;
  traces[kReference] =
      for_each_checkpoint(*runs[kReference], catalog, [&](const trace::Checkpoint& checkpoint, Cursor& cursor) {
        if (checkpoint.restored || !is_twin(checkpoint)) return false;
        saved = checkpoint;
        point.saved_at = &cursor.place(checkpoint.site);
        return true;
      });
  if (!saved && resumed.python) {
    // No saved checkpoint has the restored weights. So the restore lost them, unless both runs merely load pretrained
    // weights.
    bool pretrained = false;
    for_each_checkpoint(*runs[kReference], catalog, [&](const trace::Checkpoint& checkpoint, Cursor& cursor) {
      pretrained |= checkpoint.restored && is_twin(checkpoint);
      if (checkpoint.restored || saved) return false;
      saved = checkpoint;
      std::erase_if(saved->parts, [](const trace::StatePart& part) { return part.kind != StateKind::weights; });
      point.saved_at = &cursor.place(checkpoint.site);
      return true;
    });
    if (pretrained) saved.reset();
  }
  if (!saved) {
    ledger.not_checked("resume", "the unbroken run saved no checkpoint like the one that was restored");
    return std::nullopt;
  }

  point.first_step = {saved->step + 1, restored->step + 1};
  if (resumed.python) {
    point.lost = lost_state(*saved, *restored);
    point.holder = restored->holder;
    point.uptake = restored->uptake;
    point.saver = restored->saver;
    if (traces[kReference] != nullptr) {
      point.stray_draw =
          find_stray_draw({draws_until_update(*traces[kReference], point.first_step[kReference], false, catalog),
                           draws_until_update(*traces[kVaried], point.first_step[kVaried], true, catalog)});
    }
    return point;
  }
  for (const auto& [name, digest] : saved->state) {
    const auto twin = restored->state.find(name);
    // State that is made on first use may be stored, and yet not exist right after the restore.
    const bool differs = twin == restored->state.end() ? !stored.contains(name) : twin->second != digest;
    if (differs) (stored.contains(name) ? point.altered : point.left_out).push_back(name);
  }
  return point;
}

}  // namespace samebits::audit
