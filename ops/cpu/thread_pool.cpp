#include "ops/cpu/thread_pool.h"

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <future>
#include <vector>

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

namespace samebits::ops::cpu {
namespace {

// TSan cannot see how TBB's library orders its tasks, and would report the library instead of the loops.
constexpr bool kPlainThreads = __has_feature(thread_sanitizer);

void run_on_plain_threads(int threads, std::int64_t parts, const std::function<void(std::int64_t)>& body) {
  std::vector<std::future<void>> shares(threads);
  for (int thread = 0; thread < threads; ++thread) {
    shares[thread] = std::async(std::launch::async, [=, &body] {
      for (std::int64_t part = thread; part < parts; part += threads) body(part);
    });
  }
  for (std::future<void>& share : shares) share.get();
}

}  // namespace

// Work is divided by the count that was asked for, but no more threads run than there are cores.
struct ThreadPool::Pool {
  explicit Pool(int count) : arena(std::min(count, tbb::info::default_concurrency())) {}
  tbb::task_arena arena;
};

ThreadPool::ThreadPool(int count) : Workers(count) {}
ThreadPool::~ThreadPool() = default;

void ThreadPool::run(std::int64_t parts, const std::function<void(std::int64_t)>& body) {
  if (kPlainThreads) return run_on_plain_threads(count(), parts, body);
  if (!pool_) pool_ = std::make_unique<Pool>(count());
  pool_->arena.execute([&] { tbb::parallel_for(std::int64_t{0}, parts, body, tbb::simple_partitioner()); });
}

}  // namespace samebits::ops::cpu
