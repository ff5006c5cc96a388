// Shares loops among a fixed number of threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

namespace samebits::ops::cpu {

class Workers {
 public:
  explicit Workers(int count);
  ~Workers();
  int count() const { return count_; }

  // Calls body(part) for each part below `parts`, and returns when all are done.
  void run(std::int64_t parts, const std::function<void(std::int64_t)>& body);

  // Calls body(begin, end) on ranges that cover [0, items). `cost` is an item's work, in additions of one element.
  template <class Body>
  void split(std::int64_t items, std::int64_t cost, const Body& body) {
    const std::int64_t parts = std::min({std::int64_t{count_}, items, items * cost / kWorthAThread});
    if (parts <= 1) return body(std::int64_t{0}, items);
    run(parts, [&](std::int64_t part) { body(items * part / parts, items * (part + 1) / parts); });
  }

 private:
  static constexpr std::int64_t kWorthAThread = 1 << 17;
  struct Pool;

  int count_;
  std::unique_ptr<Pool> pool_;  // started by the first loop that is worth it
};

}  // namespace samebits::ops::cpu
