#include "ops/nn/convolution.h"

#include <array>
#include <cstring>

#include "ops/backend.h"
#include "ops/nn/contraction.h"

namespace samebits::ops::nn {
namespace {

constexpr int kSpatial = 3;
using Triple = std::array<int64_t, kSpatial>;

// Two leading axes and three spatial ones. Those that an array lacks come first, with length 1.
struct Volume {
  explicit Volume(const Array& array)
      : data(array.data), lengths{array.shape[0], array.shape[1]}, steps{array.strides[0], array.strides[1]} {
    std::copy_backward(array.shape.begin() + 2, array.shape.end(), sizes.end());
    std::copy_backward(array.strides.begin() + 2, array.strides.end(), strides.end());
  }

  void* data;
  std::array<int64_t, 2> lengths, steps;
  Triple sizes = {1, 1, 1};
  Triple strides = {0, 0, 0};
};

Triple triple(const Shape& values, int64_t missing) {
  Triple all = {missing, missing, missing};
  std::copy_backward(values.begin(), values.end(), all.end());
  return all;
}

// The offsets start, start + step, ... along one axis.
struct Progression {
  int64_t count;
  int64_t step;
  int64_t start = 0;
};

// The offsets of a leading axis and three spatial ones, in row-major order.
Shape offsets(Progression outer, const std::array<Progression, kSpatial>& axes) {
  const auto [depth, height, width] = axes;
  Shape all(outer.count * depth.count * height.count * width.count);
  int64_t* next = all.data();
  for (int64_t n = 0; n < outer.count; ++n) {
    for (int64_t z = 0; z < depth.count; ++z) {
      for (int64_t y = 0; y < height.count; ++y) {
        const int64_t row =
            n * outer.step + depth.start + z * depth.step + height.start + y * height.step + width.start;
        for (int64_t x = 0; x < width.count; ++x) *next++ = row + x * width.step;
      }
    }
  }
  return all;
}

template <class Along>
Shape offsets_by(Progression outer, const Along& along) {
  return offsets(outer, {along(0), along(1), along(2)});
}

// Those of every position, for each index of one leading axis.
Shape positions_of(const Volume& volume, int leading) {
  return offsets_by({volume.lengths[leading], volume.steps[leading]}, [&](int axis) {
    return Progression{volume.sizes[axis], volume.strides[axis]};
  });
}

// A volume with zeros around it. It is copied only if it needs any.
class Padded {
 public:
  Padded(Workers& workers, DType dtype, const Volume& source, const Triple& before, const Triple& after)
      : volume(source) {
    if (before == Triple{} && after == Triple{}) return;
    int64_t plane = 1;
    int64_t corner = 0;
    for (int axis = kSpatial - 1; axis >= 0; --axis) {
      volume.sizes[axis] += before[axis] + after[axis];
      volume.strides[axis] = plane;
      corner += before[axis] * plane;
      plane *= volume.sizes[axis];
    }
    volume.steps = {source.lengths[1] * plane, plane};
    const int64_t planes = source.lengths[0] * source.lengths[1];
    memory_ = scratch<std::byte>(planes * plane * static_cast<int64_t>(size_of(dtype)));
    volume.data = memory_.get();
    with_real_type(dtype, [&]<class T>(T) {
      workers.split(source.lengths[0], 4 * volume.steps[0], [&](int64_t begin, int64_t end) {
        for (int64_t member = begin; member < end; ++member) {
          T* to = static_cast<T*>(volume.data) + member * volume.steps[0];
          std::fill_n(to, volume.steps[0], T{0});
          copy_member(source, static_cast<const T*>(source.data) + member * source.steps[0], to + corner);
        }
      });
    });
  }

  Volume volume;

 private:
  template <class T>
  void copy_member(const Volume source, const T* __restrict from, T* __restrict to) const {
    const int64_t width = source.sizes[2];
    for (int64_t channel = 0; channel < source.lengths[1]; ++channel) {
      for (int64_t z = 0; z < source.sizes[0]; ++z) {
        const T* row = from + channel * source.steps[1] + z * source.strides[0];
        T* padded_row = to + channel * volume.steps[1] + z * volume.strides[0];
        for (int64_t y = 0; y < source.sizes[1]; ++y, row += source.strides[1], padded_row += volume.strides[1]) {
          int64_t x = 0;
          for (; source.strides[2] == 1 && x + 4 <= width; x += 4) std::memcpy(padded_row + x, row + x, 4 * sizeof(T));
          for (; x < width; ++x) padded_row[x] = row[x * source.strides[2]];
        }
      }
    }
  }

