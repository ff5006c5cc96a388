#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "audit/compare/difference.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kUninitializedRead = {
    .id = "uninitialized-read",
    .summary = "A value is read before it was written, or would be on a branch not taken",
    .severity = "error",
    .explanation =
        "A variable that is created inside one branch of a conditional gets its first value only when that branch "
        "runs. If another branch reads it and happens to run first, the run fails, as when a loss scaler's first "
        "step overflows. The rule checks every path through the traced graph, so it fires even if this run never "
        "took the bad one.\n\n"
        "In a Python program, memory from `torch.empty` or `numpy.empty` usually holds harmless values, which hides "
        "an early read. The audit runs the program again with new memory filled with a pattern. If the results "
        "change, the program read that memory before writing it.",
    .faulty_example = R"(local count
local update = sb.graph(function(finite)
  return sb.cond(finite, function()
    count = count or sb.variable("count", sb.zeros({}))
    return count + 1
  end, function()
    return count + 0
  end)
end)
for _ in sb.steps(3) do
  sb.metric("count", update(sb.isfinite(sb.ones({}))))
end
)",
    .repaired_example = R"(local count = sb.variable("count", sb.zeros({}))
local update = sb.graph(function(finite)
  return sb.cond(finite, function()
    return count + 1
  end, function()
    return count + 0
  end)
end)
for _ in sb.steps(3) do
  sb.metric("count", update(sb.isfinite(sb.ones({}))))
end
)",
};

using Path = std::map<std::uint64_t, bool>;  // the value of each predicate so far
using Arms = std::vector<trace::Arm>;

// Each undecided predicate doubles the paths.
constexpr int kMostPaths = 1 << 16;

// Whether one of the writes happens on every path that goes on from `path`. Empty when there are too many to tell.
std::optional<bool> covered(Path& path, const std::vector<Arms>& writes, int& budget) {
  if (--budget < 0) return std::nullopt;
  std::optional<std::uint64_t> undecided;
  for (const Arms& arms : writes) {
    const auto contradicts = [&](const trace::Arm& arm) {
      return path.contains(arm.predicate) && path.at(arm.predicate) != arm.when;
    };
    if (std::any_of(arms.begin(), arms.end(), contradicts)) continue;
    const auto open =
        std::find_if(arms.begin(), arms.end(), [&](const trace::Arm& arm) { return !path.contains(arm.predicate); });
    if (open == arms.end()) return true;
    if (!undecided) undecided = open->predicate;
  }
  if (!undecided) return false;
  std::optional<bool> result = true;
  for (const bool when : {false, true}) {
    path[*undecided] = when;
    if (result.value_or(false)) result = covered(path, writes, budget);
  }
  path.erase(*undecided);
  return result;
}

class AssignmentCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    const auto* access = std::get_if<trace::Access>(&event);
    if (access == nullptr) return;
    if (access->write) {
      writes_[{access->graph, access->variable}].push_back(access->arms);
      initialisers_.try_emplace(access->variable,
                                Initialiser{&cursor.place(access->site),
                                            access->arms.empty() ? nullptr : &cursor.place(access->arms.back().site),
                                            !access->arms.empty() && access->arms.back().when});
    } else if (access->graph == 0) {
      report(cursor, *access);
      read_happened_ = true;
      ledger_.taint(run.index, cursor.step());
    } else if (!surely_written(*access)) {
      report(cursor, *access);
    }
  }

  void end_trace(const RunInfo& run, Cursor& cursor) override {
    if (read_happened_ && cursor.end() && cursor.end()->outcome == trace::Outcome::script_error) {
      ledger_.explain_failure(run.index);
    }
    writes_.clear();
    initialisers_.clear();
    read_happened_ = false;
  }

 private:
  struct Initialiser {
    const Place* place = nullptr;
    const Place* conditional = nullptr;
    bool when = false;
  };

  bool surely_written(const trace::Access& read) {
    Path path;
    for (const trace::Arm& arm : read.arms) {
      if (path.try_emplace(arm.predicate, arm.when).first->second != arm.when) return true;  // no path leads here
    }
    int budget = kMostPaths;
    const std::optional<bool> result = covered(path, writes_[{read.graph, read.variable}], budget);
    if (!result) ledger_.not_checked(fmt::format("reads of '{}'", read.variable), "too many branches lead to them");
    return result.value_or(true);
  }

  void report(Cursor& cursor, const trace::Access& read) {
    const bool happened = read.graph == 0;
    const Initialiser first = initialisers_.contains(read.variable) ? initialisers_.at(read.variable) : Initialiser();
    Finding finding{.rule = std::string(kUninitializedRead.id),
                    .location = cursor.place(read.site).location,
                    .step = reported_step(cursor.step())};
    // Everything that one arm creates has one cause.
    const std::string cause =
        causes_
            .try_emplace(read.variable, cause_at(kUninitializedRead.id,
                                                 first.conditional ? first.conditional->location : finding.location))
            .first->second;
    const std::string failure = fmt::format("this run reads it {}, and stops", at_step(cursor.step()));
    if (Finding* known = ledger_.find(cause)) {
      if (happened && std::ranges::count(known->evidence_lines, failure) == 0) known->evidence_lines.push_back(failure);
      relate(*known, finding.location, fmt::format("'{}' is read here too", read.variable));
      return;
    }
    if (first.conditional != nullptr) {
      finding.message = fmt::format("'{}' is read on a path on which it has no value yet", read.variable);
      finding.why = fmt::format(
          "It is created inside the {} arm of the conditional at {}, so its initialiser runs only when that arm does. "
          "The graph fails if its first call goes the other way, whether or not this run's did.",
          first.when, line_of(first.conditional->location, finding.location));
      finding.fix =
          fmt::format("Create '{}' before the conditional, for instance by {} ahead of the first step.", read.variable,
                      cursor.process().python ? "reading `optimizer.iterations` or calling `optimizer.build(variables)`"
                                              : "building the optimizer's state");
    } else {
      finding.message = fmt::format("'{}' is read before it has a value", read.variable);
      finding.why = "Its initialiser lives in a graph or a branch that has not run yet.";
      finding.fix = fmt::format("Give '{}' its first value in the set-up, outside any graph or branch.", read.variable);
    }
    if (first.place != nullptr) relate(finding, first.place->location, "it gets its first value here");
    if (first.conditional != nullptr)
      relate(finding, first.conditional->location, "only in one arm of this conditional");
    if (cursor.process().python && first.conditional != nullptr) {  // the user's line is often just `fit`
      relate(finding, first.conditional->innermost, "the library's conditional");
      relate(finding, first.place->innermost, "the library makes the variable here, in one arm");
      relate(finding, cursor.place(read.site).innermost, "and reads it here");
    }
    if (happened) finding.evidence_lines.push_back(failure);
    finding.evidence = {{"variable", read.variable}};
    ledger_.add(cause, std::move(finding));
  }

  std::map<std::pair<std::uint64_t, std::string>, std::vector<Arms>> writes_;
  std::map<std::string, Initialiser> initialisers_;
  std::map<std::string, std::string> causes_;
  bool read_happened_ = false;
};

// The recorder sees PyTorch's allocations as ops. NumPy's show only in what is computed from them.
const char* zeros_for(const Comparison& comparison, bool allocation) {
  if (!comparison.python()) return "zeros";
  if (!comparison.runs[kReference]->settings.contains("torch")) return "`np.zeros`";
  return allocation ? "`torch.zeros`" : "`torch.zeros` or `np.zeros`";
}

bool judge_read(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  const bool allocation = difference.kind == Difference::Kind::op && difference.op_kind == trace::OpKind::allocation;
  if (!allocation && comparison.factor != Factor::memory_fill) return false;
  // When workers race for a model, any op may differ in any run. Then only a differing allocation is evidence of an
  // uninitialised read.
  const bool reruns_differ = ledger.tainted(comparison.runs[kReference]->index, trace::kSetupStep);
  if (!allocation && reruns_differ && ledger.suspects(Suspect::shared_state)) return false;
  Finding finding = start_finding(kUninitializedRead.id, comparison, difference);
  finding.message =
      allocation ? fmt::format("the memory from {} reaches the results without being written", difference.subject)
                 : finding.message + ", so something at or before this line reads unwritten memory";
  finding.why = "Fresh memory holds whatever the allocator left there, and the results change when that does.";
  finding.fix = fmt::format("Allocate it with {} in place of empty, or write every element first.",
                            zeros_for(comparison, allocation));
  if (difference.first_reader != nullptr) {
    relate(finding, difference.first_reader->location, fmt::format("{} reads it", op_name(*difference.first_reader)));
  }
  // Partial writes and NumPy hide which allocation was read. List the candidates, nearest first.
  for (const Difference* earlier = &difference; !allocation && earlier != comparison.differences.data();) {
    --earlier;
    if (earlier->op_kind == trace::OpKind::allocation && earlier->place->direct) {
      relate(finding, earlier->place->location, "this allocates memory without writing it");
    }
  }
  const Difference* variable = std::find_if(comparison.differences.data(), &difference, [](const Difference& other) {
    return other.op_kind == trace::OpKind::statement;
  });
  if (!allocation && variable != &difference) {
    relate(finding, variable->place->location, variable->subject + " is the first that differs");
  }
  ledger.add(cause_at(kUninitializedRead.id, difference.place->location), std::move(finding));
  return true;
}

}  // namespace

Rule uninitialized_read() { return {kUninitializedRead, make_check<AssignmentCheck>, judge_read}; }

}  // namespace samebits::audit
