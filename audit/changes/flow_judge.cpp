#include "audit/changes/flow_judge.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "audit/changes/first_cause.h"
#include "audit/changes/flow_distance.h"
#include "audit/changes/flow_wording.h"
#include "audit/changes/layouts.h"

namespace samebits::changes {
namespace {

using Level = Distance::Level;

constexpr double kCancelledShare = 1e-5;  // a difference is cancelled if at most this share of it is left
// A kernel is wrong, and not just less exact, if its error is this large and this many times the other's.
constexpr double kWrongError = 0.02;
constexpr double kWrongRatio = 1000;
constexpr std::uint64_t kBytesPerElement = 12;

class Judge {
 public:
  Judge(const Alignment& alignment, const Ranks& ranks, Judgement& judgement)
      : alignment_(alignment),
        ranks_(ranks),
        a_(*alignment.graphs[kA]),
        b_(*alignment.graphs[kB]),
        out_(judgement),
        states_(b_.nodes.size()) {}

  void run() {
    for (int index = 0; index < std::ssize(b_.nodes); ++index) {
      if (b_.nodes[index].live && b_.nodes[index].role == FlowRole::loss) with_loss_.insert(b_.nodes[index].step());
    }
    for (int index = 0; index < std::ssize(b_.nodes); ++index) {
      if (b_.nodes[index].live) visit(index);
    }
    find_unpaired_updates();
    if (out_.kernels_differ) std::ranges::move(samples_, std::back_inserter(out_.wanted));
  }

 private:
  struct State {
    bool dirty = false;       // its precise inputs may differ from its twin's
    bool other_bits = false;  // the bits of its actual inputs may differ
  };

  std::size_t shared_inputs(int node) const {
    const int twin = alignment_.twin_in_a[node];
    return twin == kNoNode ? 0 : std::min(a_.nodes[twin].inputs.size(), b_.nodes[node].inputs.size());
  }
  bool is_compared(Edge edge) const { return edge.input < shared_inputs(edge.node) && has_values(b_.input(edge)); }
  Distance distance(Edge edge) const { return distance_at(alignment_.graphs, alignment_.edges(edge)); }

  Splice splice_at(Edge edge) const { return splice_at(alignment_.edges(edge)); }
  Splice splice_at(const Both<Edge>& edges) const {
    const auto [in_a, edge] = edges;
    const trace::FlowInput& value = a_.input(in_a);
    return {{a_.nodes[in_a.node].identity, b_.nodes[edge.node].identity},
            {in_a.input, edge.input},
            audit::hash_of(value.producer, value.output, value.view, value.value.digest,
                           b_.nodes[edge.node].role == FlowRole::parameter),
            static_cast<std::uint64_t>(element_count(value.value)) * kBytesPerElement};
  }
  void want(Edge edge) {
    if (distance(edge).comparable) out_.wanted.push_back(splice_at(edge));
  }

  void visit(int index) {
    const Node& node = b_.nodes[index];
    State& state = states_[index];
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Edge edge{index, input};
      if (!is_compared(edge)) {
        if (node.inputs[input].spliced) report_spliced_variant(edge);
        state.dirty |= states_[node.producers[input]].dirty;
        state.other_bits |= states_[node.producers[input]].other_bits;
        continue;
      }
      const Distance apart = distance(edge);
      if (!apart.identical()) judge(edge, apart);
      note_stopped_gradient(edge);
      const bool spliced = node.inputs[input].spliced;
      host_differs_ |= node.role == FlowRole::read && !spliced && !apart.same_bits;
      const bool same_type = node.inputs[input].value.dtype == a_.input(alignment_.edges(edge)[kA]).value.dtype;
      // A parameter's precise values are reset from its actual ones, so any differing bit makes it dirty.
      state.dirty |= !spliced && (node.role == FlowRole::parameter ? !apart.same_bits : apart.level != Level::equal);
      state.other_bits |= !apart.same_bits && !(spliced && same_type);
    }
    awaits_splice_ |=
        node.role == FlowRole::parameter && state.dirty && is_compared({index, 0}) && distance({index, 0}).comparable;
    if (node.imprecise && state.other_bits) state.dirty = true;
    if (node.role == FlowRole::update) {  // the optimizer's state remembers earlier gradients
      State& earlier = updates_[node.parameter];
      earlier = state = {state.dirty || earlier.dirty,
                         state.other_bits || earlier.other_bits || (is_variant(alignment_, index) && node.step() > 0)};
    }
    if (node.role == FlowRole::loss && !stopped_.empty() && gradients_differ(index)) {
      changed_steps_.insert(node.step());
      for (const Edge edge : stopped_) out_.causes.push_back(describe_stopped_gradient(alignment_, edge));
    }
    if (node.role == FlowRole::loss) stopped_.clear();
  }

