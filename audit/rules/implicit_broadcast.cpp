#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "audit/findings/rule.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using trace::BroadcastOperand;

constexpr RuleManual kImplicitBroadcast = {
    .id = "implicit-broadcast",
    .summary = "Broadcasting misaligns or loses the batch axis on the way to a loss",
    .severity = "warning; error if the framework rejects the shapes",
    .explanation =
        "Broadcasting aligns shapes from the right, so it can mix up the samples of a batch without any error "
        "message.\n\n"
        "- `[N]` targets against `[N, 1]` predictions give an N by N matrix that pairs every sample with every "
        "other. The model learns the mean.\n"
        "- `[N]` sample weights against an `[N, T]` loss weight the time steps instead, when N equals T.\n"
        "- Sample weights applied to a loss that is already averaged over the batch only scale it.\n\n"
        "The rule ignores a bias or constant whose length happens to equal the batch size, and batch statistics that "
        "are applied back to the batch. It also ignores deliberate pairwise terms, such as a distance matrix: those "
        "whose operands have equal rank, come from one tensor, or are combined with a product of two batches.",
    .faulty_example = R"(local w = sb.variable("w", sb.zeros({ 4, 1 }))
for _ in sb.steps(3) do
  local x = sb.random.normal({ 16, 4 })
  local y = sb.sum(x, { axis = 1 })
  local _, loss = sb.grad({ w }, function()
    return sb.mean(sb.square(sb.matmul(x, w) - y))
  end)
  sb.metric("loss", loss)
end
)",
    .repaired_example = R"(local w = sb.variable("w", sb.zeros({ 4, 1 }))
for _ in sb.steps(3) do
  local x = sb.random.normal({ 16, 4 })
  local y = sb.sum(x, { axis = 1, keepdims = true })
  local _, loss = sb.grad({ w }, function()
    return sb.mean(sb.square(sb.matmul(x, w) - y))
  end)
  sb.metric("loss", loss)
end
)",
};

std::int64_t rank(const BroadcastOperand& operand) { return static_cast<std::int64_t>(operand.shape.size()); }

bool has_batch(const BroadcastOperand& operand) {
  if (operand.batch_axis < 0 || operand.batch_axis >= rank(operand)) return false;
  return operand.shape[operand.batch_axis] > 1 || operand.shape[operand.batch_axis] < 0;
}

// Whether broadcasting puts the batch axis of `low` on another axis than that of `high`, which has the higher rank.
bool crosses(const BroadcastOperand& high, const BroadcastOperand& low) {
  if (rank(low) == 0 || rank(low) >= rank(high) || !has_batch(high)) return false;
  if ((high.axis_inserted || low.axis_inserted) && high.trainable && low.trainable) return false;
  if (high.axis_inserted && low.axis_inserted) return false;
  const std::int64_t axis = has_batch(low) ? low.batch_axis : 0;
  const std::int64_t lands_on = axis + rank(high) - rank(low);
  if (lands_on == high.batch_axis || low.shape[axis] != high.shape[high.batch_axis]) return false;
  const bool data = !low.trainable && !low.batch_reduced;
  // Against a column, even a constant of the batch's length counts as one value per example, like the targets in
  // full-batch training. But a column of data times a constant row is a deliberate table of features, such as positions
  // times frequencies.
  if (high.shape[lands_on] == 1) return (has_batch(low) || data) && (high.trainable || low.trainable || low.per_step);
  return low.trainable ? has_batch(low) : low.per_step && (has_batch(low) || data);
}

bool erases(const BroadcastOperand& reduced, const BroadcastOperand& weights) {
  return reduced.trainable && reduced.batch_reduced && !has_batch(reduced) && !weights.trainable && has_batch(weights);
}

