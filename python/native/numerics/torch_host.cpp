#include "python/native/numerics/torch_host.h"

#include <dlfcn.h>

#include <atomic>
#include <mutex>

namespace samebits::python {
namespace {

using ops::DType;

// The entry to a parallel region in GCC's OpenMP library, which LLVM's and Intel's have too.
using ParallelRegion = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

// Kept for the life of the process.
struct Torch {
  PyObject* get_num_threads = nullptr;
  std::vector<std::pair<PyObject*, DType>> dtypes;
  ParallelRegion parallel = nullptr;  // null for a build without OpenMP
};

Torch& torch() {
  static Torch& found = *new Torch();
  return found;
}

ops::Shape sizes_of(PyObject* numbers) {
  ops::Shape sizes(checked(PyTuple_Size(numbers)));
  for (std::size_t at = 0; at < sizes.size(); ++at) sizes[at] = as_signed(PyTuple_GetItem(numbers, at));
  return sizes;
}

DType dtype_of(PyObject* tensor) {
  const Ref dtype = attribute(tensor, "dtype"_s);
  for (const auto& [object, ours] : torch().dtypes) {
    if (object == dtype.get()) return ours;
  }
  raise(PyExc_RuntimeError, "a reproducible kernel cannot take a tensor of " + as_text(Ref::own(PyObject_Str(dtype))));
}

int thread_count() {
  return torch().parallel == nullptr ? 1 : static_cast<int>(as_signed(call(torch().get_num_threads)));
}

struct Region {
  std::int64_t parts;
  const std::function<void(std::int64_t)>& body;
  std::atomic<std::int64_t> next = 0;
  std::once_flag failed;
  std::exception_ptr failure;

  static void work(void* data) {
    Region& region = *static_cast<Region*>(data);
    try {
      for (std::int64_t part = region.next++; part < region.parts; part = region.next++) region.body(part);
    } catch (const std::exception&) {
      std::call_once(region.failed, [&] { region.failure = std::current_exception(); });
    }
  }
};

}  // namespace

Ref use_torch(Arguments arguments) {
  const auto take = [&](const char* name) { return Ref::own(PyObject_GetAttrString(arguments[0], name)).release(); };
  torch().get_num_threads = take("get_num_threads");
  torch().dtypes = {{take("float32"), DType::float32},
                    {take("float64"), DType::float64},
                    {take("bfloat16"), DType::bfloat16},
                    {take("float16"), DType::float16},
                    {take("int64"), DType::int64}};
  const std::string path = with_utf8(arguments[1], "surrogateescape", [](auto bytes) { return std::string(bytes); });
  if (void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
    torch().parallel = reinterpret_cast<ParallelRegion>(dlsym(library, "GOMP_parallel"));
  }
  return none();
}

ops::nn::Array array_of(PyObject* tensor) {
  if (!truth(attribute(tensor, "is_cpu"_s))) raise(PyExc_RuntimeError, "a reproducible kernel takes only CPU tensors");
  ops::nn::Array array{PyLong_AsVoidPtr(call_method(tensor, "data_ptr"_s)), dtype_of(tensor),
                       sizes_of(attribute(tensor, "shape"_s)), sizes_of(call_method(tensor, "stride"_s))};
  if (array.data == nullptr && array.size() > 0) raise(PyExc_RuntimeError, "a tensor has no memory");
  return array;
}

TorchThreads::TorchThreads() : Workers(thread_count()) {}

// Always use the full thread count, since OpenMP destroys the threads that a smaller team does not need.
void TorchThreads::run(std::int64_t parts, const std::function<void(std::int64_t)>& body) {
  Region region{parts, body};
  torch().parallel(Region::work, &region, count(), 0);
  if (region.failure) std::rethrow_exception(region.failure);
}

}  // namespace samebits::python
