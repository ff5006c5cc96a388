#include "ops/host.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <new>

namespace samebits::ops {
namespace {

std::atomic<std::size_t> reserved_bytes = 0;

// Scalars are most of the tensors of an optimizer, so they take one allocation rather than two.
class SmallBuffer final : public Buffer {
 public:
  static constexpr std::size_t kCapacity = 64;
  explicit SmallBuffer(std::size_t size) : size_(size) {}
  std::byte* data() { return bytes_; }
  std::span<const std::byte> host_bytes() const override { return {bytes_, size_}; }

 private:
  std::size_t size_;
  alignas(8) std::byte bytes_[kCapacity];
};

class LargeBuffer final : public Buffer {
 public:
  explicit LargeBuffer(std::size_t size)
      : reservation_(size), storage_(new (std::nothrow) std::byte[size + kAlignment]) {
    if (!storage_) throw Error(fmt::format("out of memory for a tensor of {} bytes", size));
  }
  std::byte* data() const {
    return storage_.get() + (0 - reinterpret_cast<std::uintptr_t>(storage_.get())) % kAlignment;
  }
  std::span<const std::byte> host_bytes() const override { return {data(), reservation_.bytes()}; }

 private:
  static constexpr std::size_t kAlignment = 64;
  Reservation reservation_;
  std::unique_ptr<std::byte[]> storage_;
};

}  // namespace

Reservation::Reservation(std::size_t bytes) : bytes_(bytes) {
  static const std::size_t limit = static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE) / 2;
  const std::size_t before = reserved_bytes.fetch_add(bytes, std::memory_order_relaxed);
  if (before + bytes <= limit) return;
  reserved_bytes -= bytes;
  throw Error(fmt::format("out of memory: a tensor needs {} MiB, and others hold {} of the {} MiB that tensors may use",
                          bytes >> 20, before >> 20, limit >> 20));
}

Reservation::~Reservation() { reserved_bytes.fetch_sub(bytes_, std::memory_order_relaxed); }

Blank::Blank(const Type& type) {
  const auto adopt = [&](auto buffer) {
    data = buffer->data();
    tensor = Tensor(type, std::move(buffer));
  };
  const std::size_t size = byte_count(type);
  if (size <= SmallBuffer::kCapacity) {
    adopt(std::make_shared<SmallBuffer>(size));
  } else {
    adopt(std::make_shared<LargeBuffer>(size));
  }
}

}  // namespace samebits::ops
