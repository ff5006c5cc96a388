#include "audit/changes/flow_alignment.h"

#include <algorithm>
#include <bitset>
#include <boost/dynamic_bitset.hpp>
#include <cmath>
#include <deque>
#include <unordered_set>

#include "audit/changes/flow_distance.h"

namespace samebits::changes {
namespace {

constexpr std::size_t kFirstHorizon = 32;
constexpr std::size_t kLastHorizon = 2048;
constexpr std::size_t kLookahead = 3;

// The price of joining at two nodes is the number of nodes that the join leaves unpaired, plus these penalties.
constexpr double kRelatedInput = 0.25;  // differs, but comes from a value that both sides have
constexpr double kUnrelatedInput = 3;
constexpr double kOnlyOtherArguments = 0.1;
constexpr double kAlsoOtherArguments = 2.5;
constexpr double kPerPosition = 0.001;
constexpr double kPerOffset = 0.01;

using Origins = std::bitset<256>;  // a Bloom filter of the paired nodes that a value comes from

struct ParameterFacts {
  std::uint64_t number = 0;
  trace::Value first;
  std::string label;
};

std::vector<ParameterFacts> parameters_in(const ProcessFlow& flow) {
  std::map<std::uint64_t, ParameterFacts> found;
  for (const auto& [since, stretch] : flow.stretches) {
    for (const Node& node : stretch.nodes) {
      if (node.parameter == 0 || node.inputs.empty()) continue;
      ParameterFacts& facts =
          found.try_emplace(node.parameter, ParameterFacts{node.parameter, node.inputs[0].value}).first->second;
      if (facts.label.empty()) facts.label = node.label;
    }
  }
  std::vector<ParameterFacts> list;
  list.reserve(found.size());
  for (auto& [number, facts] : found) list.push_back(std::move(facts));
  return list;
}

bool is_source(const Node& node) { return node.inputs.empty(); }
bool is_paired_by_training(const Node& node) { return node.parameter != 0 || node.role == FlowRole::loss; }

std::uint64_t with_values(std::uint64_t key, const Node& node) {
  for (const trace::Value& output : node.outputs) key = audit::mix(key, output.digest);
  return key;
}

class Aligner {
 public:
  Aligner(const Both<const Stretch*>& graphs, const AlignmentHints& hints)
      : a_(graphs[kA]->nodes),
        b_(graphs[kB]->nodes),
        hints_(hints),
        result_{graphs, std::vector(b_.size(), kNoNode)},
        taken_(a_.size()) {
    for (const std::size_t side : {kA, kB}) {
      spent_[side].resize(nodes(side).size());
      origins_[side].resize(nodes(side).size());
    }
  }

  Alignment run() {
    number_a();
    const std::vector<Both<int>> landmarks = pair_landmarks();
    restore_earlier_pairs();
    retire_regions_that_agree();
    for (const auto& [a, b] : landmarks) pair(a, b);
    for (int b = 0; b < std::ssize(b_); ++b) waiting_.push_back(b);
    propagate();
    for (const auto& [a, b] : landmarks) {
      const bool split_otherwise = result_.other_layout.contains(b_[b].step()) &&
                                   b_[b].role == (hints_.other_ranks ? FlowRole::update : FlowRole::gradient);
      Both<std::vector<int>> open{open_ancestors(kA, a), open_ancestors(kB, b)};
      if (!split_otherwise) join(open);
      retire(open);
    }
    Both<std::vector<int>> rest;
    for (const std::size_t side : {kA, kB}) {
      for (int node = 0; node < std::ssize(nodes(side)); ++node) {
        if (is_open(side, node) && !is_paired_by_training(nodes(side)[node])) rest[side].push_back(node);
      }
    }
    join(rest);
    unpair_partial_writes();
    return std::move(result_);
  }

 private:
  const std::vector<Node>& nodes(std::size_t side) const { return side == kA ? a_ : b_; }
  bool is_open(std::size_t side, int node) const {
    return nodes(side)[node].live && !is_source(nodes(side)[node]) && !spent_[side][node] &&
           !result_.is_paired(side, node);
  }

