// Decides by experiment whether a repeat matters.
//
// A repeat is a fault when both copies feed the same result. One replay perturbs the later copies and another the
// earlier ones. If the first result that the later copies change is also changed by the earlier ones, training carried
// both. Validation noise, the points of a sweep and a discarded draw fail that test, whatever the code looks like.
//
// Between ranks the question is another: do both use the same part of the draw? So only its first row is perturbed.
// Where PyTorch's recorded ops lead from both copies to the loss of one model, no replay is needed.
#pragma once

#include <map>
#include <span>

#include "audit/draws/overlap.h"
#include "audit/read/experiments.h"

namespace samebits::audit {

class InfluenceTests {
 public:
  InfluenceTests(Experiments& experiments, Catalog& catalog) : experiments_(experiments), catalog_(catalog) {}

  // Gives each overlap of this run its judgement. Two places that were judged in an earlier run keep theirs.
  void judge(std::size_t run, std::span<Overlap> overlaps);

 private:
  Experiments& experiments_;
  Catalog& catalog_;
  std::map<std::uint64_t, Judgement> known_;
};

}  // namespace samebits::audit