  void judge(Edge edge, const Distance& apart) {
    const Node& consumer = b_.nodes[edge.node];
    const Node& producer = b_.nodes[b_.producer(edge)];
    // Twins may give the same values in another memory layout.
    const bool twins = alignment_.reads_twins(alignment_.edges(edge), apart.comparable && apart.level != Level::far);
    const bool variant = twins && is_variant(alignment_, b_.producer(edge));
    const bool gradient = consumer.role == FlowRole::gradient ||
                          (consumer.role == FlowRole::update && edge.input > 0 && splits_otherwise(edge));
    const bool settled = changed_steps_.contains(consumer.step());
    if (apart.comparable &&
        (consumer.is_landmark() || consumer.imprecise || (!consumer.by_autograd() && (!twins || variant)))) {
      out_.useful.push_back(splice_at(edge));
    }
    if (consumer.role == FlowRole::parameter ||
        (consumer.is_landmark() && settled && (gradient || consumer.role == FlowRole::read)) ||
        ((consumer.is_landmark() || consumer.imprecise) && apart.level != Level::far && !apart.same_bits)) {
      want(edge);
    }
    if (apart.level != Level::far && !apart.same_bits && apart.comparable &&
        sampled_.emplace(consumer.place->id, edge.input).second)
      samples_.push_back(splice_at(edge));

    if (gradient && splits_otherwise(edge)) return judge_layout(edge, apart);
    // Autograd mirrors the forward pass, so a change in the forward pass explains any difference in the backward pass.
    if (producer.by_autograd() || a_.nodes[a_.producer(alignment_.edges(edge)[kA])].by_autograd()) {
      if (reports_kept_gradient(edge, apart) || settled) return;
      if (forward_waits_.contains(consumer.step())) return;
    }
    if (consumer.by_autograd() && !producer.by_autograd() && !producer.inputs.empty() &&
        !only_autograd_reads(b_.producer(edge))) {
      return;  // this value was already judged in the forward pass
    }
    const State behind = states_[b_.producer(edge)];
    if (twins && !variant &&
        (behind.dirty || (apart.level == Level::equal && behind.other_bits && same_dtypes(edge)))) {
      return note_unexplained(edge, apart);
    }
    judge_region(edge, apart,
                 twins ? pair_behind(alignment_, alignment_.edges(edge)) : region_behind(alignment_, edge));
  }

  bool same_dtypes(Edge edge) const {
    return b_.input(edge).value.dtype == a_.input(alignment_.edges(edge)[kA]).value.dtype;
  }

  bool splits_otherwise(Edge edge) const {
    if (!alignment_.other_layout.contains(b_.nodes[edge.node].step())) return false;
    return b_.nodes[edge.node].role == (ranks_[kA].size() != ranks_[kB].size() ? FlowRole::update : FlowRole::gradient);
  }

  State entering(const Region& region) const {
    State state;
    for (const int entry : region.entries) {
      state.dirty |= states_[entry].dirty;
      state.other_bits |= states_[entry].other_bits;
    }
    return state;
  }

