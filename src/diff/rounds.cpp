#include "src/diff/rounds.h"

#include <fmt/format.h>

#include "base/files.h"

namespace samebits::diff {
namespace {

constexpr std::size_t kMostRounds = 12;
constexpr std::uint64_t kMostSavedBytes = std::uint64_t{8} << 30U;

}  // namespace

void Rounds::read(std::size_t side, const runner::Traces& traces) {
  flows_[side].clear();
  for (const std::filesystem::path& file : changes::Processes(traces).trainers)
    flows_[side].push_back(changes::read_flow(file, catalog_));
}

bool Rounds::has_flow() const {
  return std::ranges::all_of(flows_, [](const auto& ranks) {
    return std::ranges::any_of(ranks, [](const changes::ProcessFlow& flow) { return !flow.stretches.empty(); });
  });
}

Both<changes::Digests> Rounds::unused_draws() const {
  Both<changes::Digests> unused;
  for (const std::size_t side : {kA, kB}) {
    for (const changes::ProcessFlow& flow : flows_[side]) {
      for (const auto& [since, stretch] : flow.stretches) unused[side].merge(changes::unused_draws(stretch));
    }
  }
  return unused;
}

Both<trace::Environment> Rounds::environments() const {
  const auto of = [&](std::size_t side) {
    return flows_[side].empty() ? trace::Environment() : flows_[side].front().environment;
  };
  return {of(kA), of(kB)};
}

std::vector<audit::NotChecked> Rounds::gaps() const {
  std::vector<audit::NotChecked> all;
  for (const std::vector<changes::ProcessFlow>& ranks : flows_) {
    for (const changes::ProcessFlow& flow : ranks) all.insert(all.end(), flow.gaps.begin(), flow.gaps.end());
  }
  return all;
}

const changes::Judgement& Rounds::judge() {
  judgement_ = {};
  // Every rank of B is judged, since all ranks must get the same splices for their weights to stay equal.
  for (std::size_t rank = 0; rank < flows_[kB].size() && !flows_[kA].empty(); ++rank) {
    const Both<const changes::ProcessFlow*> flows{&flows_[kA][rank % flows_[kA].size()], &flows_[kB][rank]};
    changes::AlignmentHints hints{changes::pair_parameters(flows), flows_[kA].size() != flows_[kB].size(), pairs_};
    for (const auto& [since, in_b] : flows[kB]->stretches) {
      const auto in_a = flows[kA]->stretches.find(since);
      if (in_a == flows[kA]->stretches.end()) continue;
      changes::Ranks ranks;
      for (const std::size_t side : {kA, kB}) {
        for (const changes::ProcessFlow& flow : flows_[side]) {
          if (const auto found = flow.stretches.find(since); found != flow.stretches.end())
            ranks[side].push_back(&found->second);
        }
      }
      const changes::Alignment alignment = changes::align_flows({&in_a->second, &in_b}, hints);
      for (std::size_t node = 0; node < in_b.nodes.size(); ++node) {
        const int twin = alignment.twin_in_a[node];
        if (twin != changes::kNoNode) pairs_[in_b.nodes[node].identity] = in_a->second.nodes[twin].identity;
      }
      changes::judge_flow(alignment, ranks, judgement_);
    }
  }
  return judgement_;
}

std::filesystem::path Rounds::write_plan(const std::map<Key, std::uint64_t>& plan) {
  std::vector<std::uint64_t> words;
  for (const auto& [key, value] : plan) words.insert(words.end(), {key.first, key.second, value});
  std::filesystem::path file = workspace_.new_folder("plan") / "plan";
  base::write_file_atomically(file,
                              {reinterpret_cast<const char*>(words.data()), words.size() * sizeof(std::uint64_t)});
  return file;
}

void Rounds::add_saves(RunRequest& request) {
  std::map<Key, std::uint64_t> plan;
  for (const auto* list : {&judgement_.wanted, &judgement_.useful}) {
    for (const changes::Splice& splice : *list) {
      if (saved_.contains(splice.value)) continue;
      if (saved_bytes_ + splice.bytes > kMostSavedBytes) {
        too_large_.insert(splice.value);
        continue;
      }
      saved_bytes_ += splice.bytes;
      saved_.insert(splice.value);
      plan.emplace(Key(splice.nodes[kA], splice.inputs[kA]), splice.value);
    }
  }
  request.values = values_;
  request.saves = write_plan(plan);
}

std::optional<audit::NotChecked> Rounds::splice_on(Both<VersionRunner>& runners, const std::set<std::int64_t>& steps) {
  const std::string what = "further causes, which those listed may hide";
  for (std::size_t round = 0;
       !judgement_.undecided.empty() || judgement_.kernels_differ || !judgement_.unexplained.empty(); ++round) {
    const std::size_t before = spliced_.size();
    bool lacks_values = false;
    for (const changes::Splice& splice : judgement_.wanted) {
      if (too_large_.contains(splice.value)) continue;
      spliced_.emplace(Key(splice.nodes[kB], splice.inputs[kB]), splice.value);
      lacks_values |= !saved_.contains(splice.value);
    }
    if (spliced_.size() == before) break;
    if (round == kMostRounds)
      return audit::NotChecked{what, fmt::format("the search ends after {} runs with splices", kMostRounds)};
    if (lacks_values) {
      RunRequest saving{.purpose = "saving values", .flow_steps = steps, .only_flow_steps = true};
      add_saves(saving);
      const report::RunRecord record = runners[kA].run(saving).record;
      if (!record.succeeded())
        return audit::NotChecked{what, "A failed while its values were saved: " + report::describe(record.failure)};
    }
    const FinishedRun run = runners[kB].run({.purpose = "with A's values",
                                             .flow_steps = steps,
                                             .only_flow_steps = true,
                                             .values = values_,
                                             .splices = write_plan(spliced_)});
    if (!run.record.succeeded())
      return audit::NotChecked{what, "B failed when it was given A's values: " + report::describe(run.record.failure)};
    read(kB, run.traces);
    judge();
  }
  if (too_large_.empty()) return std::nullopt;
  return audit::NotChecked{what, fmt::format("A's values would take more than {} GiB", kMostSavedBytes >> 30U)};
}

}  // namespace samebits::diff
