// Finds where the program is: the site of the current call stack, whose code is calling, and the identity of this
// execution.
#pragma once

#include "python/native/objects.h"

namespace samebits::python {

void add_stacks(PyObject* module);

}  // namespace samebits::python