  static std::uint64_t edge_key(std::uint64_t producer, const trace::FlowInput& input) {
    return audit::hash_of(producer, input.output, input.view);
  }
  std::uint64_t key_in_a(Edge edge) const {
    return edge_key(result_.numbers[a_[edge.node].producers[edge.input]], a_[edge.node].inputs[edge.input]);
  }
  // The key of the value in A that corresponds to this input of B; 0 if there is none yet.
  std::uint64_t key_in_b(Edge edge) const {
    const int producer = b_[edge.node].producers[edge.input];
    const trace::FlowInput& input = b_[edge.node].inputs[edge.input];
    if (const auto alias = aliases_.find(edge_key(producer, input)); alias != aliases_.end()) return alias->second;
    const int twin = result_.twin_in_a[producer];
    return twin == kNoNode ? 0 : edge_key(result_.numbers[twin], input);
  }

  void number_a() {
    for (int index = 0; index < std::ssize(a_); ++index) {
      const Node& node = a_[index];
      std::uint64_t key = is_source(node) ? with_values(node.signature, node) : node.signature;
      for (std::size_t input = 0; input < node.inputs.size(); ++input) key = audit::mix(key, key_in_a({index, input}));
      result_.numbers.push_back(is_paired_by_training(node) ? audit::hash_of(index) : with_values(key, node));
      if (node.live && !is_paired_by_training(node)) by_key_[key].nodes.push_back(index);
    }
  }

  // Landmarks are paired from the end of each step, so that with gradient accumulation the last gradients meet.
  std::vector<Both<int>> pair_landmarks() {
    using Key = std::tuple<std::int64_t, FlowRole, std::uint64_t>;
    std::map<Key, Both<std::vector<int>>> groups;
    for (const std::size_t side : {kA, kB}) {
      for (int index = 0; index < std::ssize(nodes(side)); ++index) {
        const Node& node = nodes(side)[index];
        const auto twin = hints_.parameters.find(node.parameter);
        const bool known = side == kA || node.parameter == 0 || twin != hints_.parameters.end();
        if (!node.live || !is_paired_by_training(node) || !known) continue;
        groups[{node.step(), node.role, side == kA || node.parameter == 0 ? node.parameter : twin->second}][side]
            .push_back(index);
      }
    }
    for (const auto& [key, members] : groups) {
      const bool other_passes =
          members[kA].size() != members[kB].size() && !members[kA].empty() && !members[kB].empty();
      if (std::get<FlowRole>(key) == FlowRole::loss && (other_passes || hints_.other_ranks))
        result_.other_layout.insert(std::get<0>(key));
    }
    std::vector<Both<int>> pairs;
    for (const auto& [key, members] : groups) {
      const auto [step, role, parameter] = key;
      std::size_t count = std::min(members[kA].size(), members[kB].size());
      if (result_.other_layout.contains(step) && role == FlowRole::loss) count = 0;
      if (result_.other_layout.contains(step) && role == FlowRole::gradient)
        count = hints_.other_ranks ? 0 : std::min<std::size_t>(count, 1);
      for (std::size_t back = 1; back <= count; ++back)
        pairs.push_back({*(members[kA].end() - back), *(members[kB].end() - back)});
    }
    std::ranges::sort(pairs, {}, [](const Both<int>& one) { return one[kB]; });
    return pairs;
  }

  void restore_earlier_pairs() {
    std::unordered_map<trace::Identity, int> by_identity;
    for (int a = 0; a < std::ssize(a_); ++a) by_identity.emplace(a_[a].identity, a);
    for (int b = 0; b < std::ssize(b_); ++b) {
      const auto earlier = hints_.earlier.find(b_[b].identity);
      const auto a = earlier == hints_.earlier.end() ? by_identity.end() : by_identity.find(earlier->second);
      if (a != by_identity.end() && a_[a->second].form == b_[b].form && !is_source(b_[b]) &&
          !is_paired_by_training(b_[b]))
        pair(a->second, b);
    }
  }

