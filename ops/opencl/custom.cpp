#include "ops/opencl/custom.h"

#include <fmt/format.h>

#include <algorithm>

#include "ops/backend.h"
#include "ops/host.h"
#include "ops/opencl/signature.h"

namespace samebits::ops::opencl {
namespace {

OwnedKernel find_kernel(cl_program program, const std::string& entry) {
  std::string names = text_info(clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES);
  const bool several = names.find(';') != std::string::npos;
  if (names.empty()) throw Error("the source defines no kernel");
  const std::string name = entry.empty() ? names : entry;
  const bool defined = (";" + names + ";").find(";" + name + ";") != std::string::npos;
  for (std::size_t at = 0; (at = names.find(';')) != std::string::npos;) names.replace(at, 1, ", ");
  if (entry.empty() && several) throw Error(fmt::format("the source defines {}; name one as the entry", names));
  if (!defined) throw Error(fmt::format("the source defines {}, but not {}", names, entry));
  cl_int status = CL_SUCCESS;
  OwnedKernel kernel(clCreateKernel(program, name.c_str(), &status));
  check(status, "clCreateKernel");
  return kernel;
}

// One call of a custom kernel, with the built-in ops that bring the operands into its form.
class Invocation {
 public:
  Invocation(Runtime& runtime, Device& device, cl_kernel kernel, std::int64_t local_size)
      : runtime_(runtime), device_(device), kernel_(kernel), local_(local_size) {}

  Tensor apply(std::string_view name, const Tensor& x, const Attributes& attributes) const {
    return evaluate(device_, {&op(name), attributes}, {&x, 1});
  }

  Tensor cast(const Tensor& x, DType dtype) const {
    return x.dtype() == dtype ? x : apply("cast", x, {.dtype = dtype});
  }

  Tensor elementwise(std::vector<Tensor> operands, const Type& result) const {
    for (Tensor& operand : operands) operand = copy(apply("broadcast_to", operand, {.shape = result.shape}), local_);
    operands.push_back(zeros(result, local_));
    const std::int64_t count = element_count(result.shape);
    launch({{count, 1}, {local_, 1}}, operands, {count});
    // A kernel may write any non-zero byte for true.
    return result.dtype == DType::boolean ? apply("cast", operands.back(), {.dtype = DType::boolean}) : operands.back();
  }

  // Rows are padded with zeros to whole work-groups, so that the kernel need not know about them.
  Tensor sum(const Attributes& attributes, Tensor x, bool takes_scratch) const {
    std::int64_t length = reduced_length(attributes, x.shape());
    const std::int64_t rows = x.size() / length;
    x = apply("reshape", with_reduced_axes_last(device_, attributes, x), {.shape = {rows, length}});
    do {
      length = ceil_divide(length, local_);
      if (rows > 1) x = apply("pad", x, {.shape = {rows, length * local_}, .begin = {0, 0}, .step = {1, 1}});
      const Tensor partial = zeros({x.dtype(), {rows, length}}, local_);
      std::vector<Argument> scalars = {x.size()};
      if (takes_scratch) scalars.push_back(Argument::local_memory(local_ * size_of(x.dtype())));
      launch({{x.size(), 1}, {local_, 1}}, {copy(x, local_), partial}, scalars);
      x = partial;
    } while (length > 1);
    return x;
  }

  Tensor matmul(const Attributes& attributes, const Tensor& a, const Tensor& b) const {
    const Product p = product_of(attributes, a.shape(), b.shape());
    const std::int64_t spare = local_ * (std::max(p.n, p.k) + 1);
    std::vector<Tensor> results;
    for (std::int64_t member = 0; member < p.batch; ++member) {
      results.push_back(zeros({a.dtype(), {p.m, p.n}}, spare));
      launch({{p.n, p.m}, {local_, local_}},
             {copy(matrix(a, member, p.m, p.k, attributes.transpose_a), spare),
              copy(matrix(b, member, p.k, p.n, attributes.transpose_b), spare), results.back()},
             {p.m, p.n, p.k});
    }
    return evaluate(device_, {&op("concatenate"), {.axes = {0}}}, results);
  }

  Tensor indexing(const std::vector<Tensor>& operands, const Type& result) const {
    const std::int64_t count = operands[1].size();
    const std::int64_t width = operands[0].size() / operands[0].shape()[0];
    const bool gathers = operands.size() == 2;
    const std::vector<Tensor> buffers = {copy(operands[0], local_), copy(cast(operands[1], DType::int32), local_),
                                         gathers ? zeros(result, local_) : copy(operands[2], local_)};
    launch({{count * width, 1}, {local_, 1}}, buffers, {count, width});
    return buffers[gathers ? 2 : 0];
  }

 private:
  // A custom kernel gets its own copies of the buffers, followed by zeros. So it cannot change an operand, and
  // work-items past the end do no harm even if the kernel forgets to stop them.
  Tensor zeros(const Type& type, std::int64_t spare) const { return runtime_.zeros(type, spare * size_of(type.dtype)); }