  hwy::AlignedFreeUniquePtr<std::byte[]> memory_;
};

const Array& checked_input(const Array& x, const Array& weight, const Array& y, const Sliding& sliding) {
  require(x.rank() > 2 && x.rank() <= 2 + kSpatial && weight.rank() == x.rank() && y.rank() == x.rank(),
          "a convolution takes tensors of three, four or five dimensions alike");
  require(x.dtype == weight.dtype && x.dtype == y.dtype, "the input and the weight must have the same dtype");
  require(sliding.groups > 0 && weight.shape[0] % sliding.groups == 0, "the groups must divide the channels");
  require(x.shape[0] == y.shape[0] && x.shape[1] == weight.shape[1] * sliding.groups && y.shape[1] == weight.shape[0],
          "the channels of the input and the weight do not match");
  for (const Shape* values : {&sliding.stride, &sliding.padding, &sliding.dilation}) {
    const int64_t least = values == &sliding.padding ? 0 : 1;
    require(std::ssize(*values) == x.rank() - 2 && *std::min_element(values->begin(), values->end()) >= least,
            "each axis needs a positive stride and dilation, and a padding that is not negative");
  }
  return x;
}

class Convolution {
 public:
  Convolution(Workers& workers, const Array& x, const Array& weight, const Array& y, const Sliding& sliding)
      : workers_(workers),
        dtype_(x.dtype),
        x_(checked_input(x, weight, y, sliding)),
        weight_(weight),
        y_(y),
        stride_(triple(sliding.stride, 1)),
        padding_(triple(sliding.padding, 0)),
        dilation_(triple(sliding.dilation, 1)),
        groups_(sliding.groups),
        inputs_(weight.shape[1]),
        outputs_(weight.shape[0] / sliding.groups) {}

  void to_output(const OptionalArray& bias) const {
    require_dense(bias, dtype_, groups_ * outputs_);
    const Padded x = padded_input();
    contract(workers_, {.dtype = dtype_,
                        .groups = groups_,
                        .columns = outputs_,
                        .a = {x.volume.data, inputs_ * x.volume.steps[1]},
                        .b = weights_by_output(),
                        .c = y_by_output(),
                        .bias = data_or_null<void>(bias),
                        .a_rows = windows(x.volume),
                        .c_rows = positions_of(y_, 0),
                        .a_terms = taps(x.volume),
                        .b_terms = positions_of(weight_, 1)});
  }

  void to_weight() const {
    const Padded x = padded_input();
    contract(workers_, {.dtype = dtype_,
                        .groups = groups_,
                        .columns = outputs_,
                        .a = {x.volume.data, inputs_ * x.volume.steps[1]},
                        .b = y_by_output(),
                        .c = weights_by_output(),
                        .a_rows = taps(x.volume),
                        .c_rows = positions_of(weight_, 1),
                        .a_terms = windows(x.volume),
                        .b_terms = positions_of(y_, 0)});
  }

