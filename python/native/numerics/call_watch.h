// Observes the calls of a callable that cannot be wrapped, such as NumPy's ufuncs, which `a @ b` reaches without
// looking up a name.
#pragma once

#include "python/native/binding.h"

namespace samebits::python {

// watch_calls(function, before): from now on `before` is called first, with the same arguments.
Ref watch_calls(Arguments arguments);

}  // namespace samebits::python
