// Python objects in C++: an owning reference, and the few operations that the recorder needs.
//
// Only CPython's stable ABI of version 3.10 is used, so one build loads in every later version. Everything here runs
// with the GIL held. A call into Python may let another thread run, so no iterator may be kept across one.
#pragma once

#include <Python.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace samebits::python {

// A Python exception is set, and is on its way back to the interpreter.
struct Raised : std::exception {};

[[noreturn]] inline void raise(PyObject* type, const std::string& message) {
  PyErr_SetString(type, message.c_str());
  throw Raised();
}

// For the results of C functions that return -1 when they fail.
template <class T>
T checked(T result) {
  if (result == static_cast<T>(-1) && PyErr_Occurred() != nullptr) throw Raised();
  return result;
}

class Ref {
 public:
  Ref() = default;
  Ref(const Ref& other) : object_(other.object_) { Py_XINCREF(object_); }
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  // When Python shuts down, it ends daemon threads by unwinding their stacks without the GIL.
  ~Ref() {
    if (object_ != nullptr && Py_IsInitialized() != 0) Py_DECREF(object_);
  }

  // Takes the result of a C function that returns a new reference, or null when it fails.
  static Ref own(PyObject* object) {
    if (object == nullptr) throw Raised();
    return Ref(object);
  }
  static Ref share(PyObject* object) {
    Py_XINCREF(object);
    return Ref(object);
  }

  operator PyObject*() const { return object_; }
  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }

 private:
  explicit Ref(PyObject* object) : object_(object) {}

  PyObject* object_ = nullptr;
};

template <std::size_t kSize>
struct Literal {
  constexpr Literal(const char (&literal)[kSize]) { std::copy_n(literal, kSize, text); }
  char text[kSize]{};
};

// "name"_s is the interned Python string, made once.
template <Literal kLiteral>
PyObject* operator""_s() {
  static PyObject* const interned = Ref::own(PyUnicode_InternFromString(kLiteral.text)).release();
  return interned;
}

inline Ref none() { return Ref::share(Py_None); }
inline Ref integer(std::uint64_t number) { return Ref::own(PyLong_FromUnsignedLongLong(number)); }
inline Ref signed_integer(std::int64_t number) { return Ref::own(PyLong_FromLongLong(number)); }

inline bool truth(PyObject* object) {
  return object == Py_True || (object != Py_False && checked(PyObject_IsTrue(object)) != 0);
}
// The low 64 bits of an integer.
inline std::uint64_t low_bits(PyObject* object) { return checked(PyLong_AsUnsignedLongLongMask(object)); }
inline std::int64_t as_signed(PyObject* object) { return checked(PyLong_AsLongLong(object)); }

// Gives `use` the UTF-8 of a string. `errors` names the handler for lone surrogates.
template <class Use>
auto with_utf8(PyObject* text, const char* errors, Use use) {
  Py_ssize_t size = 0;
  if (const char* bytes = PyUnicode_AsUTF8AndSize(text, &size)) return use(std::string_view(bytes, size));
  if (PyErr_ExceptionMatches(PyExc_UnicodeEncodeError) == 0) throw Raised();
  PyErr_Clear();
  const Ref encoded = Ref::own(PyUnicode_AsEncodedString(text, "utf-8", errors));
  return use(std::string_view(PyBytes_AsString(encoded), PyBytes_Size(encoded)));
}

inline std::string as_text(PyObject* text) {
  return with_utf8(text, "replace", [](std::string_view bytes) { return std::string(bytes); });
}

inline Ref attribute(PyObject* object, PyObject* name) { return Ref::own(PyObject_GetAttr(object, name)); }
inline void set_attribute(PyObject* object, PyObject* name, PyObject* value) {
  checked(PyObject_SetAttr(object, name, value));
}

template <class... Objects>
Ref call(PyObject* function, const Objects&... arguments) {
  return Ref::own(PyObject_CallFunctionObjArgs(function, static_cast<PyObject*>(arguments)..., nullptr));
}

template <class... Objects>
Ref call_method(PyObject* object, PyObject* name, const Objects&... arguments) {
  return Ref::own(PyObject_CallMethodObjArgs(object, name, static_cast<PyObject*>(arguments)..., nullptr));
}

template <class... Objects>
Ref tuple(const Objects&... items) {
  return Ref::own(PyTuple_Pack(sizeof...(items), static_cast<PyObject*>(items)...));
}

// An instance of a NamedTuple class, without the Python code of its constructor.
template <class... Objects>
Ref named_tuple(PyObject* type, const Objects&... items) {
  static PyObject* const make = attribute(reinterpret_cast<PyObject*>(&PyTuple_Type), "__new__"_s).release();
  return call(make, type, tuple(items...));
}

// Null if the dictionary lacks the key.
inline Ref find_item(PyObject* dictionary, PyObject* key) {
  PyObject* value = PyDict_GetItemWithError(dictionary, key);
  if (value == nullptr && PyErr_Occurred() != nullptr) throw Raised();
  return Ref::share(value);
}

// Calls `visit` with each item of a list, a tuple or any other iterable. A list may change meanwhile.
template <class Visit>
void for_each(PyObject* items, Visit visit) {
  if (PyTuple_Check(items)) {
    for (Py_ssize_t index = 0, size = PyTuple_Size(items); index < size; ++index) visit(PyTuple_GetItem(items, index));
  } else if (PyList_CheckExact(items)) {
    for (Py_ssize_t index = 0; index < PyList_Size(items); ++index) visit(Ref::share(PyList_GetItem(items, index)));
  } else {
    const Ref iterator = Ref::own(PyObject_GetIter(items));
    while (PyObject* item = PyIter_Next(iterator)) visit(Ref::own(item));
    if (PyErr_Occurred() != nullptr) throw Raised();
  }
}

// Takes the exception that is set, as `except Exception as error` would. Others, such as KeyboardInterrupt, go on.
inline Ref catch_exception() {
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw Raised();
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Ref::own(error);
}

}  // namespace samebits::python
