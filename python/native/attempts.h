// Remembers the outcome of the call that a hook forwards to the original function. If the hook itself then fails, the
// recorder can use that outcome instead of calling the original again.
#pragma once

#include <Python.h>

namespace samebits::python {

void add_attempt(PyObject* module);

}  // namespace samebits::python
