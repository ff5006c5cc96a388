// What the kernels take from PyTorch: its tensors' memory and its threads. Tensors are queried through their Python
// attributes, so that one build serves every release.
#pragma once

#include "ops/nn/array.h"
#include "python/native/binding.h"

namespace samebits::python {

// Takes the torch module, and the path of the loaded library that links PyTorch's OpenMP.
Ref use_torch(Arguments arguments);

// Throws unless the object is a strided CPU tensor of a floating-point type or int64.
ops::nn::Array array_of(PyObject* tensor);

// As many threads as PyTorch would use now. They are PyTorch's own OpenMP threads, which would otherwise busy-wait and
// compete with ours.
class TorchThreads final : public ops::cpu::Workers {
 public:
  TorchThreads();
  void run(std::int64_t parts, const std::function<void(std::int64_t)>& body) override;
};

}  // namespace samebits::python
