#include "ops/nn/pooling.h"

#include <array>

namespace samebits::ops::nn {
namespace {

class Boxes {
 public:
  Boxes(const Array& x, const Array& y, const Windows& windows) {
    const int64_t axes = std::ssize(windows);
    require(axes <= 3 && axes <= x.rank(), "pooling takes up to three of the tensor's dimensions");
    Shape pooled = x.shape;
    for (int64_t axis = 0; axis < axes; ++axis) {
      int64_t& size = pooled.end()[axis - axes];
      for (const Window& window : windows[axis]) {
        require(window.begin >= 0 && window.end <= size && window.divisor != 0, "a window lies outside the tensor");
      }
      sizes_.end()[axis - axes] = size;
      windows_.end()[axis - axes] = windows[axis];
      size = std::ssize(windows[axis]);
    }
    require(y.shape == pooled, "the pooled tensor has the wrong shape");
    require_dense(x, y.dtype, x.size());
    require_dense(y, x.dtype, y.size());
    planes = Array{.shape = {x.shape.begin(), x.shape.end() - axes}}.size();
    inputs = sizes_[0] * sizes_[1] * sizes_[2];
    outputs = std::ssize(windows_[0]) * std::ssize(windows_[1]) * std::ssize(windows_[2]);
  }

  // Calls visit(divisor, elements) for each box in turn. elements(use) calls use(offset) for each of its elements.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const Window& depth : windows_[0]) {
      for (const Window& height : windows_[1]) {
        for (const Window& width : windows_[2]) {
          visit(static_cast<double>(depth.divisor * height.divisor * width.divisor), [&](const auto& use) {
            for (int64_t z = depth.begin; z < depth.end; ++z) {
              for (int64_t y = height.begin; y < height.end; ++y) {
                for (int64_t x = width.begin; x < width.end; ++x) use((z * sizes_[1] + y) * sizes_[2] + x);
              }
            }
          });
        }
      }
    }
  }

  int64_t planes = 0;
  int64_t inputs = 0, outputs = 0;  // in each plane

 private:
  static constexpr Window kWhole[] = {{0, 1, 1}};

  std::array<int64_t, 3> sizes_ = {1, 1, 1};
  std::array<std::span<const Window>, 3> windows_ = {kWhole, kWhole, kWhole};
};

}  // namespace

void average_pool(Workers& workers, const Array& y, const Array& x, const Windows& windows) {
  const Boxes boxes(x, y, windows);
  with_real_type(x.dtype, [&]<class T>(T) {
    workers.split(boxes.planes, 16 * boxes.inputs, [&](int64_t begin, int64_t end) {
      T* next = y.as<T>() + begin * boxes.outputs;
      for (int64_t plane = begin; plane < end; ++plane) {
        const T* values = x.as<T>() + plane * boxes.inputs;
        boxes.for_each([&](double divisor, const auto& elements) {
          double total = 0;
          elements([&](int64_t offset) { total += values[offset]; });
          *next++ = static_cast<T>(total / divisor);
        });
      }
    });
  });
}

void average_pool_backward(Workers& workers, const Array& x, const Array& y, const Windows& windows) {
  const Boxes boxes(x, y, windows);
  with_real_type(x.dtype, [&]<class T>(T) {
    workers.split(boxes.planes, 16 * boxes.inputs, [&](int64_t begin, int64_t end) {
      const T* next = y.as<T>() + begin * boxes.outputs;
      for (int64_t plane = begin; plane < end; ++plane) {
        T* totals = x.as<T>() + plane * boxes.inputs;
        std::fill_n(totals, boxes.inputs, T{0});
        boxes.for_each([&](double divisor, const auto& elements) {
          const T share = *next++ / static_cast<T>(divisor);
          elements([&](int64_t offset) { totals[offset] += share; });
        });
      }
    });
  });
}

}  // namespace samebits::ops::nn
