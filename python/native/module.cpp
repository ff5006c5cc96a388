// The recorder's hot path, as the extension module that samebits/recorder/_native.pyi describes.

#include "python/native/attempts.h"
#include "python/native/binding.h"
#include "python/native/digests.h"
#include "python/native/event_writer.h"
#include "python/native/lines.h"
#include "python/native/stacks.h"
#include "python/native/torch_ops.h"
#include "python/native/torch_tensors.h"

namespace samebits::python {
namespace {

Ref make_module() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", nullptr, -1};
  prepare_unwinder();
  Ref module = Ref::own(PyModule_Create(&definition));
  checked(PyModule_AddStringConstant(module, "VERSION", SAMEBITS_VERSION));
  add_attempt(module);
  add_digests(module);
  add_event_writer(module);
  add_line_splitter(module);
  add_stacks(module);
  add_tensor_reader(module);
  add_op_dispatcher(module);
  return module;
}

}  // namespace
}  // namespace samebits::python

PyMODINIT_FUNC PyInit__native() { return samebits::python::result_for_python(samebits::python::make_module); }
