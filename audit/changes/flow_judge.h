// Judges each place at which two aligned graphs differ, and says which values to splice in order to judge the rest.
//
// B's live nodes are visited in order, and each input of a paired node is compared with its twin's (flow_distance.h).
// If they differ, the region that produced the input is the suspect (flow_regions.h). But a difference may just be
// inherited, so each node tracks whether its precise inputs may already differ ("dirty"), and whether their bits may.
// - If a dirty value enters the region, it stays undecided until a splice removes the earlier difference.
// - If the two results are within rounding of each other, the region is a cause of kind `rounding`.
// - If they are far apart and that reaches a result, it is a real cause. If later ops cancel the difference it is
//   rounding, and if it reaches no result it is without effect.
//
// A judged input is added to `wanted`. In the next round B gets A's value there, which makes the nodes after it clean.
// The trace still holds B's own value at a spliced input, so each round finds the earlier causes again. Ops of the
// backward pass are not blamed in a step whose forward pass has a change or is still undecided.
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
  std::vector<Cause> without_effect;  // the code differs, but that changes no result in these steps
  std::vector<Cause> undecided;       // downstream of a difference that is not spliced yet
  std::vector<Cause> unexplained;     // results that differ, although no cause leads to them
  std::vector<Splice> wanted;
  std::vector<Splice> useful;   // splices that a later round may want
  bool kernels_differ = false;  // the same op rounds differently, so more such ops may hide behind the first
};

// This stretch on every rank of both runs. It is needed for steps whose batch the versions split differently.
using Ranks = Both<std::vector<const Stretch*>>;

void judge_flow(const Alignment& alignment, const Ranks& ranks, Judgement& judgement);

}  // namespace samebits::changes
