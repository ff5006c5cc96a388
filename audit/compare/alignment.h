// Pairs the events of two traces of one process, step by step.
//
// Two runs that should agree may still order their events differently within a step, or fuse and remove ops. So each
// event gets a key, and its twin is the event with the same key in the same step of the other trace. Ops, draws and
// branches are keyed by their identity. Writes, metrics and batches are keyed by their name or loader, and by how often
// that has occurred in the step.
//
// The traces are streamed side by side. An event whose twin has not come yet is set aside until it does. A pair is
// reported only once both sides have produced it, and so always after the pairs that it was computed from. At the end
// of a step, a step, write or metric without a twin is reported as unpaired, unless the other trace broke off. Other
// events without a twin are dropped.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "audit/read/cursor.h"

namespace samebits::audit {

constexpr std::size_t kReference = 0;
constexpr std::size_t kVaried = 1;

template <class T>
using Both = std::array<T, 2>;

class AlignmentListener {
 public:
  virtual ~AlignmentListener() = default;
  virtual void read_op(std::size_t side, const trace::Op& op) = 0;
  // Steps, draws, ops, batches, writes, branches and metrics. `step` counts as in the reference.
  virtual void paired(std::int64_t step, const trace::Event& reference, const trace::Event& varied) = 0;
  // A step, a write or a metric that only `side` has, although the other side got that far.
  virtual void unpaired(std::int64_t step, std::size_t side, const trace::Event& event) = 0;
};

// With `resumed_at`, each side starts at its given step, and declarations are left out.
void align(const Both<Cursor*>& cursors, const std::optional<Both<std::int64_t>>& resumed_at,
           AlignmentListener& listener);

}  // namespace samebits::audit
