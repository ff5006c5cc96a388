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
        "Lua takes every value but nil and false for true, so `if sb.less(a, b) then` always takes its first branch. "
        "The same holds for `while`, `not`, `and`, `or` and `assert`.\n\n"
        "Lua does not tell a tensor that it is being tested. So the rule fires when a script has run to its end, and "
        "no op, metric, variable or :item() took any of the single bools that one place computed. It misses a bool "
        "that is both tested by Lua and used elsewhere, and a mask of several elements.",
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
