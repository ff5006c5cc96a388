#include <algorithm>
#include <array>

#include "audit/rules/rule.h"

namespace samebits::audit {

// A rule comes before those whose findings can be its consequences. The last judge takes whatever is left.
std::span<const Rule> rules() {
  static const std::array table = {
      placement_conflict(), uninitialized_read(),         state_corruption(), unseeded_rng(),       repeated_sample(),
      seed_reuse(),         resume_divergence(),          unstable_branch(),  implicit_broadcast(), device_divergence(),
      mode_divergence(),    nondeterministic_reduction(), unstable_input(),
  };
  return table;
}

std::vector<RuleManual> rule_manuals() {
  std::vector<RuleManual> manuals;
  for (const Rule& rule : rules()) manuals.push_back(rule.manual);
  std::sort(manuals.begin(), manuals.end(), [](const RuleManual& a, const RuleManual& b) { return a.id < b.id; });
  return manuals;
}

}  // namespace samebits::audit
