// The threads of the CPU device.
#pragma once

#include <memory>

#include "ops/cpu/workers.h"

namespace samebits::ops::cpu {

class ThreadPool final : public Workers {
 public:
  explicit ThreadPool(int count);
  ~ThreadPool() override;
  void run(std::int64_t parts, const std::function<void(std::int64_t)>& body) override;

 private:
  struct Pool;

  std::unique_ptr<Pool> pool_;  // started by the first loop that is worth it
};

}  // namespace samebits::ops::cpu
