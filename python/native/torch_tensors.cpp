#include "python/native/torch_tensors.h"

#include <cstring>

#include "python/native/digests.h"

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

template <class T>
Ref leading_numbers(const Block& block, std::size_t most) {
  Ref numbers = Ref::own(PyList_New(0));
  for (std::size_t at = 0; at < std::min(most, block.size / sizeof(T)); ++at) {
    T number;  // a tensor that views a buffer need not be aligned
    std::memcpy(&number, pointer_to<char>(block.start + at * sizeof(T)), sizeof(T));
    checked(PyList_Append(numbers, Ref::own(PyFloat_FromDouble(static_cast<double>(number)))));
  }
  return numbers;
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
    : tensor_(attribute(arguments[0], "Tensor"_s)),
      parameter_(attribute(attribute(arguments[0], "nn"_s), "Parameter"_s)),
      function_mode_enabled_(attribute(attribute(arguments[0], "_C"_s), "_is_torch_function_mode_enabled"_s)),
      has_memory_(Ref::share(arguments[1])),
      dtype_names_(Ref::share(arguments[2])),
      value_class_(Ref::share(arguments[3])) {
  if (!PyType_Check(tensor_.get())) raise(PyExc_TypeError, "expected the class of tensors");
}

std::optional<Block> TensorReader::block(PyObject* tensor) const {
  if ((!is_plain(tensor) && !truth(call(has_memory_, tensor))) || truth(attribute(tensor, "is_nested"_s)))
    return std::nullopt;
  const std::uintptr_t start = data_address(tensor);
  if (start == 0) return std::nullopt;
  try {
    Block block{start, start, byte_count(tensor), truth(attribute(tensor, "is_cpu"_s))};
    if (const std::int64_t offset = as_signed(call_method(tensor, "storage_offset"_s))) {
      block.storage -= offset * element_size(tensor);
    }
    const bool contiguous = truth(call_method(tensor, "is_contiguous"_s));
    block.readable = block.on_cpu && host_reads_;
    block.dense = block.readable && contiguous;
    if (!contiguous) {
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
  std::optional<Block> found = block(arguments[0]);
  if (found && !found->readable) found->size = -1;
  return found ? as_tuple(*found) : none();
}

Ref TensorReader::size_of(Arguments arguments) {
  const std::optional<Block> found = block(arguments[0]);
  return signed_integer(found ? found->size : -1);
}

Ref TensorReader::set_host_reads(Arguments arguments) {
  host_reads_ = truth(arguments[0]);
  return none();
}

Ref TensorReader::set_capturing(Arguments arguments) {
  capturing_ = truth(arguments[0]);
  return none();
}

Ref TensorReader::capturing(Arguments /*arguments*/) { return Ref::share(capturing_ ? Py_True : Py_False); }

Ref TensorReader::dtype_name(PyObject* tensor) const {
  return Ref::own(PyObject_GetItem(dtype_names_, attribute(tensor, "dtype"_s)));
}

std::optional<Block> TensorReader::dense_block(PyObject* tensor) const {
  if (!is_plain(tensor) || truth(call(function_mode_enabled_))) return std::nullopt;
  const std::optional<Block> found = block(tensor);
  return found && found->dense ? found : std::nullopt;
}

Ref TensorReader::dense_value(Arguments arguments) {
  PyObject* tensor = arguments[0];
  const std::optional<Block> found = dense_block(tensor);
  if (!found) return none();
  const Ref shape = Ref::own(PySequence_Tuple(attribute(tensor, "shape"_s)));
  return named_tuple(value_class_, integer(digest_at(found->start, found->size)), dtype_name(tensor), shape);
}

Ref TensorReader::dense_numbers(Arguments arguments) {
  PyObject* tensor = arguments[0];
  const std::size_t most = arguments[1] == Py_None ? SIZE_MAX : checked(PyLong_AsSize_t(arguments[1]));
  const std::optional<Block> found = dense_block(tensor);
  if (!found || truth(call_method(tensor, "is_neg"_s))) return none();
  const std::string dtype = as_text(dtype_name(tensor));
  if (dtype == "float32") return leading_numbers<float>(*found, most);
  if (dtype == "float64") return leading_numbers<double>(*found, most);
  if (dtype == "int64") return leading_numbers<std::int64_t>(*found, most);
  return none();
}

void add_tensor_reader(PyObject* module) {
  using Reader = Class<TensorReader>;
  Reader::add(
      module, "samebits.TensorReader",
      {Reader::method<&TensorReader::block_of>("block_of"), Reader::method<&TensorReader::dense_value>("dense_value"),
       Reader::method<&TensorReader::dense_numbers>("dense_numbers"), Reader::method<&TensorReader::size_of>("size_of"),
       Reader::method<&TensorReader::set_host_reads>("set_host_reads"),
       Reader::method<&TensorReader::set_capturing>("set_capturing"),
       Reader::method<&TensorReader::capturing>("capturing")});
}

}  // namespace samebits::python
