// Judges each place at which two aligned graphs differ, and says which values to splice in order to judge the rest.
#pragma once

#include "audit/changes/flow_alignment.h"

namespace samebits::changes {

// One input of B that can be given A's value.
struct Splice {
  Both<trace::Identity> nodes{};
  Both<std::uint64_t> inputs{};
  std::uint64_t value = 0;  // names A's value, which several inputs may read
  std::uint64_t bytes = 0;
};

struct Judgement {
  std::vector<Cause> causes;          // once for each place and step
  std::vector<Cause> without_effect;  // the code differs, but no result does by it in these steps
  std::vector<Cause> undecided;       // they lie behind a difference that is not spliced yet
  std::vector<Cause> unexplained;     // results that differ, although no cause leads to them
  std::vector<Splice> wanted;
  std::vector<Splice> useful;   // in a later round, perhaps
  bool kernels_differ = false;  // so that more such ops may hide behind the first
};

// The ranks of both runs in this stretch, for a step that they split otherwise.
using Ranks = Both<std::vector<const Stretch*>>;

void judge_flow(const Alignment& alignment, const Ranks& ranks, Judgement& judgement);

}  // namespace samebits::changes
