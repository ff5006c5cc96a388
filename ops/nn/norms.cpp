#include "ops/nn/norms.h"

#include <bit>
#include <cmath>

#ifndef HWY_TARGET_INCLUDE
namespace samebits::ops::nn {

enum class Norm : std::uint8_t { layer, group, batch };

// The arrays of one call, forward or backward. x is [batch, channels, plane]; a layer norm has only channels.
struct Normalisation {
  Norm norm;
  DType dtype;
  int64_t batch, channels, plane;
  int64_t groups = 1;
  const void* x;
  void* mean;
  void* inverse;
  const void* weight;
  void* out;  // the result, or the gradient of x

  const void* bias = nullptr;
  double epsilon = 0;
  bool training = true;
  double momentum = 0;
  void* running_mean = nullptr;
  void* running_variance = nullptr;

  bool backward = false;
  const void* gradient = nullptr;
  void* weight_gradient = nullptr;
  void* bias_gradient = nullptr;
};

// The gradients of a layer norm's weight and bias are added in turn over this many rows, and then by `sum`.
constexpr int64_t kRowsPerPartial = 32;

// A batch norm's task is one channel, or several where they are adjacent in memory.
constexpr int64_t kWidestTask = 32;
inline int64_t channels_per_task(const Normalisation& call) { return call.plane == 1 ? kWidestTask : 1; }

}  // namespace samebits::ops::nn
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/nn/norms.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "ops/nn/sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace samebits::ops::nn::HWY_NAMESPACE {
namespace {

template <class T>
class Norms {
 public:
  explicit Norms(const Normalisation& call)
      : call_(call),
        x_(static_cast<const T*>(call.x)),
        g_(static_cast<const T*>(call.gradient)),
        weight_(static_cast<const T*>(call.weight)),
        bias_(static_cast<const T*>(call.bias)),
        out_(static_cast<T*>(call.out)),
        mean_(static_cast<T*>(call.mean)),
        inverse_(static_cast<T*>(call.inverse)),
        weight_gradient_(static_cast<T*>(call.weight_gradient)),
        bias_gradient_(static_cast<T*>(call.bias_gradient)) {}

  void run(int64_t begin, int64_t end) const {
    const bool gathers = call_.norm == Norm::batch && (call_.training || call_.backward);
    const auto room = scratch<T>(gathers ? 2 * std::min(channels_per_task(call_), call_.channels) * gathered_row() : 0);
    for (int64_t task = begin; task < end; ++task) {
      if (call_.norm == Norm::layer) {
        call_.backward ? layer_backward(task) : layer(task);
      } else if (call_.norm == Norm::group) {
        call_.backward ? group_backward(task) : group(task);
      } else {
        call_.backward ? batch_backward(task, room.get()) : batch(task, room.get());
      }
    }
  }

 private:
  static T total(const T* x, int64_t count) {
    return sum_of<T>(count, [=](int64_t i) { return x[i]; });
  }

  // The sum of g times the normalised x.
  static T correlation(const T* g, const T* x, int64_t count, T mean, T inverse) {
    return sum_of<T>(count, [=](int64_t i) { return g[i] * (x[i] - mean); }) * inverse;
  }

  T inverse_of(double variance) const { return static_cast<T>(1 / std::sqrt(variance + call_.epsilon)); }