  Tensor copy(const Tensor& x, std::int64_t spare) const {
    Tensor own = zeros(x.type(), spare);
    runtime_.copy(x, own);
    return own;
  }

  // One member of a batch, as a dense matrix of that size.
  Tensor matrix(const Tensor& x, std::int64_t member, std::int64_t rows, std::int64_t columns, bool transposed) const {
    const std::int64_t size = rows * columns;
    const Tensor flat = apply("slice", apply("reshape", x, {.shape = {-1}}),
                              {.shape = {size}, .begin = {member * size % x.size()}, .step = {1}});
    return transposed ? apply("transpose", apply("reshape", flat, {.shape = {columns, rows}}), {}) : flat;
  }

  void launch(const Range& range, const std::vector<Tensor>& buffers, std::vector<Argument> arguments) const {
    for (auto buffer = buffers.rbegin(); buffer != buffers.rend(); ++buffer) {
      arguments.insert(arguments.begin(), runtime_.memory_of(*buffer));
    }
    runtime_.launch(kernel_, range, arguments);
  }

  Runtime& runtime_;
  Device& device_;
  cl_kernel kernel_;
  std::int64_t local_;
};

}  // namespace

Custom::Custom(Runtime& runtime, const CustomKernel& definition) : runtime_(runtime) {
  const std::string subject = fmt::format("the {} kernel for {}", name(definition.dtype), definition.op->name);
  try {
    require_convention(*definition.op, definition.dtype);
    if (definition.source.empty()) throw Error("the source is empty");
    program_ = runtime.build(definition.source, "-cl-kernel-arg-info");
    kernel_ = find_kernel(program_.get(), definition.entry);
    takes_scratch_ = check_signature(kernel_.get(), *definition.op, definition.dtype);
    choose_local_size(definition);
  } catch (const BuildError& log) {
    throw Error(fmt::format("{} does not build on {}:\n{}", subject, runtime.info().id, log.what()));
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", subject, error.what()));
  }
}

void Custom::choose_local_size(const CustomKernel& definition) {
  const auto query = [&](cl_kernel_work_group_info what, auto value) {
    check(clGetKernelWorkGroupInfo(kernel_.get(), runtime_.device(), what, sizeof(value), &value, nullptr),
          "clGetKernelWorkGroupInfo");
    return value;
  };
  const auto most = static_cast<std::int64_t>(query(CL_KERNEL_WORK_GROUP_SIZE, std::size_t{}));
  const auto required = query(CL_KERNEL_COMPILE_WORK_GROUP_SIZE, std::array<std::size_t, 3>{});
  const bool square = definition.op->kind == Kind::product;
  const bool sums = definition.op->kind == Kind::reduction;
  local_size_ = definition.local_size != 0 ? definition.local_size : static_cast<std::int64_t>(required[0]);
  if (local_size_ == 0) local_size_ = square ? 8 : 64;

  const std::int64_t height = square ? local_size_ : 1;
  if (local_size_ < (sums ? 2 : 1) || local_size_ > most / height) {
    throw Error(fmt::format("local_size {} does not fit: a work-group on {} has {} to {} work-items", local_size_,
                            runtime_.info().id, sums ? 2 : 1, most));
  }
  const std::array<std::size_t, 3> chosen = {static_cast<std::size_t>(local_size_), static_cast<std::size_t>(height),
                                             1};
  if (required[0] != 0 && required != chosen) {
    throw Error(fmt::format("its reqd_work_group_size should be ({}, {}, 1)", local_size_, height));
  }
  const cl_ulong local_bytes = query(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong{});
  if (const auto limit = runtime_.property<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE); local_bytes > limit) {
    throw Error(
        fmt::format("it needs {} bytes of local memory, but {} has {}", local_bytes, runtime_.info().id, limit));
  }
}

Tensor Custom::run(Device& device, const Call& call, std::span<const Tensor> inputs, const Type& result) const {
  const Invocation invocation(runtime_, device, kernel_.get(), local_size_);
  std::vector<Tensor> operands;
  for (const Tensor& input : inputs) operands.push_back(invocation.cast(input, kernel_dtype(input.dtype())));
  const Type seen{kernel_dtype(result.dtype), result.shape};
  Tensor out;
  if (call.op->kind == Kind::elementwise) {
    out = invocation.elementwise(operands, seen);
  } else if (call.op->kind == Kind::reduction) {
    out = invocation.sum(call.attributes, operands[0], takes_scratch_);
  } else if (call.op->kind == Kind::product) {
    out = invocation.matmul(call.attributes, operands[0], operands[1]);
  } else {
    check_indices(call, inputs);
    out = invocation.indexing(operands, seen);
  }
  return invocation.cast({seen, out.buffer()}, result.dtype);
}

}  // namespace samebits::ops::opencl
