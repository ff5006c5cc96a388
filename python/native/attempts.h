// Remembers what became of the call that a hook passes on, so that a hook which fails can be gone around.
#pragma once

#include <Python.h>

namespace samebits::python {

void add_attempt(PyObject* module);

}  // namespace samebits::python