  // Writes statistics number `index`, and returns the sum of the squared deviations.
  T measure(const T* x, int64_t count, int64_t index) const {
    const T mean = total(x, count) / static_cast<T>(count);
    const T squares = sum_of<T>(count, [=](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    mean_[index] = mean;
    inverse_[index] = inverse_of(static_cast<double>(squares) / static_cast<double>(count));
    return squares;
  }

  T weight_of(int64_t channel) const { return weight_ == nullptr ? 1 : weight_[channel]; }

  void normalise_plane(int64_t plane, int64_t channel, int64_t statistics) const {
    const int64_t count = call_.plane;
    const T* __restrict x = x_ + plane * count;
    T* __restrict out = out_ + plane * count;
    const T mean = mean_[statistics];
    const T scale = inverse_[statistics] * weight_of(channel);
    const T shift = bias_ == nullptr ? 0 : bias_[channel];
    for (int64_t i = 0; i < count; ++i) out[i] = std::fma(x[i] - mean, scale, shift);
  }

  // The gradient of x is scale * g + slope * (x - mean) + shift.
  struct Line {
    T mean, slope, shift;
  };

  // From the sums of the weighted gradient, alone and times the normalised x.
  Line line_of(int64_t statistics, T plain, T correlated, int64_t count) const {
    const T inverse = inverse_[statistics];
    const T share = -inverse / static_cast<T>(count);
    return {mean_[statistics], correlated * inverse * share, plain * share};
  }

  void differentiate_plane(int64_t plane, T scale, const Line line) const {
    const int64_t count = call_.plane;
    const T* __restrict x = x_ + plane * count;
    const T* __restrict g = g_ + plane * count;
    T* __restrict out = out_ + plane * count;
    for (int64_t i = 0; i < count; ++i)
      out[i] = std::fma(g[i], scale, std::fma(x[i] - line.mean, line.slope, line.shift));
  }

  // A layer norm always has a weight and a bias here.
  void layer(int64_t row) const {
    const int64_t count = call_.channels;
    const T* __restrict x = x_ + row * count;
    const T* __restrict weight = weight_;
    const T* __restrict bias = bias_;
    T* __restrict out = out_ + row * count;
    measure(x, count, row);
    const T mean = mean_[row];
    const T inverse = inverse_[row];
    for (int64_t i = 0; i < count; ++i) out[i] = std::fma((x[i] - mean) * inverse, weight[i], bias[i]);
  }

  void layer_backward(int64_t partial) const {
    const int64_t count = call_.channels;
    const T* __restrict weight = weight_;
    T* __restrict weight_sums = weight_gradient_ + partial * count;
    T* __restrict bias_sums = bias_gradient_ + partial * count;
    std::fill_n(weight_sums, count, T{0});
    std::fill_n(bias_sums, count, T{0});
    for (int64_t row = partial * kRowsPerPartial; row < std::min(call_.batch, (partial + 1) * kRowsPerPartial); ++row) {
      const T* __restrict x = x_ + row * count;
      const T* __restrict g = g_ + row * count;
      const T mean = mean_[row];
      const T inverse = inverse_[row];
      for (int64_t i = 0; i < count; ++i) {
        weight_sums[i] = std::fma(g[i], (x[i] - mean) * inverse, weight_sums[i]);
        bias_sums[i] += g[i];
      }
      if (out_ == nullptr) continue;
      T* __restrict out = out_ + row * count;
      for (int64_t i = 0; i < count; ++i) out[i] = g[i] * weight[i];
      const Line line = line_of(row, total(out, count), correlation(out, x, count, mean, inverse), count);
      for (int64_t i = 0; i < count; ++i)
        out[i] = std::fma(out[i], inverse, std::fma(x[i] - mean, line.slope, line.shift));
    }
  }

  void group(int64_t index) const {
    const int64_t planes = call_.channels / call_.groups;
    measure(x_ + index * planes * call_.plane, planes * call_.plane, index);
    for (int64_t plane = index * planes; plane < (index + 1) * planes; ++plane) {
      normalise_plane(plane, plane % call_.channels, index);
    }
  }

  void group_backward(int64_t index) const {
    const int64_t planes = call_.channels / call_.groups;
    const int64_t count = call_.plane;
    T plain = 0;
    T correlated = 0;
    for (int64_t plane = index * planes; plane < (index + 1) * planes; ++plane) {
      const T* g = g_ + plane * count;
      bias_gradient_[plane] = total(g, count);
      weight_gradient_[plane] = correlation(g, x_ + plane * count, count, mean_[index], inverse_[index]);
      plain = std::fma(bias_gradient_[plane], weight_of(plane % call_.channels), plain);
      correlated = std::fma(weight_gradient_[plane], weight_of(plane % call_.channels), correlated);
    }
    const Line line = line_of(index, plain, correlated, planes * count);
    for (int64_t plane = index * planes; out_ != nullptr && plane < (index + 1) * planes; ++plane) {
      differentiate_plane(plane, inverse_[index] * weight_of(plane % call_.channels), line);
    }
  }

  // The extra line keeps rows from competing for the same sets of the cache.
  int64_t gathered_row() const { return call_.batch * call_.plane + 16; }

  // Makes the elements of each of a task's channels adjacent.
  void gather(const T* from, int64_t first, int64_t width, T* to) const {
    const int64_t count = call_.plane;
    if (count == 1)
      return cpu::transpose(call_.dtype, from + first, call_.batch, width, call_.channels, to, gathered_row());
    for (int64_t member = 0; member < call_.batch; ++member) {
      std::copy_n(from + (member * call_.channels + first) * count, count, to + member * count);
    }
  }

  void move_towards(void* running, int64_t channel, double value) const {
    if (running == nullptr) return;
    T& kept = static_cast<T*>(running)[channel];
    kept = static_cast<T>(call_.momentum * value + (1 - call_.momentum) * kept);
  }

  void batch(int64_t task, T* room) const {
    const int64_t first = task * channels_per_task(call_);
    const int64_t width = std::min(channels_per_task(call_), call_.channels - first);
    const int64_t count = call_.batch * call_.plane;
    if (call_.training) gather(x_, first, width, room);
    T means[kWidestTask], scales[kWidestTask], shifts[kWidestTask];
    for (int64_t j = 0, channel = first; j < width; ++j, ++channel) {
      if (call_.training) {
        const T squares = measure(room + j * gathered_row(), count, channel);
        move_towards(call_.running_mean, channel, mean_[channel]);
        move_towards(call_.running_variance, channel, static_cast<double>(squares) / static_cast<double>(count - 1));
      } else {
        mean_[channel] = static_cast<const T*>(call_.running_mean)[channel];
        inverse_[channel] = inverse_of(static_cast<const T*>(call_.running_variance)[channel]);
      }
      means[j] = mean_[channel];
      scales[j] = inverse_[channel] * weight_of(channel);
      shifts[j] = bias_ == nullptr ? 0 : bias_[channel];
    }
    for (int64_t plane = first; plane < call_.batch * call_.channels; plane += call_.channels) {
      if (call_.plane != 1) {
        normalise_plane(plane, first, first);
        continue;
      }
      const T* __restrict x = x_ + plane;
      T* __restrict out = out_ + plane;
      for (int64_t j = 0; j < width; ++j) out[j] = std::fma(x[j] - means[j], scales[j], shifts[j]);
    }
  }

  void batch_backward(int64_t task, T* room) const {
    const int64_t first = task * channels_per_task(call_);
    const int64_t width = std::min(channels_per_task(call_), call_.channels - first);
    const int64_t count = call_.batch * call_.plane;
    gather(g_, first, width, room);
    gather(x_, first, width, room + width * gathered_row());
    T scales[kWidestTask] = {}, means[kWidestTask] = {}, slopes[kWidestTask] = {}, shifts[kWidestTask] = {};
    for (int64_t j = 0, channel = first; j < width; ++j, ++channel) {
      const T* g = room + j * gathered_row();
      const T weight = weight_of(channel);
      bias_gradient_[channel] = total(g, count);
      weight_gradient_[channel] = correlation(g, g + width * gathered_row(), count, mean_[channel], inverse_[channel]);
      scales[j] = inverse_[channel] * weight;
      if (!call_.training) continue;
      const Line line = line_of(channel, bias_gradient_[channel] * weight, weight_gradient_[channel] * weight, count);
      means[j] = line.mean;
      slopes[j] = line.slope;
      shifts[j] = line.shift;
    }
    for (int64_t plane = first; out_ != nullptr && plane < call_.batch * call_.channels; plane += call_.channels) {
      if (call_.plane != 1) {
        differentiate_plane(plane, scales[0], {means[0], slopes[0], shifts[0]});
        continue;
      }
      const T* __restrict x = x_ + plane;
      const T* __restrict g = g_ + plane;
      T* __restrict out = out_ + plane;
      for (int64_t j = 0; j < width; ++j)
        out[j] = std::fma(g[j], scales[j], std::fma(x[j] - means[j], slopes[j], shifts[j]));
    }
  }

  const Normalisation& call_;
  const T *x_, *g_, *weight_, *bias_;
  T *out_, *mean_, *inverse_, *weight_gradient_, *bias_gradient_;
};

void normalise_range(const Normalisation& call, int64_t begin, int64_t end) {
  with_real_type(call.dtype, [&]<class T>(T) { Norms<T>(call).run(begin, end); });
}

}  // namespace
}  // namespace samebits::ops::nn::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::ops::nn {
namespace {

HWY_EXPORT(normalise_range);

// `parts` is the length of a layer norm's rows, or the number of groups.
Normalisation describe(Norm norm, const OptionalArray& out, const Array& x, const Array& mean, const Array& inverse,
                       const OptionalArray& weight, int64_t parts) {
  Normalisation call{.norm = norm,
                     .dtype = x.dtype,
                     .x = x.data,
                     .mean = mean.data,
                     .inverse = inverse.data,
                     .weight = data_or_null<void>(weight),
                     .out = data_or_null<void>(out)};
  if (norm == Norm::layer) {
    call.batch = mean.size();
    call.channels = parts;
    call.plane = 1;
  } else {
    require(x.rank() >= 2, "expected a batch of channels");
    require(parts > 0 && x.shape[1] % parts == 0, "the groups must divide the channels");
    call.batch = x.shape[0];
    call.channels = x.shape[1];
    call.plane = Array{.shape = {x.shape.begin() + 2, x.shape.end()}}.size();
    call.groups = parts;
  }
  const int64_t statistics = norm == Norm::batch ? call.channels : call.batch * call.groups;
  require_dense(x, x.dtype, call.batch * call.channels * call.plane);
  require_dense(out, x.dtype, x.size());
  require_dense(mean, x.dtype, statistics);
  require_dense(inverse, x.dtype, statistics);
  require_dense(weight, x.dtype, call.channels);
  return call;
}

void run_tasks(Workers& workers, const Normalisation& call, int64_t tasks) {
  if (tasks == 0) return;
  workers.split(tasks, 6 * call.batch * call.channels * call.plane / tasks, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(normalise_range)(call, begin, end);
  });
}

void run_forward(Workers& workers, Normalisation& call, const OptionalArray& bias, double epsilon, int64_t tasks) {
  require_dense(bias, call.dtype, call.channels);
  if (bias) call.bias = bias->data;
  call.epsilon = epsilon;
  run_tasks(workers, call, tasks);
}

void run_backward(Workers& workers, Normalisation& call, const Array& gradient, void* weight_gradient,
                  void* bias_gradient, int64_t tasks) {
  require_dense(gradient, call.dtype, call.batch * call.channels * call.plane);
  call.backward = true;
  call.gradient = gradient.data;
  call.weight_gradient = weight_gradient;
  call.bias_gradient = bias_gradient;
  run_tasks(workers, call, tasks);
}

}  // namespace