  // If two different subgraphs end in the same values, they are one region. A join inside it would report each half as
  // a change, so its nodes are closed to joins.
  void retire_regions_that_agree() {
    for (int b = 0; b < std::ssize(b_); ++b) {
      bool agree = result_.twin_in_a[b] != kNoNode;
      for (std::size_t input = 0; agree && input < b_[b].inputs.size(); ++input) {
        agree = !has_values(b_[b].inputs[input]) ||
                distance_at(result_.graphs, result_.edges({b, input})).level != Distance::Level::far;
      }
      if (agree) retire({open_ancestors(kA, result_.twin_in_a[b]), open_ancestors(kB, b)});
    }
  }

  void pair(int a, int b) {
    result_.twin_in_a[b] = a;
    result_.twin_in_b.try_emplace(result_.numbers[a], b);
    taken_[a] = true;
    for (const Edge& consumer : b_[b].consumers) waiting_.push_back(consumer.node);
  }

  void propagate() {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const int b = waiting_.front();
      const Node& node = b_[b];
      if (!node.live || result_.twin_in_a[b] != kNoNode || is_paired_by_training(node)) continue;
      std::uint64_t key = is_source(node) ? with_values(node.signature, node) : node.signature;
      for (std::size_t input = 0; input < node.inputs.size(); ++input) key = audit::mix(key, key_in_b({b, input}));
      const auto found = by_key_.find(key);
      if (found == by_key_.end()) continue;
      auto& [candidates, next] = found->second;
      while (next < candidates.size() && taken_[candidates[next]]) ++next;
      // B may recompute a value that A computes once, but each of A's draws pairs only once.
      if (next < candidates.size() || node.role != FlowRole::draw)
        pair(candidates[std::min(next, candidates.size() - 1)], b);
    }
  }

  std::vector<int> open_ancestors(std::size_t side, int of) const {
    std::set<int> found;
    std::vector<int> stack{of};
    while (!stack.empty()) {
      const int node = stack.back();
      stack.pop_back();
      for (const int producer : nodes(side)[node].producers) {
        if (is_open(side, producer) && found.insert(producer).second) stack.push_back(producer);
      }
    }
    return {found.begin(), found.end()};
  }

  void retire(const Both<std::vector<int>>& open) {
    for (const std::size_t side : {kA, kB}) {
      for (const int node : open[side]) spent_[side][node] = true;
    }
  }

  // The first unpaired nodes of one side. `behind` says which of them each one depends on.
  struct Front {
    std::span<const int> nodes;
    std::vector<boost::dynamic_bitset<>> behind;
    std::unordered_map<int, std::size_t> positions;
  };

  Origins origins_of(std::size_t side, int node) const {
    if (!result_.is_paired(side, node)) return origins_[side][node];
    return Origins().set(result_.numbers[side == kA ? node : result_.twin_in_a[node]] % Origins().size());
  }

  Front front_of(std::size_t side, const std::vector<int>& open, std::size_t horizon) {
    Front front{std::span(open).first(std::min(horizon, open.size()))};
    for (const int node : front.nodes) {
      boost::dynamic_bitset<> behind(front.nodes.size());
      origins_[side][node].reset();
      for (const int producer : nodes(side)[node].producers) {
        origins_[side][node] |= origins_of(side, producer);
        if (const auto at = front.positions.find(producer); at != front.positions.end())
          (behind |= front.behind[at->second]).set(at->second);
      }
      front.positions.emplace(node, front.behind.size());
      front.behind.push_back(std::move(behind));
    }
    return front;
  }

  // For how many ops the two graphs stay alike after these nodes.
  std::size_t agreement_ahead(int a, int b) const {
    std::size_t depth = 0;
    for (; depth < kLookahead; ++depth) {
      if (a_[a].consumers.empty() || b_[b].consumers.empty()) return a_[a].is_landmark() ? kLookahead : depth;
      a = a_[a].consumers.front().node;
      b = b_[b].consumers.front().node;
      if (a_[a].signature != b_[b].signature) break;
    }
    return depth;
  }

