// Pairs the events of two traces of one process, step by step.
//
// The traces are read side by side. An event whose twin has not come yet waits, so order may differ within a step.
// A pair is made only once both sides have produced it, and so always after the pairs that it was computed from.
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
