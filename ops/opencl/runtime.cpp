#include "ops/opencl/runtime.h"

#include <fmt/format.h>

#include <unordered_set>

#include "ops/backend.h"
#include "ops/host.h"
#include "ops/opencl/readback.h"

namespace samebits::ops::opencl {
namespace {

// Queued work keeps its buffers alive, so the host may run only so far ahead.
constexpr std::size_t kMaxBacklog = 256 << 20;
constexpr std::size_t kBacklogPerBuffer = 256 << 10;
constexpr std::size_t kMaxTables = 4096;

std::string_view status_name(cl_int status) {
  switch (status) {
#define SB_STATUS(name) \
  case name:            \
    return #name;
    SB_STATUS(CL_DEVICE_NOT_AVAILABLE)
    SB_STATUS(CL_COMPILER_NOT_AVAILABLE)
    SB_STATUS(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    SB_STATUS(CL_OUT_OF_RESOURCES)
    SB_STATUS(CL_OUT_OF_HOST_MEMORY)
    SB_STATUS(CL_BUILD_PROGRAM_FAILURE)
    SB_STATUS(CL_INVALID_BUILD_OPTIONS)
    SB_STATUS(CL_INVALID_ARG_SIZE)
    SB_STATUS(CL_INVALID_WORK_GROUP_SIZE)
    SB_STATUS(CL_INVALID_WORK_ITEM_SIZE)
    default:
      return "an error";
  }
}

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(const Runtime* runtime, std::size_t size) : reservation(size), runtime(runtime) {}

  std::span<const std::byte> host_bytes() const override {
    if (!copy) {
      const DeviceBuffer* self = this;
      read_buffers({&self, 1});
    }
    return {copy.get(), reservation.bytes()};
  }

  // The buffers must be distinct, and have no host copy yet.
  static void read_buffers(std::span<const DeviceBuffer* const> buffers) {
    std::vector<std::unique_ptr<std::byte[]>> copies;
    copies.reserve(buffers.size());
    for (const DeviceBuffer* buffer : buffers) {
      copies.push_back(std::make_unique_for_overwrite<std::byte[]>(buffer->reservation.bytes()));
    }
    // A queue runs in order, so only the last of consecutive reads on one device has to block.
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const DeviceBuffer& buffer = *buffers[i];
      const bool waits = i + 1 == buffers.size() || buffers[i + 1]->runtime != buffer.runtime;
      const cl_int status =
          clEnqueueReadBuffer(buffer.runtime->queue(), buffer.memory.get(), waits ? CL_TRUE : CL_FALSE, 0,
                              buffer.reservation.bytes(), copies[i].get(), 0, nullptr, nullptr);
      if (status != CL_SUCCESS) clFinish(buffer.runtime->queue());  // earlier reads still write to the copies
      check(status, "clEnqueueReadBuffer");
    }
    for (std::size_t i = 0; i < buffers.size(); ++i) buffers[i]->copy = std::move(copies[i]);
  }

  Reservation reservation;
  const Runtime* runtime;
  Memory memory;
  mutable std::unique_ptr<std::byte[]> copy;  // on the host
};

const DeviceBuffer* unread_buffer(const Tensor& tensor) {
  const auto* buffer = dynamic_cast<const DeviceBuffer*>(tensor.buffer().get());
  return buffer != nullptr && !buffer->copy ? buffer : nullptr;
}

template <class Id, class Query, class... What>
std::vector<Id> list_ids(Query query, What... what) {
  cl_uint count = 0;
  if (query(what..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> ids(count);
  check(query(what..., count, ids.data(), nullptr), "listing devices");
  return ids;
}

}  // namespace

void check(cl_int status, std::string_view what) {
  if (status != CL_SUCCESS)
    throw DeviceError(fmt::format("OpenCL: {} gave {} ({})", what, status_name(status), status));
}

bool is_unread(const Tensor& tensor) { return unread_buffer(tensor) != nullptr; }

void read_back(std::span<const Tensor* const> tensors) {
  std::vector<const DeviceBuffer*> buffers;
  std::unordered_set<const DeviceBuffer*> seen;
  for (const Tensor* tensor : tensors) {
    const DeviceBuffer* buffer = unread_buffer(*tensor);
    if (buffer != nullptr && seen.insert(buffer).second) buffers.push_back(buffer);
  }
  DeviceBuffer::read_buffers(buffers);
}

std::vector<Found> find_devices() {
  std::vector<Found> found;
  for (cl_platform_id platform : list_ids<cl_platform_id>(clGetPlatformIDs)) {
    for (cl_device_id device : list_ids<cl_device_id>(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      cl_device_type type = 0;
      cl_uint units = 0;
      clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof(type), &type, nullptr);
      clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof(units), &units, nullptr);
      const char* other = (type & CL_DEVICE_TYPE_CPU) != 0 ? "cpu" : "accelerator";
      found.push_back({device,
                       {.id = fmt::format("opencl:{}", found.size()),
                        .name = text_info(clGetDeviceInfo, device, CL_DEVICE_NAME),
                        .platform = text_info(clGetPlatformInfo, platform, CL_PLATFORM_NAME),
                        .version = text_info(clGetDeviceInfo, device, CL_DRIVER_VERSION),
                        .kind = (type & CL_DEVICE_TYPE_GPU) != 0 ? "gpu" : other,
                        .compute_units = static_cast<int>(units)}});
    }
  }
  return found;
}

Argument Argument::local_memory(std::size_t bytes) {
  Argument argument(nullptr);
  argument.size_ = bytes;
  argument.local_ = true;
  return argument;
}

void Argument::set(cl_kernel kernel, cl_uint index) const {
  check(clSetKernelArg(kernel, index, size_, local_ ? nullptr : &value_), "clSetKernelArg");
}

Runtime::Runtime(const Found& device)
    : device_(device.id),
      info_(device.info),
      extensions_(text_info(clGetDeviceInfo, device_, CL_DEVICE_EXTENSIONS)),
      largest_buffer_(property<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE)) {
  cl_int status = CL_SUCCESS;
  context_.reset(clCreateContext(nullptr, 1, &device_, nullptr, nullptr, &status));
  check(status, "clCreateContext");
  queue_.reset(clCreateCommandQueue(context_.get(), device_, 0, &status));
  check(status, "clCreateCommandQueue");
}

