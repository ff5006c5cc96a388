// One OpenCL device's context, queue and memory. Calls throw DeviceError when the driver reports an error.
#pragma once

#include <CL/cl.h>

#include <array>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "ops/device.h"

namespace samebits::ops::opencl {

void check(cl_int status, std::string_view what);

template <auto release>
struct Releaser {
  template <class Object>
  void operator()(Object* object) const {
    release(object);
  }
};

template <class Handle, auto release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<release>>;

using Memory = Owned<cl_mem, clReleaseMemObject>;
using OwnedProgram = Owned<cl_program, clReleaseProgram>;
using OwnedKernel = Owned<cl_kernel, clReleaseKernel>;

// Reads a string through one of the clGet...Info functions, whose leading arguments are `what`.
template <class Query, class... What>
std::string text_info(Query query, What... what) {
  std::size_t size = 0;
  if (query(what..., 0, nullptr, &size) != CL_SUCCESS) return {};
  std::string text(size, '\0');
  query(what..., size, text.data(), nullptr);
  text.erase(text.find_last_not_of(std::string_view(" \n\0", 3)) + 1);
  return text;
}

struct Found {
  cl_device_id id;
  DeviceInfo info;
};

// Empty when there is no driver.
std::vector<Found> find_devices();

// The compiler rejected a program. The message is its log.
struct BuildError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One argument of a kernel. Integers are passed as 32 bits, except those given as std::uint64_t.
class Argument {
 public:
  Argument(cl_mem memory) : size_(sizeof(cl_mem)) { value_.memory = memory; }
  Argument(std::int64_t number) : size_(sizeof(cl_int)) { value_.narrow = static_cast<cl_int>(number); }
  Argument(std::uint64_t number) : size_(sizeof(cl_ulong)) { value_.wide = number; }
  static Argument local_memory(std::size_t bytes);

  void set(cl_kernel kernel, cl_uint index) const;

 private:
  std::size_t size_;
  bool local_ = false;
  union {
    cl_mem memory;
    cl_int narrow;
    cl_ulong wide;
  } value_{};
};

// Work-items in all and in each work-group, in two dimensions. The first is rounded up to whole work-groups.
struct Range {
  std::array<std::int64_t, 2> items;
  std::array<std::int64_t, 2> group;
};

// Must outlive its tensors. Not for use by two threads at once.
class Runtime {
 public:
  explicit Runtime(const Found& device);

  const DeviceInfo& info() const { return info_; }
  cl_device_id device() const { return device_; }
  cl_command_queue queue() const { return queue_.get(); }
  bool is_cpu() const { return info_.kind == "cpu"; }
  bool has_extension(std::string_view name) const { return extensions_.find(name) != std::string::npos; }

  template <class Value>
  Value property(cl_device_info name) const {
    Value value{};
    check(clGetDeviceInfo(device_, name, sizeof(value), &value, nullptr), "clGetDeviceInfo");
    return value;
  }

  OwnedProgram build(const std::string& source, const std::string& options) const;
  void launch(cl_kernel kernel, const Range& range, std::span<const Argument> arguments);
  void finish();

  // A tensor whose contents are still to be written, with `spare` more bytes behind them.
  Tensor allocate(const Type& type, std::size_t spare = 0);
  Tensor zeros(const Type& type, std::size_t spare = 0);
  void copy(const Tensor& from, const Tensor& to);

  // Where a tensor that is not empty lies on this device. One from elsewhere is uploaded, and kept while it lives.
  cl_mem memory_of(const Tensor& tensor);
  // A small table on the device, which lasts until the next call.
  cl_mem table(const std::vector<std::int32_t>& words);

 private:
  struct Upload {
    std::weak_ptr<const Buffer> source;
    Memory memory;
  };

  Memory create(std::size_t bytes, const void* contents);

  cl_device_id device_;
  DeviceInfo info_;
  std::string extensions_;
  std::size_t largest_buffer_;
  Owned<cl_context, clReleaseContext> context_;
  Owned<cl_command_queue, clReleaseCommandQueue> queue_;
  std::unordered_map<const Buffer*, Upload> uploads_;
  std::map<std::vector<std::int32_t>, Memory> tables_;
  std::size_t backlog_ = 0;  // roughly the bytes that were allocated since the last finish
};

}  // namespace samebits::ops::opencl