  // Positions of x that are a whole number of strides apart meet the same taps, so each such phase is one contraction.
  void to_input(const OptionalArray& bias) const {
    require_dense(bias, dtype_, groups_ * inputs_);
    Triple before, after;
    for (int axis = 0; axis < kSpatial; ++axis) {
      before[axis] = std::max<int64_t>(reach(axis) - padding_[axis], 0) / stride_[axis];
      after[axis] = std::max<int64_t>((x_.sizes[axis] - 1 + padding_[axis]) / stride_[axis] + 1 - y_.sizes[axis], 0);
    }
    const Padded padded(workers_, dtype_, y_, before, after);
    const Volume& y = padded.volume;
    const auto phases = [&](int axis) { return std::min(stride_[axis], x_.sizes[axis]); };
    for (int64_t index = 0; index < phases(0) * phases(1) * phases(2); ++index) {
      const Triple phase = {index / phases(2) / phases(1), index / phases(2) % phases(1), index % phases(2)};
      std::array<Progression, kSpatial> x_rows{}, y_rows{}, y_terms{}, weight_terms{};
      for (int axis = 0; axis < kSpatial; ++axis) {
        const int64_t count = ceil_divide(x_.sizes[axis] - phase[axis], stride_[axis]);
        const Progression tap = taps_of_phase(axis, phase[axis]);
        const int64_t first = (phase[axis] + padding_[axis] - tap.start * dilation_[axis]) / stride_[axis];
        x_rows[axis] = {count, stride_[axis] * x_.strides[axis], phase[axis] * x_.strides[axis]};
        y_rows[axis] = {count, y.strides[axis]};
        y_terms[axis] = {tap.count, -tap.step * dilation_[axis] / stride_[axis] * y.strides[axis],
                         (first + before[axis]) * y.strides[axis]};
        weight_terms[axis] = {tap.count, tap.step * weight_.strides[axis], tap.start * weight_.strides[axis]};
      }
      contract(workers_, {.dtype = dtype_,
                          .groups = groups_,
                          .columns = inputs_,
                          .a = {y.data, outputs_ * y.steps[1]},
                          .b = {weight_.data, outputs_ * weight_.steps[0], weight_.steps[1]},
                          .c = {x_.data, inputs_ * x_.steps[1], x_.steps[1]},
                          .bias = data_or_null<void>(bias),
                          .a_rows = offsets({y.lengths[0], y.steps[0]}, y_rows),
                          .c_rows = offsets({x_.lengths[0], x_.steps[0]}, x_rows),
                          .a_terms = offsets({outputs_, y.steps[1]}, y_terms),
                          .b_terms = offsets({outputs_, weight_.steps[0]}, weight_terms)});
    }
  }

 private:
  // From a window's first tap to its last.
  int64_t reach(int axis) const { return (weight_.sizes[axis] - 1) * dilation_[axis]; }

  Placed weights_by_output() const { return {weight_.data, outputs_ * weight_.steps[0], weight_.steps[0]}; }
  Placed y_by_output() const { return {y_.data, outputs_ * y_.steps[1], y_.steps[1]}; }

  Padded padded_input() const {
    Triple after;
    for (int axis = 0; axis < kSpatial; ++axis) {
      const int64_t last = (y_.sizes[axis] - 1) * stride_[axis] + reach(axis) - padding_[axis];
      after[axis] = std::max<int64_t>(last + 1 - x_.sizes[axis], 0);
    }
    return {workers_, dtype_, x_, padding_, after};
  }

  // Where each window starts.
  Shape windows(const Volume& x) const {
    return offsets_by({x.lengths[0], x.steps[0]}, [&](int axis) {
      return Progression{y_.sizes[axis], stride_[axis] * x.strides[axis]};
    });
  }

  // Where each element of a window lies, from the window's start.
  Shape taps(const Volume& x) const {
    return offsets_by({inputs_, x.steps[1]}, [&](int axis) {
      return Progression{weight_.sizes[axis], dilation_[axis] * x.strides[axis]};
    });
  }

  // The indices of the taps that fall on a phase's positions.
  Progression taps_of_phase(int axis, int64_t phase) const {
    Progression taps{0, 0};
    for (int64_t tap = 0; tap < weight_.sizes[axis]; ++tap) {
      if ((phase + padding_[axis] - tap * dilation_[axis]) % stride_[axis] != 0) continue;
      if (taps.count == 0) taps.start = tap;
      if (taps.count == 1) taps.step = tap - taps.start;
      ++taps.count;
    }
    return taps;
  }

  Workers& workers_;
  DType dtype_;
  Volume x_, weight_, y_;
  Triple stride_, padding_, dilation_;
  int64_t groups_;
  int64_t inputs_, outputs_;  // channels in a group
};

}  // namespace

void convolve(Workers& workers, const Array& y, const Array& x, const Array& weight, const OptionalArray& bias,
              const Sliding& sliding) {
  Convolution(workers, x, weight, y, sliding).to_output(bias);
}

void convolve_transposed(Workers& workers, const Array& x, const Array& y, const Array& weight,
                         const OptionalArray& bias, const Sliding& sliding) {
  Convolution(workers, x, weight, y, sliding).to_input(bias);
}

void convolve_for_weight(Workers& workers, const Array& weight, const Array& x, const Array& y,
                         const Sliding& sliding) {
  Convolution(workers, x, weight, y, sliding).to_weight();
}

}  // namespace samebits::ops::nn