  void judge_region(Edge edge, Distance apart, const Region& region) {
    const Node& consumer = b_.nodes[edge.node];
    const State entry = entering(region);
    const bool inherited =
        holds(alignment_, region, FlowRole::carried) ||
        (region.same_code() && holds(alignment_, region, FlowRole::collective) && apart.level == Level::far);
    if (inherited && apart.level == Level::far) {  // the difference comes from an earlier step or another rank
      if (has_own_ops(region) && consumer.role != FlowRole::parameter)
        out_.undecided.push_back(describe(alignment_, region));
      return accept_and_splice(edge);
    }
    if (inherited && !has_own_ops(region)) return want(edge);
    if (apart.level == Level::far && !entry.dirty && !consumer.by_autograd() && splits_at_variant(edge, region)) return;
    const std::optional<Both<Edge>> inner = variant_entering(alignment_, region);
    const bool split = inner && (*inner)[kB] != edge && b_.input((*inner)[kB]).spliced;
    Cause cause = describe(alignment_, split ? behind_variant(alignment_, region, b_.producer((*inner)[kB])) : region);
    cause.size = apart.relative;
    const bool known = std::ranges::any_of(
        real_, [&](const Cause& other) { return other.locations == cause.locations && other.op == cause.op; });
    // A differing argument may itself be a consequence, if the program computed it from a tensor that it read.
    if (entry.dirty || (host_differs_ && cause.by_setting && !known && apart.level != Level::equal)) {
      if (known && !is_cancelled(edge)) return accept_and_splice(edge);
      if (is_cancelled(edge)) return;
      if (!consumer.by_autograd() && !region.same_code()) forward_waits_.insert(consumer.step());
      if (!region.same_code()) out_.undecided.push_back(std::move(cause));
      return note_unexplained(edge, apart);
    }
    if (apart.level == Level::close && changes_a_number(region)) apart.level = Level::far;
    if (region.is_pair && region.same_code() && has_wrong_kernel(edge))
      apart = {.relative = b_.input(edge).error / b_.input(edge).size};
    if (apart.level != Level::far) {
      if (apart.same_bits && apart.level == Level::close) return want(edge);
      if (entry.other_bits && apart.level == Level::equal && same_dtypes(edge)) {
        if (!region.same_code() && !consumer.by_autograd())
          out_.undecided.push_back(as_rounding(std::move(cause), edge));
        return;
      }
      out_.kernels_differ |= region.is_pair && region.same_code();
      if (!last_is_autograd(region) || region.is_pair || out_.causes.empty())
        out_.causes.push_back(as_rounding(std::move(cause), edge));
      return want(edge);
    }
    cause.size = apart.relative;
    confirm(edge, apart, std::move(cause), known || b_.input(edge).spliced, entry);
  }

  // Two edits may follow one another with no paired op between them. A splice after the first tells them apart.
  bool splits_at_variant(Edge end, const Region& region) {
    const std::optional<Both<Edge>> inner = variant_entering(alignment_, region);
    std::vector<Edge> ignored;
    if (!inner || distance_at(alignment_.graphs, *inner).level != Level::far) return false;
    const bool ends_there = (*inner)[kB] == end;  // B has left out the ops that follow, so no splice is needed
    if ((!ends_there && b_.input((*inner)[kB]).spliced) ||
        !(b_.input(end).spliced || reaches_result(end, distance(end).relative, ignored, ignored))) {
      return false;
    }
    report_variant(*inner);
    Cause rest = describe(alignment_, behind_variant(alignment_, region, b_.producer((*inner)[kB])));
    if (ends_there) {
      out_.causes.push_back(std::move(rest));
      accept_and_splice(end);
      return true;
    }
    out_.undecided.push_back(std::move(rest));
    out_.wanted.push_back(splice_at(*inner));
    awaits_splice_ = true;
    return true;
  }

  void report_variant(const Both<Edge>& edges) {
    Cause cause = describe(alignment_, pair_behind(alignment_, edges));
    cause.size = distance_at(alignment_.graphs, edges).relative;
    real_.push_back(cause);
    out_.causes.push_back(std::move(cause));
    changed_steps_.insert(b_.nodes[edges[kB].node].step());
  }

  void report_spliced_variant(Edge edge) {
    if (!is_variant(alignment_, b_.producer(edge))) return;
    for (const Edge in_a : a_.nodes[alignment_.twin_in_a[b_.producer(edge)]].consumers) {
      if (alignment_.reads_twins({in_a, edge})) return report_variant({in_a, edge});
    }
  }

