#include "audit/compare/comparison.h"

#include <algorithm>
#include <map>
#include <set>

#include "audit/compare/origins.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using Kind = Difference::Kind;

// Helpers are left out: which of them gets a task is up to the scheduler, and what they make reaches the others.
std::multimap<std::string, const RecordedTrace*> compared_traces(const RecordedRun& run) {
  std::multimap<std::string, const RecordedTrace*> traces;
  for (const RecordedTrace& trace : run.traces) {
    if (!trace.process.helper) traces.emplace(trace.process.name, &trace);
  }
  return traces;
}

template <class Use>
void for_each_checkpoint(const RecordedRun& run, Catalog& catalog, const Use& use) {
  for (const auto& entry : compared_traces(run)) {
    Cursor cursor(entry.second->file, catalog);
    bool any = false;
    while (const trace::Event* event = cursor.next()) {
      const auto* checkpoint = std::get_if<trace::Checkpoint>(event);
      if (checkpoint != nullptr) any |= use(*checkpoint, cursor.place(checkpoint->site));
    }
    if (any) return;
  }
}

std::optional<ResumePoint> find_resume_point(const RecordedRun& unbroken, const RecordedRun& resumed, Catalog& catalog,
                                             Ledger& ledger) {
  ResumePoint point;
  std::optional<trace::Checkpoint> restored;
  std::set<std::string> stored;
  for_each_checkpoint(resumed, catalog, [&](const trace::Checkpoint& checkpoint, const Place& place) {
    if (!checkpoint.restored || (restored && restored->step != checkpoint.step)) return false;
    restored = checkpoint;
    point.restored_at = &place;
    stored.insert(checkpoint.stored.begin(), checkpoint.stored.end());
    return true;
  });
  if (!restored) {
    const bool unobserved = resumed.info.settings.contains("tensorflow") || resumed.info.settings.contains("jax");
    ledger.not_checked("resume", unobserved ? "the checkpoints of TensorFlow and JAX are not recorded"
                                            : "the resumed run restored no checkpoint");
    return std::nullopt;
  }

  // A resumed program counts its steps from 0 again, so its weights say where it took up.
  const auto is_twin = [&](const trace::Checkpoint& saved) {
    if (!resumed.info.python) return saved.step == restored->step;
    return saved.state.contains("weights") && restored->state.contains("weights") &&
           saved.state.at("weights") == restored->state.at("weights");
  };
  std::optional<trace::Checkpoint> saved;
  for_each_checkpoint(unbroken, catalog, [&](const trace::Checkpoint& checkpoint, const Place& place) {
    if (checkpoint.restored || !is_twin(checkpoint)) return false;
    saved = checkpoint;
    point.saved_at = &place;
    return true;
  });
  if (!saved && resumed.info.python) {
    // Unless both runs merely load pretrained weights, the weights themselves did not come back.
    bool pretrained = false;
    for_each_checkpoint(unbroken, catalog, [&](const trace::Checkpoint& checkpoint, const Place& place) {
      pretrained |= checkpoint.restored && is_twin(checkpoint);
      if (checkpoint.restored || saved) return false;
      saved = {.step = checkpoint.step, .state = {{"weights", 0}}};
      point.saved_at = &place;
      return true;
    });
    if (pretrained) saved.reset();
  }
  if (!saved) {
    ledger.not_checked("resume", "the unbroken run saved no checkpoint like the one that was restored");
    return std::nullopt;
  }

  point.first_step = {saved->step + 1, restored->step + 1};
  for (const auto& [name, digest] : saved->state) {
    const auto twin = restored->state.find(name);
    // State that is made on first use may be stored, and yet not exist right after the restore.
    const bool differs = twin == restored->state.end() ? !stored.contains(name) : twin->second != digest;
    if (differs) (stored.contains(name) ? point.altered : point.left_out).push_back(name);
  }
  return point;
}

void add_missing_process(Comparison& comparison, const Process& process, std::size_t side, Catalog& catalog) {
  comparison.differences.push_back({.kind = Kind::missing,
                                    .step = trace::kSetupStep,
                                    .place = &catalog.place({}),
                                    .subject = process_name(process),
                                    .present = side,
                                    .reaches_results = true});
}

