#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "audit/findings/rule.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kStateCorruption = {
    .id = "state-corruption",
    .summary = "A variable holds another shape or type than it was declared with",
    .severity = "error",
    .explanation =
        "Writing a value of the wrong shape or type to a variable seldom fails at once. Broadcasting and type "
        "promotion carry it along, and the run crashes steps later in an unrelated op, or never.\n\n"
        "The finding is at the first write that contradicts the variable's declaration. Its related lines show where "
        "the bad value spreads to other variables, and any later crash. Declaring a variable again sets a new "
        "expected shape and type.",
    .faulty_example = R"(local average = sb.variable("average", sb.zeros({ 4 }))
for _ in sb.steps(3) do
  local batch = sb.random.normal({ 8, 4 })
  average:assign(0.9 * average + 0.1 * batch) -- now [8, 4]
  sb.metric("average", sb.mean(average))
end
)",
    .repaired_example = R"(local average = sb.variable("average", sb.zeros({ 4 }))
for _ in sb.steps(3) do
  local batch = sb.random.normal({ 8, 4 })
  average:assign(0.9 * average + 0.1 * sb.mean(batch, { axis = 0 }))
  sb.metric("average", sb.mean(average))
end
)",
};

// Once a bad value has spread to this many values, it is assumed to have reached everything.
constexpr std::size_t kMostFollowed = 1U << 16U;

class CorruptionCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    if (const auto* write = std::get_if<trace::Write>(&event)) {
      check(run, cursor, *write);
    } else if (const auto* op = std::get_if<trace::Op>(&event); op != nullptr && !cause_.empty()) {
      follow(*op);
    }
  }

  void end_trace(const RunInfo& run, Cursor& cursor) override {
    const std::optional<trace::End>& end = cursor.end();
    if (!cause_.empty() && end && end->outcome == trace::Outcome::script_error) {
      Finding& finding = *ledger_.find(cause_);
      relate(finding, Location::of(*end),
             fmt::format("the run fails here {}: {}", at_step(cursor.step()), end->message));
      ledger_.explain_failure(run.index);
    }
    variables_.clear();
    spoiled_.clear();
    cause_.clear();
    followed_ops_ = false;
  }

 private:
  struct Declared {
    trace::Value value;
    const Place* place = nullptr;
    bool corrupt = false;
  };

  void follow(const trace::Op& op) {
    followed_ops_ = true;
    const auto spoiled = [&](trace::Digest input) { return spoiled_.contains(input); };
    if (spoiled_.size() < kMostFollowed && std::any_of(op.inputs.begin(), op.inputs.end(), spoiled)) {
      spoiled_.insert(op.output.digest);
    }
  }

  bool is_consequence(const trace::Write& write) const {
    return !cause_.empty() &&
           (!followed_ops_ || spoiled_.size() >= kMostFollowed || spoiled_.contains(write.value.digest));
  }

  void check(const RunInfo& run, Cursor& cursor, const trace::Write& write) {
    if (write.declaration) {
      if (!write.value.dtype.empty()) variables_[write.variable] = {write.value, &cursor.place(write.site)};
      return;
    }
    const auto found = variables_.find(write.variable);
    if (found == variables_.end() || write.value.dtype.empty()) return;
    Declared& declared = found->second;
    if (write.value.shape == declared.value.shape && write.value.dtype == declared.value.dtype) return;
    if (!std::exchange(declared.corrupt, true)) {
      const Place& writer = cursor.place(write.site);
      if (is_consequence(write)) {
        relate(*ledger_.find(cause_), writer.location,
               fmt::format("it spreads to '{}' {}", write.variable, at_step(cursor.step())));
      } else {
        cause_ = cause_at(kStateCorruption.id, writer.location);
        ledger_.add(cause_, describe(write, writer, declared, cursor.step()));
        ledger_.taint(run.index, cursor.step());
      }
    }
    if (spoiled_.size() < kMostFollowed) spoiled_.insert(write.value.digest);
  }

  static Finding describe(const trace::Write& write, const Place& writer, const Declared& declared, std::int64_t step) {
    const bool reshaped = write.value.shape != declared.value.shape;
    const bool empty = std::find(write.value.shape.begin(), write.value.shape.end(), 0) != write.value.shape.end();
    Finding finding{.rule = std::string(kStateCorruption.id), .location = writer.location, .step = reported_step(step)};
    finding.message = fmt::format("'{}' was declared as {}, and this write makes it {} {}", write.variable,
                                  type_text(declared.value), type_text(write.value), at_step(step));
    finding.why = "The write goes through unchecked, so any failure comes later, in some op that reads the variable.";
    if (!reshaped) {
      finding.fix = fmt::format("Cast the value to {} before writing it, or declare the variable as {}.",
                                declared.value.dtype, write.value.dtype);
    } else if (empty) {
      finding.fix = "Find the empty slice, selection or uninitialised tensor in this value, and skip the write then.";
    } else {
      finding.fix = fmt::format("Write a value of shape {}: look for a missing reduction or an unintended broadcast.",
                                shape_text(declared.value.shape));
    }
    relate(finding, declared.place->location, fmt::format("'{}' is declared here", write.variable));
    finding.evidence = {
        {"variable", write.variable}, {"declared", type_text(declared.value)}, {"written", type_text(write.value)}};
    return finding;
  }

  std::unordered_map<std::string, Declared> variables_;
  std::unordered_set<trace::Digest> spoiled_;  // the bad values, and what was computed from them
  std::string cause_;                          // the cause of the latest finding in this trace
  bool followed_ops_ = false;
};

}  // namespace

Rule state_corruption() { return {kStateCorruption, make_check<CorruptionCheck>}; }

}  // namespace samebits::audit