Finding describe(const Place& place, const trace::Broadcast& broadcast, const BroadcastOperand& first,
                 const BroadcastOperand& second, bool crossing, bool python) {
  Finding finding{
      .rule = std::string(kImplicitBroadcast.id), .severity = Severity::warning, .location = place.location};
  const std::string high = shape_text(first.shape);
  const std::string low = shape_text(second.shape);
  if (crossing) {
    trace::Shape repaired = second.shape;
    repaired.resize(first.shape.size(), 1);
    finding.message = fmt::format("{} broadcasts {} against {} to {}, across the batch axis", place.op, low, high,
                                  shape_text(broadcast.result));
    finding.why = fmt::format(
        "Shapes align from the right, so the examples of the {} operand run along another axis, "
        "and each example is combined with the values of the others.",
        low);
    finding.fix = fmt::format("Reshape the {} operand to {}, so that both have the batch on one axis.", low,
                              shape_text(repaired));
    if (python && repaired.size() > second.shape.size()) {
      std::string index = "...";
      for (std::size_t axis = second.shape.size(); axis < repaired.size(); ++axis) index += ", None";
      finding.fix =
          fmt::format("Index the {} operand with `[{}]`, which makes it {} and puts both batches on one axis.", low,
                      index, shape_text(repaired));
    }
  } else {
    finding.message = fmt::format("{} applies per-example values {} to a {} that is already reduced over the batch",
                                  place.op, low, first.shape.empty() ? "scalar" : "value " + high);
    finding.why =
        "Every example meets the same reduced value, so weights only scale the loss, and an example of "
        "weight 0 still gets a gradient.";
    finding.fix = python ? "Keep one loss per example, by averaging over every axis but the first or with "
                           "`reduction=\"none\"`. Apply the weights to that, and reduce last."
                         : "Keep one loss per example, apply the weights to that, and reduce last.";
  }
  finding.evidence = {{"kind", std::string(crossing ? "crossing" : "erasing")},
                      {"operands", std::vector<std::string>{high, low}},
                      {"result", shape_text(broadcast.result)}};
  return finding;
}

class BroadcastCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    if (const auto* broadcast = std::get_if<trace::Broadcast>(&event)) {
      check(cursor, *broadcast);
      if (broadcast->refused) explain_crash(run, cursor.place(broadcast->site));
    } else if (const auto* op = std::get_if<trace::Op>(&event)) {
      // A digest covers only the bytes, so equal digests show that the operands are one tensor in two shapes.
      if (op->inputs.size() != 2 || !op->replaces.empty() || op->output.shape.size() < 2) return;
      same_operands_.try_emplace(&cursor.place(op->site), true).first->second &= op->inputs[0] == op->inputs[1];
    }
  }

  void end_audit() override {
    std::vector<const Suspect*> reported;
    for (Suspect& suspect : suspects_) {
      const auto same = same_operands_.find(suspect.place);
      if (suspect.crossing && same != same_operands_.end() && same->second) continue;
      // A wrongly broadcast matrix crosses the batch axis again in later ops. Those join the first finding.
      const auto cause = std::find_if(reported.begin(), reported.end(), [&](const Suspect* earlier) {
        return earlier->loss == suspect.loss && earlier->result == suspect.operand &&
               earlier->result != earlier->operand;
      });
      const Place& origin = cause == reported.end() ? *suspect.place : *(*cause)->place;
      ledger_.add(cause_at(kImplicitBroadcast.id, origin.location), std::move(suspect.finding),
                  "the result is broadcast again here");
      if (cause == reported.end()) reported.push_back(&suspect);
    }
  }

 private:
  struct Suspect {
    const Place* place;
    const Place* loss;
    trace::Shape operand;
    trace::Shape result;
    Finding finding;
    bool crossing;
  };

  void explain_crash(const RunInfo& run, const Place& place) {
    const auto suspect = std::ranges::find(suspects_, &place, &Suspect::place);
    if (suspect == suspects_.end()) return;
    suspect->finding.severity = Severity::error;
    suspect->finding.evidence_lines = {
        "the framework rejects these shapes, and the run stops; with one more axis it "
        "would run, and ignore the weights"};
    ledger_.explain_failure(run.index);
  }

  void check(Cursor& cursor, const trace::Broadcast& broadcast) {
    if (broadcast.same_source) return;
    const Place& place = cursor.place(broadcast.site);
    for (const BroadcastOperand& first : broadcast.operands) {
      for (const BroadcastOperand& second : broadcast.operands) {
        const bool crossing = crosses(first, second);
        if (!crossing && (broadcast.rejoins_batch || !erases(first, second))) continue;
        if (!seen_.insert(&place).second) return;
        const Place& loss = cursor.place(broadcast.loss);
        Finding finding = describe(place, broadcast, first, second, crossing, cursor.process().python);
        finding.step = reported_step(cursor.step());
        relate(finding, loss.location, "it reaches the loss that is differentiated here");
        suspects_.push_back({&place, &loss, first.shape, broadcast.result, std::move(finding), crossing});
        return;
      }
    }
  }

  std::vector<Suspect> suspects_;
  std::set<const Place*> seen_;
  std::unordered_map<const Place*, bool> same_operands_;  // whether that held at every execution
};

}  // namespace

Rule implicit_broadcast() { return {kImplicitBroadcast, make_check<BroadcastCheck>}; }

}  // namespace samebits::audit
