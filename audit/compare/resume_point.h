// The state of a resumed run, and that of the unbroken run at the same point.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/compare/alignment.h"

namespace samebits::audit {

// A piece of a program's state that differs after the restore.
struct LostState {
  trace::StatePart saved;
  trace::StatePart restored;
};

// Both runs had a generator in the same state, and then only one of them made this draw.
struct StrayDraw {
  const Place* place = nullptr;
  const Generator* generator = nullptr;
  std::size_t side = kVaried;
};

struct ResumePoint {
  Both<std::int64_t> first_step = {0, 0};
  const Place* saved_at = nullptr;
  const Place* restored_at = nullptr;
  std::vector<std::string> left_out;  // differs, and was not stored
  std::vector<std::string> altered;   // differs although it was stored
  // Only for a Python program.
  std::vector<LostState> lost;
  std::optional<StrayDraw> stray_draw;
  const Place* optimizer_made_at = nullptr;
  std::string holder;
  trace::Uptake uptake = trace::Uptake::unknown;
  trace::Saver saver = trace::Saver::pytorch;
};

}  // namespace samebits::audit
