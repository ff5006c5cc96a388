// Where a PyTorch tensor keeps its elements. Tensors are queried through their Python attributes, so that one build
// serves every release of PyTorch.
#pragma once

#include <optional>

#include "python/native/binding.h"

namespace samebits::python {

// A transposed or expanded tensor has the block of the one that it views, and so gets the same digest.
struct Block {
  std::uintptr_t storage = 0;
  std::uintptr_t start = 0;
  std::int64_t size = 0;  // in bytes; -1 where the elements have gaps between them
  bool on_cpu = true;
  bool readable = true;  // by the host, for its digest
  bool dense = true;     // readable, and in row-major order
};

class TensorReader {
 public:
  // Takes the torch module, the function that tells whether a subclass's instance has memory, the mapping from types
  // to their names, and the class Value.
  explicit TensorReader(Arguments arguments);

  bool is_tensor(PyObject* object) const { return PyType_IsSubtype(Py_TYPE(object), tensor_class()) != 0; }
  bool is_parameter(PyObject* object) const { return reinterpret_cast<PyObject*>(Py_TYPE(object)) == parameter_; }
  std::optional<Block> block(PyObject* tensor) const;
  Ref dtype_name(PyObject* tensor) const;
  bool is_capturing() const { return capturing_; }

  Ref block_of(Arguments arguments);
  Ref size_of(Arguments arguments);
  Ref set_host_reads(Arguments arguments);
  Ref set_capturing(Arguments arguments);
  Ref capturing(Arguments arguments);
  Ref dense_value(Arguments arguments);
  Ref dense_numbers(Arguments arguments);

 private:
  PyTypeObject* tensor_class() const { return reinterpret_cast<PyTypeObject*>(tensor_.get()); }

  bool is_plain(PyObject* tensor) const { return Py_TYPE(tensor) == tensor_class() || is_parameter(tensor); }
  std::optional<Block> dense_block(PyObject* tensor) const;

  Ref tensor_, parameter_, function_mode_enabled_, has_memory_, dtype_names_, value_class_;
  bool host_reads_ = true;
  bool capturing_ = false;
};

// 0 for sparse and opaque layouts, which have no address.
std::uintptr_t data_address(PyObject* tensor);
std::int64_t byte_count(PyObject* tensor);
trace::Shape shape_of(PyObject* tensor);
Ref as_tuple(const Block& block);

void add_tensor_reader(PyObject* module);

}  // namespace samebits::python
