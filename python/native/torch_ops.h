// The body of the dispatch mode that records each of PyTorch's ops: its site, and digests of its inputs and results.
//
// It handles the common case, dense tensors in the host's memory. For everything else, and for what happens once per
// site or schema, it calls the methods of its owner, the OpRecorder of samebits/adapters/torch/ops.py.
#pragma once

#include "python/native/objects.h"

namespace samebits::python {

void add_op_dispatcher(PyObject* module);

}  // namespace samebits::python
