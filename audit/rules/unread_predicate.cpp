#include <fmt/format.h>

#include "audit/findings/rule.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kUnreadPredicate = {
    .id = "unread-predicate",
    .summary = "A scenario computes a single bool and never reads it, as when a tensor is the condition of an `if`",
    .severity = "warning",
    .explanation =
        "Lua treats every tensor as true, so `if sb.less(a, b) then` always takes its first branch. The same holds "
        "for `while`, `not`, `and`, `or` and `assert`.\n\n"
        "Lua has no hook for that test. So the rule looks for a place in the script whose single-bool results are "
        "never read by an op, a metric, a variable or `:item()`. It needs the script to run to its end. It misses a "
        "bool that is also used elsewhere, and a mask of several elements.",
    .faulty_example = R"(local loss = sb.variable("loss", sb.tensor(1))
for _ in sb.steps(3) do
  if sb.less(loss, 0.3) then break end
  loss:assign(loss / 2)
end
)",
    .repaired_example = R"(local loss = sb.variable("loss", sb.tensor(1))
for _ in sb.steps(3) do
  if sb.less(loss, 0.3):item() then break end
  loss:assign(loss / 2)
end
)",
};

class UnreadPredicateCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& /*run*/, Cursor& cursor, const trace::Event& event) override {
    const auto* unread = std::get_if<trace::UnreadPredicate>(&event);
    if (unread == nullptr) return;
    const Place& place = cursor.place(unread->site);
    ledger_.add(cause_at(kUnreadPredicate.id, place.location),
                {.rule = std::string(kUnreadPredicate.id),
                 .severity = Severity::warning,
                 .message = fmt::format("{} gives a bool tensor that nothing reads", place.op),
                 .why = "As the condition of Lua's if, while, not, and, or or assert, a tensor is always true, "
                        "whatever it holds.",
                 .fix = "Test its value with :item(), or use sb.cond inside a graph. If it is not needed, delete it.",
                 .location = place.location,
                 .step = reported_step(unread->first_step)});
  }
};

}  // namespace

Rule unread_predicate() { return {kUnreadPredicate, make_check<UnreadPredicateCheck>}; }

}  // namespace samebits::audit
