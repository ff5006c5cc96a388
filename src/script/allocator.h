// Lua's memory: capped, and numbered. Addresses differ from run to run, so the order of creation stands in for them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace samebits::script {

class Allocator {
 public:
  static constexpr std::size_t kLimit = std::size_t{4} << 30U;

  // A lua_Alloc.
  static void* reallocate(void* self, void* block, std::size_t old_size, std::size_t new_size);

  // `block` is the start of an allocation, as lua_topointer gives for tables and closures.
  static std::uint64_t serial_of(const void* block);
  std::uint64_t next_serial() { return ++serial_; }
  std::size_t used() const { return used_; }

 private:
  std::size_t used_ = 0;
  std::uint64_t serial_ = 0;
};

}  // namespace samebits::script