  std::optional<double> price(int a, int b) const {
    double total = 0;
    std::size_t matched = 0;
    for (std::size_t input = 0; input < b_[b].inputs.size(); ++input) {
      const trace::Digest digest = b_[b].inputs[input].value.digest;
      const bool same_key = key_in_b({b, input}) == key_in_a({a, input});
      const Origins from_a = origins_of(kA, a_[a].producers[input]);
      const Origins from_b = origins_of(kB, b_[b].producers[input]);
      if (same_key || (digest != 0 && digest == a_[a].inputs[input].value.digest)) {
        ++matched;
      } else {
        total += (from_a & from_b).any() || (from_a.none() && from_b.none()) ? kRelatedInput : kUnrelatedInput;
      }
    }
    const std::size_t ahead = agreement_ahead(a, b);
    const bool all_matched = matched == b_[b].inputs.size();
    if (a_[a].signature != b_[b].signature) total += all_matched ? kOnlyOtherArguments : kAlsoOtherArguments;
    // The same op alone is no reason to join: unrelated computations both contain additions.
    if (matched == 0 && (ahead == 0 || (b_[b].is_landmark() && total >= kUnrelatedInput))) return std::nullopt;
    return total - static_cast<double>(ahead);
  }

  struct Join {
    Both<std::size_t> positions{};
    double price = 0;
  };

  std::optional<Join> cheapest_join(const Both<Front>& fronts) const {
    std::unordered_map<std::uint64_t, std::vector<std::size_t>> by_form;
    for (std::size_t at = 0; at < fronts[kA].nodes.size(); ++at) by_form[a_[fronts[kA].nodes[at]].form].push_back(at);
    std::optional<Join> best;
    for (std::size_t in_b = 0; in_b < fronts[kB].nodes.size(); ++in_b) {
      const int b = fronts[kB].nodes[in_b];
      for (const std::size_t in_a : by_form[b_[b].form]) {
        const double skipped = static_cast<double>(fronts[kA].behind[in_a].count() + fronts[kB].behind[in_b].count());
        if (best && skipped - kLookahead > best->price) continue;
        const std::optional<double> own =
            is_paired_by_training(b_[b]) ? std::nullopt : price(fronts[kA].nodes[in_a], b);
        if (!own) continue;
        const double total = *own + skipped + kPerPosition * static_cast<double>(in_a + in_b) +
                             kPerOffset * std::abs(static_cast<double>(in_a) - static_cast<double>(in_b));
        if (!best || total < best->price) best = {{in_a, in_b}, total};
      }
    }
    return best;
  }

  void join(Both<std::vector<int>>& open) {
    for (std::size_t horizon = kFirstHorizon;;) {
      for (const std::size_t side : {kA, kB}) std::erase_if(open[side], [&](int node) { return !is_open(side, node); });
      const Both<Front> fronts{front_of(kA, open[kA], horizon), front_of(kB, open[kB], horizon)};
      const std::optional<Join> best = cheapest_join(fronts);
      const bool sees_all = horizon >= std::min(std::max(open[kA].size(), open[kB].size()), kLastHorizon);
      if (!sees_all && (!best || best->price > static_cast<double>(horizon) / 4)) {
        horizon *= 4;
        continue;
      }
      if (!best) return;
      for (const std::size_t side : {kA, kB}) {
        const boost::dynamic_bitset<>& behind = fronts[side].behind[best->positions[side]];
        for (std::size_t at = behind.find_first(); at < behind.size(); at = behind.find_next(at))
          spent_[side][fronts[side].nodes[at]] = true;
      }
      join_at(fronts[kA].nodes[best->positions[kA]], fronts[kB].nodes[best->positions[kB]]);
      horizon = kFirstHorizon;
    }
  }

  // Pairs two nodes. From then on the outputs of B's region count as those of A's region, wherever else they are read.
  void join_at(int a, int b) {
    for (std::size_t input = 0; input < b_[b].inputs.size(); ++input) {
      const int producer = b_[b].producers[input];
      if (result_.is_paired(kB, producer) ||
          !aliases_.try_emplace(edge_key(producer, b_[b].inputs[input]), key_in_a({a, input})).second)
        continue;
      for (const Edge& consumer : b_[producer].consumers) waiting_.push_back(consumer.node);
    }
    pair(a, b);
    propagate();
  }

