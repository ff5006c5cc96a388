// Makes C++ functions and classes callable from Python. Each takes `Arguments` and returns a `Ref`.
#pragma once

#include <memory>
#include <new>
#include <vector>

#include "audit/trace/writer.h"
#include "python/native/objects.h"

namespace samebits::python {

class Arguments {
 public:
  // `values` holds the positional arguments, and then one for each name in the tuple `keywords`, which may be null.
  Arguments(PyObject* const* values, std::size_t size, PyObject* keywords)
      : values_(values), size_(size), keywords_(keywords) {}

  std::size_t size() const { return size_; }
  std::span<PyObject* const> positional() const { return {values_, size_}; }

  PyObject* operator[](std::size_t index) const {
    if (index >= size_) raise(PyExc_TypeError, "argument " + std::to_string(index + 1) + " is missing");
    return values_[index];
  }

  // An optional argument, by position or by name. Null if it is missing or None.
  PyObject* optional(std::size_t index, PyObject* name) const {
    PyObject* found = index < size_ ? values_[index] : nullptr;
    for_each_keyword([&](PyObject* keyword, PyObject* value) {
      if (PyUnicode_Compare(keyword, name) == 0) found = value;
    });
    return found == Py_None ? nullptr : found;
  }

  template <class Visit>
  void for_each_keyword(Visit visit) const {
    const Py_ssize_t count = keywords_ == nullptr ? 0 : PyTuple_Size(keywords_);
    for (Py_ssize_t index = 0; index < count; ++index) visit(PyTuple_GetItem(keywords_, index), values_[size_ + index]);
  }

 private:
  PyObject* const* values_;
  std::size_t size_;
  PyObject* keywords_;
};

// The class of the exception that Python sees for a trace::Error.
inline PyObject* trace_error_class() {
  static PyObject* const type = Ref::own(PyErr_NewException("samebits.TraceError", nullptr, nullptr)).release();
  return type;
}

// Runs `action`, and throws its failure, if any, as a Python exception.
template <class Action>
auto raising(Action action) {
  try {
    return action();
  } catch (const Raised&) {
    throw;
  } catch (const trace::Error& error) {
    const Ref message = Ref::own(PyUnicode_DecodeFSDefault(error.what()));
    PyErr_SetObject(trace_error_class(), message);
    throw Raised();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
    throw Raised();
  } catch (const std::exception& error) {
    raise(PyExc_RuntimeError, error.what());
  }
}

template <class Action>
PyObject* result_for_python(Action action) {
  try {
    return raising(action).release();
  } catch (const Raised&) {
    return nullptr;
  }
}

// This library has its own copy of the unwinder, which initialises itself at the first throw. The system's copy calls
// into it when Python ends a daemon thread, and would abort the process if no throw had come before.
[[gnu::noinline]] inline void prepare_unwinder() {
  try {
    throw Raised();
  } catch (const Raised&) {
    return;
  }
}

using FastCall = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);

inline PyMethodDef definition(const char* name, FastCall function) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(function)), METH_FASTCALL | METH_KEYWORDS};
}

template <Ref (*kFunction)(Arguments)>
void add_function(PyObject* module, const char* name) {
  static PyMethodDef definitions[] = {
      definition(name,
                 [](PyObject*, PyObject* const* values, Py_ssize_t size, PyObject* keywords) {
                   return result_for_python([&] { return kFunction(Arguments(values, size, keywords)); });
                 }),
      {},
  };
  checked(PyModule_AddFunctions(module, definitions));
}

// A Python class whose instances each own a T. The garbage collector does not see what a T refers to, so an instance
// that is part of a cycle lives as long as the process.
template <class T>
class Class {
 public:
  template <auto kMethod>
  static PyMethodDef method(const char* name) {
    return definition(name, [](PyObject* self, PyObject* const* values, Py_ssize_t size, PyObject* keywords) {
      return result_for_python([&] { return (instance(self).value->*kMethod)(Arguments(values, size, keywords)); });
    });
  }

  // `name` is a literal of the form "samebits.Name".
  static void add(PyObject* module, const char* name, std::initializer_list<PyMethodDef> methods) {
    static std::vector<PyMethodDef>& table = *new std::vector(methods);
    table.emplace_back();
    PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void*>(&create)},
                           {Py_tp_dealloc, reinterpret_cast<void*>(&destroy)},
                           {Py_tp_methods, table.data()},
                           {}};
    PyType_Spec spec = {name, sizeof(Instance), 0, Py_TPFLAGS_DEFAULT, slots};
    type_ = reinterpret_cast<PyTypeObject*>(Ref::own(PyType_FromSpec(&spec)).release());
    checked(PyModule_AddType(module, type_));
  }

  static T& of(PyObject* object) {
    if (Py_TYPE(object) != type_) raise(PyExc_TypeError, "an object is not of the recorder's class that was expected");
    return *instance(object).value;
  }

 private:
  struct Instance {
    PyObject head;
    T* value;
  };

  static Instance& instance(PyObject* self) { return *reinterpret_cast<Instance*>(self); }

  static PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
    return result_for_python([&] {
      std::vector<PyObject*> values;
      for_each(arguments, [&](PyObject* value) { values.push_back(value); });
      auto value = std::make_unique<T>(Arguments(values.data(), values.size(), nullptr));
      Ref self = Ref::own(PyType_GenericAlloc(type, 0));
      instance(self).value = value.release();
      return self;
    });
  }

  static void destroy(PyObject* self) {
    PyTypeObject* type = Py_TYPE(self);
    delete instance(self).value;
    PyObject_Free(self);
    Py_DecRef(reinterpret_cast<PyObject*>(type));
  }

  static inline PyTypeObject* type_ = nullptr;
};

}  // namespace samebits::python
