// Finds why the draws of two versions diverge: a draw that one of them adds, leaves out or resizes, or another seed.
//
// One extra draw moves a generator on, so that all its later draws give other values. To find that draw, each step's
// draws are paired by their distribution and shape. A pair whose draws read different parts of the stream is shifted.
// The cause is whatever happened to that generator since its last pair that agreed.
#pragma once

#include <map>
#include <set>
#include <unordered_set>

#include "audit/changes/steps.h"

namespace samebits::changes {

using Digests = std::unordered_set<trace::Digest>;

class StreamShifts {
 public:
  // `unused` holds the digests of draws that are known to feed nothing. It helps to tell an added draw from similar
  // ones.
  StreamShifts(const Both<Digests>& unused, audit::Cursor& cursor_of_b) : unused_(unused), cursor_of_b_(cursor_of_b) {}

  void see(const Both<const StepEvents*>& step);
  std::vector<Cause> causes() const;
  // The first shifted draw whose values reach the program outside tensors, where they can change its data.
  std::optional<Moment> first_host_shift() const { return first_host_shift_; }

 private:
  using Draw = Seen<trace::Draw>;
  using Pair = Both<const Draw*>;
  // What happened to a generator since its latest pair that agreed.
  struct Edits {
    std::vector<Draw> unpaired;
    std::optional<Both<Draw>> other_values;
  };
  struct Shift {
    Cause cause;
    std::vector<const audit::Place*> added;
    bool first_of_its_generator = true;
    bool confirmed = false;  // it affects more than the draw of a seed, which may go unused
  };

  std::vector<Pair> pair_up(const Both<std::vector<const Draw*>>& draws) const;
  void see_unpaired(std::size_t side, const Draw& draw, const Both<const StepEvents*>& step);
  void see_pair(const Pair& pair);
  std::optional<Shift> explain(const Pair& pair, const Both<Edits>& edits, bool shifted_before) const;
  Location new_line_of(const audit::Place* place) const;

  const Both<Digests>& unused_;
  audit::Cursor& cursor_of_b_;
  Both<std::map<std::uint64_t, Edits>> edits_;   // by generator
  std::set<std::uint64_t> shifted_;              // B's generators
  std::set<const audit::Place*> paired_places_;  // in B
  std::vector<Shift> shifts_;
  std::optional<Cause> reshuffled_;  // only one version's loader shuffles
  std::optional<Moment> first_host_shift_;
};

}  // namespace samebits::changes