  // A write to a part of a tensor also takes the rest as an input, whose values are not recorded. A region cannot end
  // at such an input, so the write is unpaired and becomes part of the region.
  void unpair_partial_writes() {
    for (int b = 0; b < std::ssize(b_); ++b) {
      for (std::size_t input = 0;
           result_.twin_in_a[b] != kNoNode && !b_[b].is_landmark() && input < b_[b].inputs.size(); ++input) {
        if (has_values(b_[b].inputs[input]) || result_.reads_twins(result_.edges({b, input}))) continue;
        if (const auto twin = result_.twin_in_b.find(result_.numbers[result_.twin_in_a[b]]);
            twin != result_.twin_in_b.end() && twin->second == b) {
          result_.twin_in_b.erase(twin);
        }
        result_.twin_in_a[b] = kNoNode;
      }
    }
  }

  struct Candidates {
    std::vector<int> nodes;
    std::size_t next = 0;  // those before it are taken
  };

  const std::vector<Node>& a_;
  const std::vector<Node>& b_;
  const AlignmentHints& hints_;
  Alignment result_;
  std::vector<bool> taken_;
  Both<std::vector<bool>> spent_;  // inside a finished region, so no later join may use it
  Both<std::vector<Origins>> origins_;
  std::unordered_map<std::uint64_t, Candidates> by_key_;
  std::unordered_map<std::uint64_t, std::uint64_t> aliases_;
  std::deque<int> waiting_;
};

}  // namespace

bool Alignment::is_paired(std::size_t side, int node) const {
  return side == kB ? twin_in_a[node] != kNoNode : twin_in_b.contains(numbers[node]);
}

bool Alignment::reads_twins(const Both<Edge>& edges, bool in_any_view) const {
  const int twin = twin_in_a[graphs[kB]->producer(edges[kB])];
  const trace::FlowInput& a = graphs[kA]->input(edges[kA]);
  const trace::FlowInput& b = graphs[kB]->input(edges[kB]);
  return twin != kNoNode && numbers[twin] == numbers[graphs[kA]->producer(edges[kA])] && a.output == b.output &&
         (in_any_view || a.view == b.view);
}

// Pairs by name if one side's names include all of the other's, then by initial value, then in order among equal
// shapes, and last by name alone.
ParameterPairs pair_parameters(const Both<const ProcessFlow*>& flows) {
  Both<std::vector<ParameterFacts>> left{parameters_in(*flows[kA]), parameters_in(*flows[kB])};
  ParameterPairs pairs;
  const auto pair_where = [&](const auto& fits) {
    std::erase_if(left[kB], [&](const ParameterFacts& b) {
      const auto a = std::ranges::find_if(left[kA], [&](const ParameterFacts& one) { return fits(one, b); });
      if (a == left[kA].end()) return false;
      pairs.emplace(b.number, a->number);
      left[kA].erase(a);
      return true;
    });
  };
  Both<std::set<std::string>> labels;
  for (const std::size_t side : {kA, kB}) {
    for (const ParameterFacts& facts : left[side]) labels[side].insert(facts.label);
  }
  if (std::ranges::includes(labels[kA], labels[kB]) || std::ranges::includes(labels[kB], labels[kA])) {
    pair_where([](const auto& a, const auto& b) {
      return !a.label.empty() && a.label == b.label && a.first.shape == b.first.shape;
    });
  }
  pair_where(
      [](const auto& a, const auto& b) { return a.first.digest == b.first.digest && a.first.shape == b.first.shape; });
  pair_where([](const auto& a, const auto& b) { return a.first.shape == b.first.shape; });
  pair_where([](const auto& a, const auto& b) { return !a.label.empty() && a.label == b.label; });
  return pairs;
}

Alignment align_flows(const Both<const Stretch*>& graphs, const AlignmentHints& hints) {
  return Aligner(graphs, hints).run();
}

}  // namespace samebits::changes
