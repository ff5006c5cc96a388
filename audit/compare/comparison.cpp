#include "audit/compare/comparison.h"

#include <algorithm>
#include <map>

#include "audit/compare/origins.h"
#include "audit/compare/restores.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using Kind = Difference::Kind;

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
  // Within a step, collectives sort last: a difference that a collective passes to one rank started earlier in another.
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
    comparison.resume = find_resume_point(pair, catalog, ledger);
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
