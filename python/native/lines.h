// Gathers what a program writes to a stream into lines. print() writes each of its arguments separately.
#pragma once

#include "python/native/objects.h"

namespace samebits::python {

void add_line_splitter(PyObject* module);

}  // namespace samebits::python