  // A difference beyond rounding is a cause if it reaches a result.
  void confirm(Edge edge, const Distance& apart, Cause cause, bool known, State entry) {
    std::vector<Edge> cancelled_at;
    std::vector<Edge> passed;
    if (known || reaches_result(edge, apart.relative, cancelled_at, passed)) {
      // An earlier difference that is not spliced yet may merge with this one, and hide that it is cancelled.
      if (!known && awaits_splice_ && !cause.same_code) {
        if (!b_.nodes[edge.node].by_autograd()) forward_waits_.insert(b_.nodes[edge.node].step());
        return out_.undecided.push_back(std::move(cause));
      }
      if (!known || real_.empty()) real_.push_back(cause);
      out_.causes.push_back(std::move(cause));
      return accept_and_splice(edge);
    }
    within_cancelled_.insert(passed.begin(), passed.end());
    std::erase_if(cancelled_at, [&](Edge end) { return distance(end).same_bits; });
    for (const Edge end : cancelled_at) want(end);
    if (cancelled_at.empty()) {
      out_.without_effect.push_back(std::move(cause));
    } else {
      cause.message += "; later ops make up for it";
      (entry.other_bits ? out_.undecided : out_.causes).push_back(as_rounding(std::move(cause), cancelled_at.front()));
    }
  }

  bool is_cancelled(Edge edge) const { return within_cancelled_.contains(edge); }

  void accept_and_splice(Edge edge) {
    changed_steps_.insert(b_.nodes[edge.node].step());
    awaits_splice_ |= !b_.input(edge).spliced && distance(edge).comparable && !b_.nodes[edge.node].by_autograd();
    want(edge);
  }

  Cause as_rounding(Cause cause, Edge edge) const {
    const trace::FlowInput& value = b_.input(edge);
    cause.kind = Kind::rounding;
    const double error =
        std::max({value.error, a_.input(alignment_.edges(edge)[kA]).error, distance(edge).relative * value.size});
    // no size if the values are all rounding error
    cause.size = error < value.size ? std::optional(error / value.size) : std::nullopt;
    return cause;
  }

  bool has_own_ops(const Region& region) const {
    return std::ranges::any_of(region.own[kA], [&](int node) { return !a_.nodes[node].inputs.empty(); }) ||
           std::ranges::any_of(region.own[kB], [&](int node) { return !b_.nodes[node].inputs.empty(); });
  }

  bool last_is_autograd(const Region& region) const { return b_.nodes[b_.producer(region.end[kB])].by_autograd(); }

  // A changed numeric argument counts as a changed computation, however small its effect.
  bool changes_a_number(const Region& region) const {
    if (!region.is_pair) return false;
    const Node& b = b_.nodes[region.nodes[kB][0]];
    const auto change = compare_arguments(a_.nodes[region.nodes[kA][0]].arguments, b.arguments);
    return change && change->numeric && !b.imprecise;
  }

  bool has_wrong_kernel(Edge edge) const {
    const trace::FlowInput& a = a_.input(alignment_.edges(edge)[kA]);
    const trace::FlowInput& b = b_.input(edge);
    const auto [least, most] = std::minmax(a.error, b.error);
    return same_dtypes(edge) && most > kWrongError * b.size && most > kWrongRatio * least &&
           !states_[b_.producer(edge)].other_bits && !b_.nodes[b_.producer(edge)].half_precision;
  }

  bool is_result(Edge edge) const {
    const Node& node = b_.nodes[edge.node];
    if (alignment_.twin_in_a[edge.node] == kNoNode) return false;
    if (node.role == FlowRole::gradient) return node.consumers.empty();
    return node.role > FlowRole::gradient;
  }

  // The inputs that read a node's result. A loss counts as being read by the gradients that follow it in its step.
  std::vector<Edge> readers_of(int index) const {
    std::vector<Edge> readers = b_.nodes[index].consumers;
    if (b_.nodes[index].role != FlowRole::loss) return readers;
    for (int next = index + 1; next < std::ssize(b_.nodes) && b_.nodes[next].step() == b_.nodes[index].step(); ++next) {
      if (b_.nodes[next].role == FlowRole::gradient && b_.nodes[next].live) readers.push_back({next, 0});
    }
    return readers;
  }

