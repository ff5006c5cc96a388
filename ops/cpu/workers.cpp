#include "ops/cpu/workers.h"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

namespace samebits::ops::cpu {

// Work is divided by the count that was asked for, but no more threads run than there are cores.
struct Workers::Pool {
  explicit Pool(int count) : arena(std::min(count, tbb::info::default_concurrency())) {}
  tbb::task_arena arena;
};

Workers::Workers(int count) : count_(std::max(count, 1)) {}
Workers::~Workers() = default;

void Workers::run(std::int64_t parts, const std::function<void(std::int64_t)>& body) {
  if (!pool_) pool_ = std::make_unique<Pool>(count_);
  pool_->arena.execute([&] { tbb::parallel_for(std::int64_t{0}, parts, body, tbb::simple_partitioner()); });
}

}  // namespace samebits::ops::cpu
