// Lua's memory: capped, and numbered. Addresses differ from run to run, so the order of creation stands in for them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace samebits::script {

class Allocator {
 public:
  explicit Allocator(std::size_t limit) : limit_(limit) {}

  // A lua_Alloc.
  static void* reallocate(void* self, void* block, std::size_t old_size, std::size_t new_size);

  // `block` is the start of an allocation, as lua_topointer gives for tables and closures.
  static std::uint64_t serial_of(const void* block);
  std::uint64_t next_serial() { return ++serial_; }
  std::size_t used() const { return used_; }
  // Whether a request was refused, and not granted when Lua had collected its garbage and asked again.
  bool exhausted() const { return refused_size_ != 0; }
  bool over_limit() const { return over_limit_; }  // rather than refused by the system

 private:
  std::size_t limit_;
  std::size_t refused_size_ = 0;
  bool over_limit_ = false;
  std::size_t used_ = 0;
  std::uint64_t serial_ = 0;
};

}  // namespace samebits::script