  bool only_autograd_reads(int node) const {
    return std::ranges::all_of(b_.nodes[node].consumers,
                               [&](Edge reader) { return b_.nodes[reader.node].by_autograd(); });
  }

  bool reaches_result(Edge start, double size, std::vector<Edge>& cancelled_at, std::vector<Edge>& passed) const {
    // Do not follow a forward difference into the backward pass, which reads a region's intermediate values and also
    // differs because of later causes.
    const bool skips_autograd = !b_.nodes[start.node].by_autograd();
    std::unordered_set<int> seen;
    for (std::vector<Edge> stack{start}; !stack.empty();) {
      const Edge edge = stack.back();
      stack.pop_back();
      if (skips_autograd && b_.nodes[edge.node].by_autograd()) continue;
      if (is_compared(edge) && edge != start) {
        const Distance apart = distance(edge);
        if (apart.level == Level::equal || (apart.level == Level::close && apart.relative <= kCancelledShare * size)) {
          cancelled_at.push_back(edge);
          passed.push_back(edge);
          continue;
        }
        if (b_.input(edge).spliced) return true;
      }
      if (is_result(edge)) return true;
      passed.push_back(edge);
      if (!seen.insert(edge.node).second) continue;
      if (skips_autograd && only_autograd_reads(edge.node) && !with_loss_.contains(b_.nodes[edge.node].step()))
        return true;
      std::ranges::copy(readers_of(edge.node), std::back_inserter(stack));
    }
    return false;
  }

  void judge_layout(Edge edge, const Distance& apart) {
    const std::int64_t step = b_.nodes[edge.node].step();
    if (changed_steps_.contains(step)) return want(edge);
    if (entering(region_behind(alignment_, edge)).dirty) {
      if (reported_layouts_.insert({step, Kind::draws}).second && real_.empty())
        out_.undecided.push_back(describe_layout(alignment_, ranks_, edge, true));
      return;
    }
    std::vector<Edge> cancelled_at;
    std::vector<Edge> passed;
    if (apart.level == Level::far &&
        (b_.input(edge).spliced || reaches_result(edge, apart.relative, cancelled_at, passed))) {
      real_.push_back(describe_layout(alignment_, ranks_, edge, false));
      real_.back().size = apart.relative;
      out_.causes.push_back(real_.back());
      return accept_and_splice(edge);
    }
    within_cancelled_.insert(passed.begin(), passed.end());
    if (apart.level != Level::far) cancelled_at = {edge};
    for (const Edge end : cancelled_at) want(end);
    if (!cancelled_at.empty() && reported_layouts_.insert({step, Kind::rounding}).second) {
      out_.causes.push_back(as_rounding(describe_layout(alignment_, ranks_, edge, true), cancelled_at.front()));
    }
  }

  // Reports a gradient that only one side failed to clear. No forward op shows that, so it counts whatever else has
  // changed.
  bool reports_kept_gradient(Edge edge, const Distance& apart) {
    if (b_.nodes[edge.node].role != FlowRole::gradient || apart.level != Level::far) return false;
    std::optional<Cause> cause = describe_kept_gradient(alignment_, edge);
    if (!cause) return false;
    cause->size = apart.relative;
    out_.causes.push_back(std::move(*cause));
    accept_and_splice(edge);
    return true;
  }

  // Notes where the gradient first flows on one side only, as after a detach, in a forward pass that feeds a loss.
  void note_stopped_gradient(Edge edge) {
    const Both<Edge> edges = alignment_.edges(edge);
    const Node& consumer = b_.nodes[edge.node];
    if (b_.input(edge).differentiable == a_.input(edges[kA]).differentiable || consumer.by_autograd() ||
        consumer.role > FlowRole::loss || !alignment_.reads_twins(edges)) {
      return;
    }
    const int producer = b_.producer(edge);
    for (std::size_t input = 0; input < shared_inputs(producer); ++input) {
      if (b_.input({producer, input}).differentiable !=
          a_.input(alignment_.edges({producer, input})[kA]).differentiable)
        return;
    }
    if (feeds_loss(edge.node)) stopped_.push_back(edge);
  }

