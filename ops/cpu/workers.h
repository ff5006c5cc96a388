// Shares loops among a fixed number of threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace samebits::ops::cpu {

// On its own it is the calling thread alone. A subclass brings more threads.
class Workers {
 public:
  Workers() = default;
  virtual ~Workers() = default;
  int count() const { return count_; }

  // Calls body(part) for each part below `parts`, and returns when all are done.
  virtual void run(std::int64_t parts, const std::function<void(std::int64_t)>& body) {
    for (std::int64_t part = 0; part < parts; ++part) body(part);
  }

  // Calls body(begin, end) on ranges that cover [0, items). `cost` is an item's work, in additions of one element.
  template <class Body>
  void split(std::int64_t items, std::int64_t cost, const Body& body) {
    const std::int64_t parts = std::min({std::int64_t{count_}, items, items * cost / kWorthAThread});
    if (parts <= 1) return body(std::int64_t{0}, items);
    run(parts, [&](std::int64_t part) { body(items * part / parts, items * (part + 1) / parts); });
  }

 protected:
  explicit Workers(int count) : count_(std::max(count, 1)) {}

 private:
  static constexpr std::int64_t kWorthAThread = 1 << 17;

  int count_ = 1;
};

}  // namespace samebits::ops::cpu
