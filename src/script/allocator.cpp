#include "src/script/allocator.h"

#include <cstdlib>

namespace samebits::script {
namespace {

struct alignas(std::max_align_t) Prefix {
  std::uint64_t serial;
};

}  // namespace

void* Allocator::reallocate(void* self, void* block, std::size_t old_size, std::size_t new_size) {
  auto& allocator = *static_cast<Allocator*>(self);
  Prefix* prefix = block != nullptr ? static_cast<Prefix*>(block) - 1 : nullptr;
  // For a new block Lua passes the kind of object as the old size.
  const std::size_t others = allocator.used_ - (block != nullptr ? old_size : 0);
  if (new_size == 0) {
    std::free(prefix);
    allocator.used_ = others;
    return nullptr;
  }
  const bool fits = new_size <= allocator.limit_ - others;
  auto* moved = fits ? static_cast<Prefix*>(std::realloc(prefix, sizeof(Prefix) + new_size)) : nullptr;
  if (moved == nullptr) {
    allocator.refused_size_ = new_size;
    allocator.over_limit_ = !fits;
    return nullptr;
  }
  if (new_size == allocator.refused_size_) allocator.refused_size_ = 0;
  if (block == nullptr) moved->serial = allocator.next_serial();
  allocator.used_ = others + new_size;
  return moved + 1;
}

std::uint64_t Allocator::serial_of(const void* block) { return (static_cast<const Prefix*>(block) - 1)->serial; }

}  // namespace samebits::script
