// Digests that a device is still computing. An event holds a token in place of each, and is held back until all its
// tokens are resolved.
#pragma once

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "audit/trace/events.h"

namespace samebits::python {

class LateDigests {
 public:
  bool in_use() const { return in_use_; }
  void expect(trace::Digest token);
  // Resolves a batch of tokens. They stay known through the next batch too, since an op in another thread may have read
  // one and not yet ended.
  void settle(std::unordered_map<trace::Digest, trace::Digest> batch);

  void hold(trace::Event&& event) { held_.push_back(std::move(event)); }
  // Gives the oldest event if it no longer waits, with digests in place of its tokens.
  bool release(trace::Event& event);

 private:
  bool in_use_ = false;
  std::unordered_set<trace::Digest> expected_;
  std::unordered_map<trace::Digest, trace::Digest> latest_, earlier_;
  std::deque<trace::Event> held_;
};

}  // namespace samebits::python
