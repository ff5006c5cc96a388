// What `diff` concludes. Every format renders this record and nothing else.
#pragma once

#include <algorithm>

#include "audit/changes/overview.h"

namespace samebits::changes {

enum class Verdict : std::uint8_t { same, different, incomplete };

struct Explanation {
  Verdict verdict = Verdict::same;
  Both<std::string> names;
  Both<std::filesystem::path> folders;  // in which each side's sources are; empty for the working folder
  std::vector<Cause> causes;
  std::vector<std::string> differing_settings;  // "mode: graph, eager"
  std::vector<std::string> notes;               // on how the runs were made and compared
  std::vector<audit::NotChecked> not_checked;
  std::vector<audit::Finding> findings;  // for two traces of one version: what the rules make of them
  Course course;
  bool cut_short = false;
  bool searched_all = false;  // the search was complete, so there are no other causes

  bool only_rounding() const {
    return searched_all && !causes.empty() &&
           std::ranges::all_of(causes, [](const Cause& cause) { return cause.kind == Kind::rounding; });
  }
};

}  // namespace samebits::changes
