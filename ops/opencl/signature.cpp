#include "ops/opencl/signature.h"

#include <fmt/format.h>

#include <algorithm>

#include "ops/host.h"

namespace samebits::ops::opencl {
namespace {

struct Parameter {
  cl_kernel_arg_address_qualifier space;
  std::string type;  // as the driver names it: "float*", "int"
  std::string declaration;
};

std::string c_type(DType dtype) {
  static constexpr std::array<std::string_view, 7> kTypes = {"uchar", "int",   "long",  "float",
                                                             "float", "float", "double"};
  return std::string(kTypes.at(static_cast<std::size_t>(dtype)));
}

Parameter input(DType dtype, std::string_view name) {
  return {CL_KERNEL_ARG_ADDRESS_GLOBAL, c_type(dtype) + "*", fmt::format("global const {}* {}", c_type(dtype), name)};
}

Parameter output(DType dtype, std::string_view name) {
  return {CL_KERNEL_ARG_ADDRESS_GLOBAL, c_type(dtype) + "*", fmt::format("global {}* {}", c_type(dtype), name)};
}

Parameter size(std::string_view name) { return {CL_KERNEL_ARG_ADDRESS_PRIVATE, "int", fmt::format("int {}", name)}; }

std::vector<Parameter> elementwise_parameters(const Op& op, DType dtype) {
  std::vector<Type> types(op.arity, {dtype, {}});
  std::vector<Parameter> parameters = {input(dtype, "a")};
  if (op.arity > 1) parameters.push_back(input(dtype, "b"));
  if (op.arity > 2) {
    types[0].dtype = DType::boolean;
    parameters.insert(parameters.begin(), input(DType::boolean, "mask"));
  }
  parameters.insert(parameters.end(), {output(op.infer({}, types).dtype, "out"), size("n")});
  return parameters;
}

std::vector<Parameter> parameters_of(const Op& op, DType dtype) {
  if (op.kind == Kind::elementwise && op.name != "cast") return elementwise_parameters(op, dtype);
  const Parameter indices = input(DType::int32, "indices");
  if (op.name == "gather") return {input(dtype, "x"), indices, output(dtype, "out"), size("count"), size("width")};
  if (!op.accumulates) {
    throw Error("custom kernels are for sum, matmul, gather, scatter_add and the elementwise ops other than cast");
  }
  if (dtype == DType::boolean) throw Error("it adds numbers, so it takes no bool kernel");
  if (op.kind == Kind::reduction) return {input(dtype, "x"), output(dtype, "partial"), size("n")};
  if (op.kind == Kind::product)
    return {input(dtype, "a"), input(dtype, "b"), output(dtype, "c"), size("m"), size("n"), size("k")};
  return {output(dtype, "out"), indices, input(dtype, "updates"), size("count"), size("width")};
}

// Signedness does not change a size. A typedef's name says nothing, so it is given the benefit of the doubt.
bool same_type(std::string actual, std::string expected) {
  for (std::string* type : {&actual, &expected}) {
    std::erase(*type, ' ');
    if (type->starts_with("unsigned")) type->erase(0, 8);
    if (type->starts_with("u")) type->erase(0, 1);
  }
  static constexpr std::array<std::string_view, 7> kBuiltIn = {"char", "short", "int",   "long",
                                                               "half", "float", "double"};
  const std::string scalar = actual.substr(0, actual.find('*'));
  return actual == expected || std::find(kBuiltIn.begin(), kBuiltIn.end(), scalar) == kBuiltIn.end();
}

// Empty when the parameter fits, or when the driver does not tell.
std::string mismatch(cl_kernel kernel, cl_uint index, const Parameter& expected) {
  cl_kernel_arg_address_qualifier space = 0;
  if (clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_ADDRESS_QUALIFIER, sizeof(space), &space, nullptr) != CL_SUCCESS)
    return {};
  const std::string type = text_info(clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_TYPE_NAME);
  if (space == expected.space && same_type(type, expected.type)) return {};
  const std::string name = text_info(clGetKernelArgInfo, kernel, index, CL_KERNEL_ARG_NAME);
  return fmt::format("its parameter `{} {}` should be `{}`", type, name, expected.declaration);
}

}  // namespace

DType kernel_dtype(DType dtype) { return is_float(dtype) ? working_dtype(dtype) : dtype; }

void require_convention(const Op& op, DType dtype) { parameters_of(op, dtype); }

bool check_signature(cl_kernel kernel, const Op& op, DType dtype) {
  std::vector<Parameter> expected = parameters_of(op, dtype);
  std::string declarations;
  for (const Parameter& parameter : expected)
    declarations += (declarations.empty() ? "" : ", ") + parameter.declaration;

  cl_uint count = 0;
  check(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof(count), &count, nullptr), "clGetKernelInfo");
  const bool scratch = op.kind == Kind::reduction && count == expected.size() + 1;
  if (scratch) {
    expected.push_back(
        {CL_KERNEL_ARG_ADDRESS_LOCAL, c_type(dtype) + "*", fmt::format("local {}* scratch", c_type(dtype))});
  }
  std::string problem = count == expected.size() ? "" : fmt::format("it has {} parameters", count);
  for (cl_uint i = 0; problem.empty() && i < count; ++i) problem = mismatch(kernel, i, expected[i]);
  if (problem.empty()) return scratch;
  throw Error(fmt::format("{}; declare it as `kernel void {}({})`", problem,
                          text_info(clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME), declarations));
}

}  // namespace samebits::ops::opencl
