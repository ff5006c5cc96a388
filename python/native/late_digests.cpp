#include "python/native/late_digests.h"

#include <utility>

namespace samebits::python {
namespace {

template <class Visit>
void for_each_digest(trace::Event& event, Visit visit) {
  if (auto* op = std::get_if<trace::Op>(&event)) {
    for (trace::Digest& input : op->inputs) visit(input);
    visit(op->output.digest);
  } else if (auto* draw = std::get_if<trace::Draw>(&event)) {
    visit(draw->value.digest);
  }
}

}  // namespace

void LateDigests::expect(trace::Digest token) {
  in_use_ = true;
  expected_.insert(token);
}

void LateDigests::settle(std::unordered_map<trace::Digest, trace::Digest> batch) {
  for (const auto& entry : batch) expected_.erase(entry.first);
  earlier_ = std::exchange(latest_, std::move(batch));
}

bool LateDigests::release(trace::Event& event) {
  if (held_.empty()) return false;
  bool waits = false;
  for_each_digest(held_.front(), [&](trace::Digest& digest) {
    waits |= expected_.contains(digest);
    for (const auto* known : {&latest_, &earlier_}) {
      if (const auto found = known->find(digest); found != known->end()) digest = found->second;
    }
  });
  if (waits) return false;
  event = std::move(held_.front());
  held_.pop_front();
  return true;
}

}  // namespace samebits::python