  bool feeds_loss(int start) const {
    std::unordered_set<int> seen;
    for (std::vector<int> stack{start}; !stack.empty();) {
      const Node& node = b_.nodes[stack.back()];
      stack.pop_back();
      if (node.role == FlowRole::loss) return true;
      for (const Edge& reader : node.consumers) {
        const Node& next = b_.nodes[reader.node];
        if (!next.by_autograd() && next.role <= FlowRole::loss && seen.insert(reader.node).second)
          stack.push_back(reader.node);
      }
    }
    return false;
  }

  bool gradients_differ(int loss) const {
    const std::vector<Edge> gradients = readers_of(loss);
    const auto is_gradient = [&](const Node& node) {
      return node.role == FlowRole::gradient && node.step() == b_.nodes[loss].step();
    };
    return std::ranges::count_if(a_.nodes, is_gradient) != std::ranges::count_if(b_.nodes, is_gradient) ||
           std::ranges::any_of(gradients,
                               [&](Edge edge) { return is_compared(edge) && distance(edge).level == Level::far; });
  }

  void note_unexplained(Edge edge, const Distance& apart) {
    const Node& node = b_.nodes[edge.node];
    if (apart.level != Level::far || !is_result(edge) || !real_.empty() || !changed_steps_.empty() ||
        noted_unexplained_)
      return;
    noted_unexplained_ = true;
    Cause cause = cause_at(node);
    cause.locations[kA] = a_.nodes[alignment_.twin_in_a[edge.node]].place->location;
    cause.size = apart.relative;
    cause.message = fmt::format("{} differs beyond rounding, and the op at which that starts was not found",
                                node.label.empty()                 ? "a result"
                                : node.role == FlowRole::parameter ? node.label
                                                                   : "the gradient of " + node.label);
    out_.unexplained.push_back(std::move(cause));
  }

  void find_unpaired_updates() {
    for (const std::size_t side : {kB, kA}) {
      const Stretch& graph = *alignment_.graphs[side];
      for (int index = 0; index < std::ssize(graph.nodes) && real_.empty() && changed_steps_.empty(); ++index) {
        const Node& node = graph.nodes[index];
        const auto in_step = [&](const Node& other) {
          return other.role == FlowRole::update && other.step() == node.step();
        };
        if (node.role != FlowRole::update || alignment_.is_paired(side, index)) continue;
        const auto& others = alignment_.graphs[1 - side]->nodes;
        const auto other = std::ranges::find_if(others, in_step);
        if (other == others.end()) continue;
        const Both<const Node*> nodes =
            side == kB ? Both<const Node*>{&*other, &node} : Both<const Node*>{&node, &*other};
        Cause cause = cause_at(*nodes[kB]);
        for (const std::size_t each : {kA, kB})
          cause.locations[each] = alignment_.graphs[each]->location(nodes[each]->arguments.at(0).site);
        cause.op = "update";
        cause.message = fmt::format("only {} updates {}", side == kB ? "B" : "A",
                                    node.label.empty() ? "one of the parameters" : node.label);
        real_.push_back(cause);
        out_.causes.push_back(std::move(cause));
      }
    }
  }

  const Alignment& alignment_;
  const Ranks& ranks_;
  const Stretch& a_;
  const Stretch& b_;
  Judgement& out_;
  std::vector<State> states_;
  std::map<std::uint64_t, State> updates_;  // by parameter
  std::set<std::int64_t> with_loss_;        // steps
  std::vector<Cause> real_;                 // one for each place
  std::set<std::int64_t> changed_steps_;    // the steps that have a difference beyond rounding
  std::set<std::int64_t> forward_waits_;    // the steps whose forward pass is not fully judged yet
  std::set<Edge> within_cancelled_;
  std::set<std::pair<std::int64_t, Kind>> reported_layouts_;
  std::vector<Edge> stopped_;
  std::set<std::pair<std::uint64_t, std::size_t>> sampled_;
  std::vector<Splice> samples_;  // the first execution of each place
  bool awaits_splice_ = false;
  bool host_differs_ = false;
  bool noted_unexplained_ = false;
};

}  // namespace

void judge_flow(const Alignment& alignment, const Ranks& ranks, Judgement& judgement) {
  Judge(alignment, ranks, judgement).run();
}

}  // namespace samebits::changes
