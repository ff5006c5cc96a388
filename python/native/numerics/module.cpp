// The extension samebits.numerics._native: the kernels of ops/nn, with their arguments converted by type.
#include <hwy/targets.h>

#include <tuple>

#include "ops/nn/attention.h"
#include "ops/nn/convolution.h"
#include "ops/nn/elementwise.h"
#include "ops/nn/norms.h"
#include "ops/nn/pooling.h"
#include "ops/nn/primitives.h"
#include "ops/nn/softmax.h"
#include "python/native/numerics/call_watch.h"
#include "python/native/numerics/torch_host.h"

namespace samebits::python {
namespace {

namespace nn = ops::nn;

template <class T>
T converted(PyObject* object);

template <class T>
T item(PyObject* sequence, Py_ssize_t index) {
  return converted<T>(Ref::own(PySequence_GetItem(sequence, index)));
}

template <class T>
T converted(PyObject* object) {
  if constexpr (std::is_same_v<T, nn::Array>) {
    return array_of(object);
  } else if constexpr (std::is_same_v<T, nn::OptionalArray>) {
    return object == Py_None ? T() : array_of(object);
  } else if constexpr (std::is_same_v<T, nn::Operand>) {
    return PyFloat_Check(object) || PyLong_Check(object) ? T(converted<double>(object)) : T(array_of(object));
  } else if constexpr (std::is_same_v<T, bool>) {
    return truth(object);
  } else if constexpr (std::is_same_v<T, double>) {
    return checked(PyFloat_AsDouble(object));
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    return low_bits(object);
  } else if constexpr (std::is_same_v<T, std::int64_t> || std::is_enum_v<T>) {
    return static_cast<T>(as_signed(object));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return as_text(object);
  } else if constexpr (std::is_same_v<T, nn::Window>) {
    return {item<std::int64_t>(object, 0), item<std::int64_t>(object, 1), item<std::int64_t>(object, 2)};
  } else if constexpr (std::is_same_v<T, nn::Sliding>) {
    return {item<ops::Shape>(object, 0), item<ops::Shape>(object, 1), item<ops::Shape>(object, 2),
            item<std::int64_t>(object, 3)};
  } else {
    T items;
    items.reserve(checked(PyObject_Size(object)));
    for_each(object, [&](PyObject* each) { items.push_back(converted<typename T::value_type>(each)); });
    return items;
  }
}

// The GIL is not retaken in a destructor, because Python may end a daemon thread at that point by unwinding its stack.
void run_without_gil(const std::function<void(nn::Workers&)>& kernel) {
  TorchThreads threads;
  std::exception_ptr failure;
  PyThreadState* state = PyEval_SaveThread();
  try {
    kernel(threads);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  PyEval_RestoreThread(state);
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::out_of_range& error) {
    raise(PyExc_IndexError, error.what());
  }
}

template <class... Parameters>
Ref call_kernel(void (*kernel)(nn::Workers&, Parameters...), Arguments arguments) {
  if (arguments.size() != sizeof...(Parameters)) raise(PyExc_TypeError, "the kernel takes another number of arguments");
  const auto values = [&]<std::size_t... i>(std::index_sequence<i...>) {
    return std::tuple{converted<std::decay_t<Parameters>>(arguments[i])...};
  }
  (std::index_sequence_for<Parameters...>());
  run_without_gil(
      [&](nn::Workers& workers) { std::apply([&](const auto&... each) { kernel(workers, each...); }, values); });
  return none();
}

template <auto kKernel>
Ref bound(Arguments arguments) {
  return call_kernel(kKernel, arguments);
}

// Takes Highway's name of the widest target to use, or None for no limit. Returns the name of the one now in use.
Ref limit_simd(Arguments arguments) {
  hwy::DisableTargets(0);
  std::int64_t wider = 0;
  for (std::int64_t rest = arguments[0] == Py_None ? 0 : HWY_TARGETS; (rest & (rest - 1)) != 0; rest &= rest - 1) {
    if (hwy::TargetName(rest & -rest) == as_text(arguments[0])) break;
    wider |= rest & -rest;
  }
  hwy::DisableTargets(wider);
  const std::int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  return Ref::own(PyUnicode_FromString(hwy::TargetName(usable & -usable)));
}

Ref make_numerics_module() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", nullptr, -1};
  prepare_unwinder();
  Ref module = Ref::own(PyModule_Create(&definition));
  add_function<use_torch>(module, "use_torch");
  add_function<watch_calls>(module, "watch_calls");
  add_function<limit_simd>(module, "limit_simd");
  add_function<bound<nn::apply>>(module, "apply");
  add_function<bound<nn::sum>>(module, "sum");
  add_function<bound<nn::scan>>(module, "scan");
  add_function<bound<nn::matmul>>(module, "matmul");
  add_function<bound<nn::add_rows>>(module, "add_rows");
  add_function<bound<nn::draw>>(module, "draw");
  add_function<bound<nn::softmax>>(module, "softmax");
  add_function<bound<nn::softmax_backward>>(module, "softmax_backward");
  add_function<bound<nn::attention>>(module, "attention");
  add_function<bound<nn::attention_backward>>(module, "attention_backward");
  add_function<bound<nn::layer_norm>>(module, "layer_norm");
  add_function<bound<nn::layer_norm_backward>>(module, "layer_norm_backward");
  add_function<bound<nn::group_norm>>(module, "group_norm");
  add_function<bound<nn::group_norm_backward>>(module, "group_norm_backward");
  add_function<bound<nn::batch_norm>>(module, "batch_norm");
  add_function<bound<nn::batch_norm_backward>>(module, "batch_norm_backward");
  add_function<bound<nn::convolve>>(module, "convolve");
  add_function<bound<nn::convolve_transposed>>(module, "convolve_transposed");
  add_function<bound<nn::convolve_for_weight>>(module, "convolve_for_weight");
  add_function<bound<nn::average_pool>>(module, "average_pool");
  add_function<bound<nn::average_pool_backward>>(module, "average_pool_backward");
  return module;
}

}  // namespace
}  // namespace samebits::python

PyMODINIT_FUNC PyInit__native() { return samebits::python::result_for_python(samebits::python::make_numerics_module); }
