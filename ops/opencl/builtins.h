// The built-in kernels of kernels/program.cl, compiled on first use.
#pragma once

#include <initializer_list>

#include "ops/opencl/runtime.h"
#include "ops/program.h"

namespace samebits::ops::opencl {

// A Program as the map kernel reads it.
std::vector<std::int32_t> encode(const Program& program);

class Builtins {
 public:
  explicit Builtins(Runtime& runtime);

  // The elements that one work-item of the map kernel takes, and the tile of one work-group of a product.
  const std::int64_t block;
  const std::int64_t tile_rows;
  static constexpr std::int64_t kTileColumns = 16;

  bool has_float64() const { return runtime_.has_extension("cl_khr_fp64"); }
  bool has_atomics(DType dtype) const {
    return size_of(dtype) < 8 || runtime_.has_extension("cl_khr_int64_base_atomics");
  }

  // `dtype` selects the program for 32 or for 64 bits; for typed() it also selects the kernel for reals or integers.
  cl_kernel kernel(const std::string& name, DType dtype = DType::float32);
  cl_kernel typed(const std::string& name, DType dtype);

  void launch_groups(cl_kernel kernel, std::int64_t groups, std::initializer_list<Argument> arguments);
  void launch_items(cl_kernel kernel, std::int64_t items, std::span<const Argument> arguments);
  // For kernels that begin with (count, share). `cost` is the number of elements that an item reads.
  void launch_each(cl_kernel kernel, std::int64_t count, std::int64_t cost, std::initializer_list<Argument> arguments);

 private:
  struct Compiled {
    OwnedProgram program;
    std::unordered_map<std::string, OwnedKernel> kernels;
  };

  OwnedProgram build(bool wide) const;

  Runtime& runtime_;
  std::int64_t group_size_;
  std::array<Compiled, 2> compiled_;
};

}  // namespace samebits::ops::opencl
