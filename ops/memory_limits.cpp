#include "ops/memory_limits.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>

#include "ops/host.h"

namespace samebits::ops {
namespace {

std::atomic<std::size_t> reserved_bytes = 0;
std::atomic<Shortage> shortage = Shortage::none;

struct TensorLimits {
  std::size_t one = usable_memory() / 2;
  std::size_t all = one;
};

TensorLimits& tensor_limits() {
  static TensorLimits limits;
  return limits;
}

}  // namespace

std::size_t usable_memory() {
  static const std::size_t usable = [] {
    std::size_t least = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
    for (const char* file : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (std::size_t share = 0; std::ifstream(file) >> share) least = std::min(least, share);
    }
    return least;
  }();
  return usable;
}

void limit_tensors(std::size_t bytes_of_one, std::size_t bytes_of_all) {
  tensor_limits() = {bytes_of_one, bytes_of_all};
  shortage = Shortage::none;
}

Shortage last_shortage() { return shortage; }

std::string size_text(std::size_t bytes) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB", "TiB"};
  auto amount = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.4g} {}", amount, kUnits[unit]);
}

Reservation::Reservation(std::size_t bytes) : bytes_(bytes) {
  const TensorLimits& limits = tensor_limits();
  if (bytes > limits.one) {
    shortage = Shortage::one_tensor;
    throw Error(fmt::format("a tensor needs {}, and one may take {}", size_text(bytes), size_text(limits.one)));
  }
  const std::size_t before = reserved_bytes.fetch_add(bytes, std::memory_order_relaxed);
  if (before + bytes <= limits.all) return;
  reserved_bytes -= bytes;
  shortage = Shortage::all_tensors;
  throw Error(fmt::format("out of memory: a tensor needs {}, and others hold {} of the {} that tensors may use",
                          size_text(bytes), size_text(before), size_text(limits.all)));
}

Reservation::~Reservation() { reserved_bytes.fetch_sub(bytes_, std::memory_order_relaxed); }

}  // namespace samebits::ops
