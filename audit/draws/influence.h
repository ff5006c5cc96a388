// Decides by experiment whether an overlap of draws matters.
//
// A repeat is a fault when both copies (the draws that read the same part of a stream) feed the same result. To test
// that, the runner replays the run twice: one replay perturbs the later copies, giving them other values, and the other
// perturbs the earlier ones. If the first result that the later copies change is also changed by the earlier ones,
// training used both. Validation noise, the trials of a sweep and a discarded draw fail that test, whatever the code
// looks like.
//
// Ranks may make the same draw and each use a different part of it. So between ranks only the draw's first row is
// perturbed, and it is a fault if that changes a result on both.
//
// No replay is needed where PyTorch's recorded ops lead from both copies to the loss of one model. Overlaps from the
// same two seedings share one pair of replays, and one joint pair may clear several such groups at once. Replays are
// requested through Experiments and answered in a later pass of the rules. An overlap whose replay is pending, has
// failed or is impossible is `undecided`, which is reported as a warning.
#pragma once

#include <map>
#include <span>

#include "audit/draws/overlap.h"
#include "audit/read/experiments.h"

namespace samebits::audit {

class InfluenceTests {
 public:
  InfluenceTests(Experiments& experiments, Catalog& catalog) : experiments_(experiments), catalog_(catalog) {}

  // Gives each overlap of this run its judgement. A pair of places that was judged in an earlier run keeps that one.
  void judge(std::size_t run, std::span<Overlap> overlaps);

 private:
  Experiments& experiments_;
  Catalog& catalog_;
  std::map<std::uint64_t, Judgement> known_;
};

}  // namespace samebits::audit
