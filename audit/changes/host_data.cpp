#include "audit/changes/host_data.h"

#include <algorithm>
#include <unordered_set>

namespace samebits::changes {
namespace {

constexpr std::size_t kMostStatements = 1024;

bool is_array_statement(const Seen<trace::Op>& op) {
  return op.event.kind == trace::OpKind::statement && !op.event.output.shape.empty() &&
         op.event.output.shape.front() > 1 && op.event.output.dtype != "str";
}

}  // namespace

void HostData::see(const Both<const StepEvents*>& step) {
  for (const std::size_t side : {kA, kB}) {
    std::unordered_set<trace::Digest> theirs;
    for (const Seen<trace::Op>& op : step[1 - side]->ops) {
      if (is_array_statement(op)) theirs.insert(op.event.output.digest);
    }
    for (const Seen<trace::Op>& op : step[side]->ops) {
      const bool fresh = is_array_statement(op) && !theirs.contains(op.event.output.digest);
      if (fresh && unmatched_[side].size() < kMostStatements) unmatched_[side].push_back(op);
    }
  }
}

void HostData::trace_back(Cause& cause) const {
  if (!cause.host_value) return;
  for (const Seen<trace::Op>& b : unmatched_[kB]) {
    if (b.moment > cause.moment) continue;
    const auto a = std::ranges::find_if(unmatched_[kA], [&](const Seen<trace::Op>& one) {
      return one.event.output.dtype == b.event.output.dtype && one.event.output.shape == b.event.output.shape;
    });
    // A line that only B has may be mere logging, unless its value is exactly the tensor's data.
    if (a == unmatched_[kA].end() && b.event.output.digest != cause.host_value->digest) continue;
    // Lists of tensors or of settings differ for many reasons, so a list counts only if its length fits the tensor's
    // shape.
    if (b.event.output.dtype != "ndarray" &&
        std::ranges::count(cause.host_value->shape, b.event.output.shape.front()) == 0 &&
        cause.host_value->shape.size() > 1) {
      continue;
    }
    if (b.place->location != cause.locations[kB])
      cause.related.push_back({cause.locations[kB], "it becomes a tensor here"});
    cause.locations[kB] = b.place->location;
    if (a != unmatched_[kA].end()) cause.locations[kA] = a->place->location;
    return;
  }
}

}  // namespace samebits::changes
