#include "python/native/attempts.h"

#include "python/native/binding.h"

namespace samebits::python {
namespace {

// This is in C++ so that it adds no Python frame, which would change the line that a warning names.
class Attempt {
 public:
  explicit Attempt(Arguments arguments) : original_(Ref::share(arguments[0])) {}

  Ref call(Arguments arguments) {
    const Ref args = Ref::own(PyTuple_New(static_cast<Py_ssize_t>(arguments.size())));
    Py_ssize_t at = 0;
    for (PyObject* argument : arguments.positional()) PyTuple_SetItem(args, at++, Ref::share(argument).release());
    Ref kwargs;
    arguments.for_each_keyword([&](PyObject* name, PyObject* value) {
      if (kwargs == nullptr) kwargs = Ref::own(PyDict_New());
      checked(PyDict_SetItem(kwargs, name, value));
    });
    PyObject* returned = PyObject_Call(original_, args, kwargs);
    if (returned == nullptr) {
      if (!ended_) remember_error();
      throw Raised();
    }
    Ref result = Ref::own(returned);
    if (!ended_ && result_ == nullptr) result_ = result;
    return result;
  }

  // Gives a tuple with the first result or an empty one, and the latest error or None.
  Ref outcome(Arguments /*arguments*/) {
    return tuple(result_ == nullptr ? tuple() : tuple(result_), error_ == nullptr ? none() : error_);
  }

  // Drops the result and the error. The hook may keep `call`, and an error's traceback refers to this object, so
  // holding them would leak.
  Ref end(Arguments /*arguments*/) {
    ended_ = true;
    result_ = error_ = Ref();
    return none();
  }

 private:
  void remember_error() {
    PyObject* type = nullptr;
    PyObject* error = nullptr;
    PyObject* traceback = nullptr;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    error_ = Ref::share(error);
    PyErr_Restore(type, error, traceback);
  }

  Ref original_, result_, error_;
  bool ended_ = false;
};

}  // namespace

void add_attempt(PyObject* module) {
  using Type = Class<Attempt>;
  Type::add(module, "samebits.Attempt",
            {Type::method<&Attempt::call>("call"), Type::method<&Attempt::outcome>("outcome"),
             Type::method<&Attempt::end>("end")});
}

}  // namespace samebits::python
