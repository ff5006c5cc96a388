#include "python/native/numerics/call_watch.h"

#include <unordered_map>

namespace samebits::python {
namespace {

// The vectorcall protocol of PEP 590, which the stable ABI of 3.10 does not declare.
using VectorCall = PyObject* (*)(PyObject*, PyObject* const*, std::size_t, PyObject*);
constexpr unsigned long kHasVectorCall = 1UL << 11;
constexpr std::size_t kOffsetWord = 7;  // of tp_vectorcall_offset in PyTypeObject

struct Watched {
  VectorCall original;
  PyObject* before;
};

// Its objects are never released.
std::unordered_map<PyObject*, Watched>& watched_functions() {
  static auto& functions = *new std::unordered_map<PyObject*, Watched>;
  return functions;
}

VectorCall& entry_of(PyObject* function) {
  if ((PyType_GetFlags(Py_TYPE(function)) & kHasVectorCall) != 0) {
    const Py_ssize_t offset = reinterpret_cast<const Py_ssize_t*>(Py_TYPE(function))[kOffsetWord];
    auto& entry = *reinterpret_cast<VectorCall*>(reinterpret_cast<char*>(function) + offset);
    if (entry != nullptr) return entry;
  }
  raise(PyExc_TypeError, "only the calls of an object with a vectorcall entry can be watched");
}

PyObject* call_watched(PyObject* function, PyObject* const* values, std::size_t size, PyObject* keywords) {
  return result_for_python([&] {
    const Watched watched = watched_functions().at(function);
    Ref::own(entry_of(watched.before)(watched.before, values, size, keywords));
    return Ref::own(watched.original(function, values, size, keywords));
  });
}

}  // namespace

Ref watch_calls(Arguments arguments) {
  VectorCall& entry = entry_of(arguments[0]);
  entry_of(arguments[1]);
  if (entry != call_watched) {
    watched_functions()[Ref::share(arguments[0]).release()] = {entry, Ref::share(arguments[1]).release()};
    entry = call_watched;
  }
  return none();
}

}  // namespace samebits::python