void layer_norm(Workers& workers, const Array& out, const Array& mean, const Array& inverse, const Array& x,
                const OptionalArray& weight, const OptionalArray& bias, int64_t length, double epsilon) {
  Normalisation call = describe(Norm::layer, out, x, mean, inverse, weight, length);
  with_real_type(x.dtype, [&]<class T>(T) {
    const std::vector<T> ones(weight ? 0 : length, 1);
    const std::vector<T> zeros(bias ? 0 : length, 0);
    if (!weight) call.weight = ones.data();
    call.bias = zeros.data();
    run_forward(workers, call, bias, epsilon, call.batch);
  });
}

void layer_norm_backward(Workers& workers, const OptionalArray& x_gradient, const OptionalArray& weight_gradient,
                         const OptionalArray& bias_gradient, const Array& gradient, const Array& x, const Array& mean,
                         const Array& inverse, const OptionalArray& weight, int64_t length) {
  Normalisation call = describe(Norm::layer, x_gradient, x, mean, inverse, weight, length);
  require_dense(weight_gradient, x.dtype, length);
  require_dense(bias_gradient, x.dtype, length);
  if (length == 0) return;
  with_real_type(x.dtype, [&]<class T>(T) {
    const std::vector<T> ones(weight ? 0 : length, 1);
    if (!weight) call.weight = ones.data();
    const int64_t partials = ceil_divide(call.batch, kRowsPerPartial);
    const auto sums = scratch<T>(2 * partials * length);
    run_backward(workers, call, gradient, sums.get(), sums.get() + partials * length, partials);
    const auto finish = [&](const OptionalArray& out, const void* terms) {
      if (out && partials == 0) std::fill_n(out->as<T>(), length, T{0});
      if (out && partials > 0)
        cpu::reduce_in_order(workers, x.dtype, Reducer::sum, terms, {1, partials, length}, out->data);
    };
    finish(weight_gradient, call.weight_gradient);
    finish(bias_gradient, call.bias_gradient);
  });
}