void compare_processes(const Both<const RecordedRun*>& runs, Comparison& comparison, Catalog& catalog) {
  auto others = compared_traces(*runs[kVaried]);
  for (const auto& [name, trace] : compared_traces(*runs[kReference])) {
    const auto twin = others.lower_bound(name);
    if (twin == others.end() || twin->first != name) {
      if (!runs[kVaried]->cut_short) add_missing_process(comparison, trace->process, kReference, catalog);
      continue;
    }
    if (trace->fingerprint != twin->second->fingerprint) {
      Cursor reference(trace->file, catalog);
      Cursor varied(twin->second->file, catalog);
      for (Difference& difference : find_origins({&reference, &varied}, comparison)) {
        comparison.differences.push_back(std::move(difference));
      }
    }
    others.erase(twin);
  }
  for (const auto& entry : others) {
    if (!runs[kReference]->cut_short) add_missing_process(comparison, entry.second->process, kVaried, catalog);
  }
  // What a collective passes on to one rank started earlier in another.
  const auto time = [](const Difference& difference) {
    return std::make_pair(difference.step, difference.op_kind == trace::OpKind::collective);
  };
  std::stable_sort(comparison.differences.begin(), comparison.differences.end(),
                   [&](const Difference& a, const Difference& b) { return time(a) < time(b); });
}

int gravity(trace::Accuracy accuracy) {
  return accuracy == trace::Accuracy::wrong ? 2 : accuracy == trace::Accuracy::unclassified ? 1 : 0;
}

// An op is as accurate as the worst of those fused into it.
void attach_probes(const RecordedRun& run, std::size_t side, Comparison& comparison, Catalog& catalog) {
  std::multimap<std::pair<std::int64_t, trace::Identity>, Difference*> wanted;
  for (Difference& difference : comparison.differences) {
    if (difference.kind != Kind::op || !difference.arithmetic()) continue;
    for (const trace::Identity identity : difference.identities) {
      wanted.emplace(std::make_pair(difference.step, identity), &difference);
    }
  }
  if (wanted.empty()) return;
  for (const auto& entry : compared_traces(run)) {
    Cursor cursor(entry.second->file, catalog);
    for (const trace::Event* event = nullptr;
         (event = cursor.next()) != nullptr && cursor.step() <= wanted.rbegin()->first.first;) {
      const auto* probe = std::get_if<trace::Probe>(event);
      if (probe == nullptr) continue;
      const auto [first, last] = wanted.equal_range({cursor.step(), probe->identity});
      for (auto match = first; match != last; ++match) {
        Outcome& outcome = match->second->sides[side];
        const bool itself = probe->identity == match->second->identities.front();
        // A replay of an unordered kernel, or another rank, gives other values than those that differed.
        const bool same_bits = probe->output.digest == 0 || probe->output.digest == outcome.value.digest;
        if (itself && same_bits && !probe->sample.empty()) outcome.values = probe->sample;
        if (!outcome.probe || gravity(probe->accuracy) + (itself ? 1 : 0) > gravity(outcome.probe->accuracy)) {
          outcome.probe = *probe;
        }
      }
    }
  }
}

}  // namespace

Comparison compare_with_reference(std::span<const RecordedRun> runs, std::size_t varied, Catalog& catalog,
                                  Ledger& ledger) {
  const Both<const RecordedRun*> pair = {&runs[*runs[varied].info.reference], &runs[varied]};
  Comparison comparison{.runs = {&pair[kReference]->info, &pair[kVaried]->info}, .factor = pair[kVaried]->info.factor};
  if (comparison.factor == Factor::resume) {
    comparison.resume = find_resume_point(*pair[kReference], *pair[kVaried], catalog, ledger);
    if (!comparison.resume) return comparison;
  }
  compare_processes(pair, comparison, catalog);
  for (const std::size_t side : {kReference, kVaried}) {
    attach_probes(*pair[side], side, comparison, catalog);
    for (const RecordedRun& run : runs) {
      if (run.info.factor == Factor::probe && run.info.reference == pair[side]->info.index) {
        attach_probes(run, side, comparison, catalog);
      }
    }
  }
  return comparison;
}

}  // namespace samebits::audit
