#include "python/native/torch_tensors.h"

namespace samebits::python {
namespace {

trace::Shape integers_of(PyObject* numbers) {
  trace::Shape integers(checked(PyTuple_Size(numbers)));
  for (std::size_t at = 0; at < integers.size(); ++at) integers[at] = as_signed(PyTuple_GetItem(numbers, at));
  return integers;
}

std::int64_t element_size(PyObject* tensor) { return as_signed(call_method(tensor, "element_size"_s)); }

// From its first element to the end of its last, in bytes.
std::int64_t span_of(PyObject* tensor) {
  const trace::Shape shape = shape_of(tensor);
  const trace::Shape strides = integers_of(call_method(tensor, "stride"_s));
  std::int64_t elements = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) elements += (shape[axis] - 1) * strides.at(axis);
  return elements * element_size(tensor);
}

void clear_runtime_error() {
  if (PyErr_ExceptionMatches(PyExc_RuntimeError) == 0) throw Raised();
  PyErr_Clear();
}

}  // namespace

std::uintptr_t data_address(PyObject* tensor) {
  if (PyObject* address = PyObject_CallMethodObjArgs(tensor, "data_ptr"_s, nullptr)) return low_bits(Ref::own(address));
  clear_runtime_error();
  return 0;
}

std::int64_t byte_count(PyObject* tensor) { return as_signed(attribute(tensor, "nbytes"_s)); }

trace::Shape shape_of(PyObject* tensor) { return integers_of(attribute(tensor, "shape"_s)); }

Ref as_tuple(const Block& block) {
  return tuple(integer(block.storage), integer(block.start), signed_integer(block.size));
}

TensorReader::TensorReader(Arguments arguments)
    : tensor_(Ref::share(arguments[0])), parameter_(Ref::share(arguments[1])), has_memory_(Ref::share(arguments[2])) {
  if (!PyType_Check(tensor_.get())) raise(PyExc_TypeError, "expected the class of tensors");
}

std::optional<Block> TensorReader::block(PyObject* tensor) const {
  const bool plain = Py_TYPE(tensor) == tensor_class() || is_parameter(tensor);
  if ((!plain && !truth(call(has_memory_, tensor))) || truth(attribute(tensor, "is_nested"_s))) return std::nullopt;
  const std::uintptr_t start = data_address(tensor);
  if (start == 0) return std::nullopt;
  try {
    Block block{start, start, byte_count(tensor), truth(attribute(tensor, "is_cpu"_s))};
    if (const std::int64_t offset = as_signed(call_method(tensor, "storage_offset"_s))) {
      block.storage -= offset * element_size(tensor);
    }
    if (!block.on_cpu) {
      block.size = -1;
    } else if (!truth(call_method(tensor, "is_contiguous"_s))) {
      const std::int64_t span = span_of(tensor);
      block.size = span <= block.size ? span : -1;
    }
    return block;
  } catch (const Raised&) {
    clear_runtime_error();
    return std::nullopt;
  }
}

Ref TensorReader::block_of(Arguments arguments) {
  const std::optional<Block> found = block(arguments[0]);
  return found ? as_tuple(*found) : none();
}

void add_tensor_reader(PyObject* module) {
  using Reader = Class<TensorReader>;
  Reader::add(module, "samebits.TensorReader", {Reader::method<&TensorReader::block_of>("block_of")});
}

}  // namespace samebits::python