OwnedProgram Runtime::build(const std::string& source, const std::string& options) const {
  cl_int status = CL_SUCCESS;
  const char* text = source.c_str();
  OwnedProgram program(clCreateProgramWithSource(context_.get(), 1, &text, nullptr, &status));
  check(status, "clCreateProgramWithSource");
  const bool can_round =
      (property<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  const std::string all = options + (can_round ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
  status = clBuildProgram(program.get(), 1, &device_, all.c_str(), nullptr, nullptr);
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw BuildError(text_info(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG));
  }
  check(status, "clBuildProgram");
  return program;
}

void Runtime::launch(cl_kernel kernel, const Range& range, std::span<const Argument> arguments) {
  for (cl_uint i = 0; i < arguments.size(); ++i) arguments[i].set(kernel, i);
  std::array<std::size_t, 2> items{};
  std::array<std::size_t, 2> group{};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    group[axis] = range.group[axis];
    items[axis] = ceil_divide(range.items[axis], range.group[axis]) * group[axis];
  }
  check(clEnqueueNDRangeKernel(queue(), kernel, 2, nullptr, items.data(), group.data(), 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
  if (backlog_ > kMaxBacklog) finish();
}

void Runtime::finish() {
  check(clFinish(queue()), "clFinish");
  std::erase_if(uploads_, [](const auto& entry) { return entry.second.source.expired(); });
  backlog_ = 0;
}

Memory Runtime::create(std::size_t bytes, const void* contents) {
  if (bytes > largest_buffer_) {
    throw Error(fmt::format("a tensor needs {} MiB, but {} takes at most {} MiB in one piece", bytes >> 20, info_.id,
                            largest_buffer_ >> 20));
  }
  cl_int status = CL_SUCCESS;
  const cl_mem_flags flags = CL_MEM_READ_WRITE | (contents != nullptr ? CL_MEM_COPY_HOST_PTR : 0);
  Memory memory(clCreateBuffer(context_.get(), flags, bytes, const_cast<void*>(contents), &status));
  check(status, "clCreateBuffer");
  backlog_ += bytes + kBacklogPerBuffer;
  return memory;
}

Tensor Runtime::allocate(const Type& type, std::size_t spare) {
  auto buffer = std::make_shared<DeviceBuffer>(this, byte_count(type));
  buffer->memory = create(byte_count(type) + spare, nullptr);
  return {type, std::move(buffer)};
}

Tensor Runtime::zeros(const Type& type, std::size_t spare) {
  const cl_ulong zero = 0;
  const std::size_t bytes = (byte_count(type) + spare + 7) / 8 * 8;
  Tensor tensor = allocate(type, bytes - byte_count(type));
  check(clEnqueueFillBuffer(queue(), memory_of(tensor), &zero, sizeof(zero), 0, bytes, 0, nullptr, nullptr),
        "clEnqueueFillBuffer");
  return tensor;
}

void Runtime::copy(const Tensor& from, const Tensor& to) {
  check(
      clEnqueueCopyBuffer(queue(), memory_of(from), memory_of(to), 0, 0, byte_count(from.type()), 0, nullptr, nullptr),
      "clEnqueueCopyBuffer");
}

cl_mem Runtime::memory_of(const Tensor& tensor) {
  const auto* resident = dynamic_cast<const DeviceBuffer*>(tensor.buffer().get());
  if (resident != nullptr && resident->runtime == this) return resident->memory.get();
  Upload& upload = uploads_[tensor.buffer().get()];
  if (upload.source.expired()) upload = {tensor.buffer(), create(tensor.bytes().size(), tensor.bytes().data())};
  return upload.memory.get();
}

cl_mem Runtime::table(const std::vector<std::int32_t>& words) {
  if (tables_.size() >= kMaxTables) tables_.clear();
  Memory& memory = tables_[words];
  if (!memory) memory = create(words.size() * sizeof(std::int32_t), words.data());
  return memory.get();
}

}  // namespace samebits::ops::opencl