void group_norm(Workers& workers, const Array& out, const Array& mean, const Array& inverse, const Array& x,
                const OptionalArray& weight, const OptionalArray& bias, int64_t groups, double epsilon) {
  Normalisation call = describe(Norm::group, out, x, mean, inverse, weight, groups);
  run_forward(workers, call, bias, epsilon, mean.size());
}

void group_norm_backward(Workers& workers, const OptionalArray& x_gradient, const Array& weight_gradients,
                         const Array& bias_gradients, const Array& gradient, const Array& x, const Array& mean,
                         const Array& inverse, const OptionalArray& weight, int64_t groups) {
  Normalisation call = describe(Norm::group, x_gradient, x, mean, inverse, weight, groups);
  for (const Array* sums : {&weight_gradients, &bias_gradients})
    require_dense(*sums, x.dtype, call.batch * call.channels);
  run_backward(workers, call, gradient, weight_gradients.data, bias_gradients.data, mean.size());
}

void batch_norm(Workers& workers, const Array& out, const Array& mean, const Array& inverse, const Array& x,
                const OptionalArray& weight, const OptionalArray& bias, const OptionalArray& running_mean,
                const OptionalArray& running_variance, bool training, double momentum, double epsilon) {
  Normalisation call = describe(Norm::batch, out, x, mean, inverse, weight, 1);
  require_dense(running_mean, x.dtype, call.channels);
  require_dense(running_variance, x.dtype, call.channels);
  require(training || (running_mean && running_variance),
          "running_mean and running_var must be defined in evaluation mode");
  call.training = training;
  call.momentum = momentum;
  call.running_mean = data_or_null<void>(running_mean);
  call.running_variance = data_or_null<void>(running_variance);
  run_forward(workers, call, bias, epsilon, ceil_divide(call.channels, channels_per_task(call)));
}

void batch_norm_backward(Workers& workers, const OptionalArray& x_gradient, const Array& weight_gradient,
                         const Array& bias_gradient, const Array& gradient, const Array& x, const Array& mean,
                         const Array& inverse, const OptionalArray& weight, bool training) {
  Normalisation call = describe(Norm::batch, x_gradient, x, mean, inverse, weight, 1);
  for (const Array* sums : {&weight_gradient, &bias_gradient}) require_dense(*sums, x.dtype, call.channels);
  call.training = training;
  run_backward(workers, call, gradient, weight_gradient.data, bias_gradient.data,
               ceil_divide(call.channels, channels_per_task(call)));
}

}  // namespace samebits::ops::nn
#endif
