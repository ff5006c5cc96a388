#include "ops/host.h"

namespace samebits::ops {
namespace {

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
  explicit LargeBuffer(std::size_t size) : reservation_(size), storage_(new std::byte[size + kAlignment]) {}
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
