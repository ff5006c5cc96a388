#include <algorithm>
#include <array>

#include "audit/findings/rule.h"
#include "audit/rule_names.h"

namespace samebits::audit {

#define SAMEBITS_DECLARE_RULE(name) Rule name();
SAMEBITS_RULES(SAMEBITS_DECLARE_RULE)

std::span<const Rule> rules() {
#define SAMEBITS_MAKE_RULE(name) name(),
  static const std::array table = {SAMEBITS_RULES(SAMEBITS_MAKE_RULE)};
  return table;
}

std::vector<RuleManual> rule_manuals() {
  std::vector<RuleManual> manuals;
  for (const Rule& rule : rules()) manuals.push_back(rule.manual);
  std::sort(manuals.begin(), manuals.end(), [](const RuleManual& a, const RuleManual& b) { return a.id < b.id; });
  return manuals;
}

}  // namespace samebits::audit
