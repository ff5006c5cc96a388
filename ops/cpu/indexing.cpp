#include <cstring>

#include "ops/cpu/kernels.h"
#include "ops/formulas.h"
#include "ops/host.h"

namespace samebits::ops::cpu {
namespace {

class Indices {
 public:
  explicit Indices(const Tensor& indices) : data_(indices.bytes().data()), wide_(indices.dtype() == DType::int64) {}
  std::int64_t operator[](std::int64_t i) const {
    return wide_ ? static_cast<const std::int64_t*>(data_)[i] : static_cast<const std::int32_t*>(data_)[i];
  }

 private:
  const void* data_;
  bool wide_;
};

template <class T>
void add_row(T* __restrict row, const T* __restrict update, std::int64_t width) {
  for (std::int64_t j = 0; j < width; ++j) row[j] = portable::add(row[j], update[j]);
}

// One share adds the updates in order. With more, as frameworks do it, each fills a table of its own.
template <class T>
void scatter(Workers& workers, std::int64_t shares, const Tensor& indices, const T* updates, const Blank& out) {
  const std::int64_t size = out.tensor.size();
  const std::int64_t width = size / out.tensor.shape()[0];
  const std::int64_t count = indices.size();
  const Indices rows(indices);
  std::vector<T> tables((shares - 1) * size);
  const auto add_share = [&](std::int64_t share) {
    T* table = share == 0 ? out.as<T>() : &tables[(share - 1) * size];
    const std::int64_t end = count * (share + 1) / shares;
    for (std::int64_t i = count * share / shares; i < end; ++i)
      add_row(table + rows[i] * width, updates + i * width, width);
  };
  if (shares == 1) return add_share(0);
  workers.run(shares, add_share);
  for (std::int64_t share = 1; share < shares; ++share) add_row(out.as<T>(), &tables[(share - 1) * size], size);
}

}  // namespace

Tensor gather(Workers& workers, const Tensor& x, const Tensor& indices, const Type& result) {
  Blank out(result);
  const std::int64_t width = x.size() / x.shape()[0];
  const Indices rows(indices);
  with_element_size(size_of(x.dtype()), [&]<class Bits>(Bits) {
    const Bits* table = values_of<Bits>(x);
    workers.split(indices.size(), width + 8, [&](std::int64_t begin, std::int64_t end) {
      Bits* target = out.as<Bits>();
      if (width == 1) {
        for (std::int64_t i = begin; i < end; ++i) target[i] = table[rows[i]];
      } else {
        for (std::int64_t i = begin; i < end; ++i) std::copy_n(table + rows[i] * width, width, target + i * width);
      }
    });
  });
  return std::move(out.tensor);
}

Tensor scatter_add(Workers& workers, Numerics numerics, const Tensor& x, const Tensor& indices, const Tensor& updates) {
  Blank out(x.type());
  std::memcpy(out.data, x.bytes().data(), x.bytes().size());
  // Extra tables are worth it only while they are smaller than the updates.
  const bool shared = numerics == Numerics::native && updates.size() >= kLargeAccumulation;
  const std::int64_t shares = shared ? std::clamp<std::int64_t>(updates.size() / x.size(), 1, workers.count()) : 1;
  with_working_type(x.dtype(), [&]<class T>(T) { scatter(workers, shares, indices, values_of<T>(updates), out); });
  return std::move(out.tensor);
}

}  // namespace samebits::ops::cpu
