// The search is greedy: a change of the inputs is kept if the fault still shows. A fault that depends on scheduling
// must show in one attempt of twenty. Its final inputs are several times as large as the smallest that worked, so that
// it also shows on other machines.
#include "src/capsule/shrink.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "ops/backend.h"
#include "ops/oracle.h"

namespace samebits::capsule {
namespace {

using Clock = std::chrono::steady_clock;
using ops::Tensor;

constexpr int kRaceAttempts = 12;
constexpr int kRaceHits = 6;
constexpr int kMissesWhenSmaller = 114;
constexpr int kMissesAtEqualSize = 1000;  // other values make a race no rarer, but a busy machine does
constexpr std::int64_t kRaceMargin = 4;
constexpr std::chrono::seconds kShrinkingTime(30);
constexpr std::chrono::seconds kSwappingTime(10);
// A small set of values may miss a fault by chance, so more seeds are tried for small inputs.
constexpr std::int64_t kFewElements = 4096;
constexpr int kSeedsForFew = 64;
constexpr int kSeedsForMany = 16;
constexpr int kSeedsForRaces = 2;
constexpr std::uint64_t kLargestInteger = 64;

// Axes of the inputs that must keep one length.
struct Dimension {
  std::vector<std::pair<std::size_t, std::size_t>> axes;  // (input, axis)
  bool indexed = false;                                   // the second input holds positions along it
};

std::size_t rank(const Tensor& tensor) { return tensor.shape().size(); }

// The axes that broadcasting pairs up, ignoring the last `trailing` axes of each input.
std::vector<Dimension> aligned_dimensions(const std::vector<Tensor>& inputs, std::size_t trailing) {
  std::vector<Dimension> dimensions;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    const std::size_t count = rank(inputs[input]) - trailing;
    dimensions.resize(std::max(dimensions.size(), count));
    for (std::size_t axis = 0; axis < count; ++axis) {
      if (inputs[input].shape()[axis] > 1) dimensions[count - 1 - axis].axes.emplace_back(input, axis);
    }
  }
  std::erase_if(dimensions, [](const Dimension& dimension) { return dimension.axes.empty(); });
  std::reverse(dimensions.begin(), dimensions.end());
  return dimensions;
}

std::vector<Dimension> product_dimensions(const ops::Attributes& attributes, const std::vector<Tensor>& inputs) {
  const auto rows = [&](std::size_t input, bool transposed) {
    return std::make_pair(input, rank(inputs[input]) - (transposed ? 1 : 2));
  };
  std::vector<Dimension> dimensions = aligned_dimensions(inputs, 2);
  dimensions.push_back({{rows(0, attributes.transpose_a)}});
  dimensions.push_back({{rows(1, !attributes.transpose_b)}});
  dimensions.push_back({{rows(0, !attributes.transpose_a), rows(1, attributes.transpose_b)}});
  return dimensions;
}

std::vector<Dimension> indexing_dimensions(const std::vector<Tensor>& inputs) {
  std::vector<Dimension> dimensions;
  for (std::size_t axis = 0; axis < rank(inputs[1]); ++axis) dimensions.push_back({{{1, axis}}});
  for (std::size_t axis = 1; axis < rank(inputs[0]); ++axis) dimensions.push_back({{{0, axis}}});
  if (inputs.size() == 3) {
    for (std::size_t axis = 0; axis < dimensions.size(); ++axis) dimensions[axis].axes.emplace_back(2, axis);
  }
  dimensions.push_back({{{0, 0}}, true});
  return dimensions;
}

std::vector<Dimension> dimensions_of(const ops::Call& call, const std::vector<Tensor>& inputs) {
  switch (call.op->kind) {
    case ops::Kind::elementwise:
    case ops::Kind::reduction:
      return aligned_dimensions(inputs, 0);
    case ops::Kind::product:
      return product_dimensions(call.attributes, inputs);
    case ops::Kind::indexing:
      return indexing_dimensions(inputs);
    case ops::Kind::layout:  // its attributes are tied to the shapes
      break;
  }
  return {};
}

std::int64_t element_count(const Inputs& inputs) {
  std::int64_t count = 0;
  for (const Tensor& tensor : inputs.tensors) count += tensor.size();
  return count;
}

// Floats in [-1, 1), or in [0, 2) for ops that need them positive. Integers from `least` up, `range` different ones.
Tensor synthesize(const ops::Type& type, bool positive, int least, std::uint64_t range, std::mt19937_64& bits) {
  std::vector<double> values(ops::element_count(type.shape));
  for (double& value : values) {
    value = ops::is_float(type.dtype) ? static_cast<double>(bits() >> 11U) * 0x1p-52 - (positive ? 0 : 1)
                                      : static_cast<double>(least + bits() % range);
  }
  return Tensor::from_doubles(type, values);
}

class Shrinker {
 public:
  Shrinker(Capsule capsule, Trial& trial)
      : capsule_(std::move(capsule)), trial_(trial), cpu_(ops::open_device("cpu", ops::Numerics::native, 1)) {}

  Capsule perform() {
    racy_ = capsule_.fault == Fault::unstable || varies();
    swap_values();
    std::vector<Capsule> stages{capsule_};
    deadline_ = Clock::now() + kShrinkingTime;
    for (std::size_t before = 0; before != stages.size();) {
      before = stages.size();
      for (const Dimension& dimension : dimensions_of(capsule_.call, capsule_.inputs.tensors)) {
        while (Clock::now() < deadline_ && shorten(dimension)) stages.push_back(capsule_);
      }
    }
    const std::int64_t enough = element_count(capsule_.inputs) * (racy_ ? kRaceMargin : 1);
    while (stages.size() > 1 && element_count(stages.back().inputs) < enough) stages.pop_back();
    capsule_ = stages.back();
    swap_values();
    return capsule_;
  }

 private:
  // Whether repeats give other results. A wrong result can come from a race too.
  bool varies() {
    for (int attempt = 0; attempt < kRaceAttempts; ++attempt) {
      if (ops::compare(trial_.attempt(capsule_.inputs.tensors).result, capsule_.sighting.result).count != 0)
        return true;
    }
    return false;
  }

  bool adopt_if_faulty(Inputs inputs, int race_misses = kMissesWhenSmaller) {
    const int needed = racy_ ? kRaceHits : 2;
    const int misses_allowed = racy_ ? race_misses : 0;
    Sighting witness;
    try {
      for (int hits = 0, misses = 0; hits < needed;) {
        Sighting sighting = trial_.attempt(inputs.tensors);
        if (sighting.shown) {
          ++hits;
          witness = std::move(sighting);
        } else if (++misses > misses_allowed || Clock::now() >= deadline_) {
          return false;
        }
      }
    } catch (const ops::Error&) {
      return false;  // the op takes no such inputs
    }
    capsule_.inputs = std::move(inputs);
    capsule_.sighting = std::move(witness);
    return true;
  }

  Inputs cut(const Dimension& dimension, std::int64_t begin, std::int64_t length) {
    Inputs inputs = capsule_.inputs;
    for (const auto& [input, axis] : dimension.axes) {
      Tensor& tensor = inputs.tensors[input];
      ops::Attributes part{
          .shape = tensor.shape(), .begin = ops::Shape(rank(tensor)), .step = ops::Shape(rank(tensor), 1)};
      part.shape[axis] = length;
      part.begin[axis] = begin;
      tensor = ops::evaluate(*cpu_, {&ops::op("slice"), part}, {&tensor, 1});
    }
    if (dimension.indexed) {
      Tensor& indices = inputs.tensors[1];
      std::vector<std::int64_t> moved(indices.size());
      for (std::int64_t i = 0; i < std::ssize(moved); ++i) {
        moved[i] = ((indices.integer_at(i) - begin) % length + length) % length;
      }
      indices = Tensor::from_integers(indices.type(), moved);
    }
    return inputs;
  }

  // Tries to keep half of the dimension. Failing that it tries three quarters, for a fault that needs both sides of the
  // middle or an awkward length.
  bool shorten(const Dimension& dimension) {
    const auto [input, axis] = dimension.axes.front();
    const std::int64_t length = capsule_.inputs.tensors[input].shape()[axis];
    for (const std::int64_t dropped : {length / 2, racy_ ? 0 : length / 4}) {
      if (dropped == 0) continue;
      if (adopt_if_faulty(cut(dimension, 0, length - dropped))) return true;
      if (!racy_ && adopt_if_faulty(cut(dimension, dropped, length - dropped))) return true;
    }
    return false;
  }

  // The synthetic values depend only on the input's type, never on the user's values.
  void replace(Inputs& inputs, std::size_t input, bool positive) {
    const ops::Type type = inputs.tensors[input].type();
    if (capsule_.call.op->kind == ops::Kind::indexing && input == 1) {
      const std::int64_t rows = std::max<std::int64_t>(inputs.tensors[0].shape()[0], 1);
      inputs.tensors[input] = synthesize(type, positive, 0, rows, bits_);
    } else {
      const bool flags = type.dtype == ops::DType::boolean;
      inputs.tensors[input] = synthesize(type, positive, flags ? 0 : 1, flags ? 2 : kLargestInteger, bits_);
    }
    inputs.synthetic[input] = true;
  }

  // Tries synthetic values for those inputs in [first, last) that have none yet.
  void swap_values(std::size_t first, std::size_t last) {
    const std::vector<bool>& synthetic = capsule_.inputs.synthetic;
    if (std::count(synthetic.begin() + first, synthetic.begin() + last, false) == 0) return;
    const int seeds = element_count(capsule_.inputs) <= kFewElements ? kSeedsForFew : kSeedsForMany;
    for (int seed = 0; seed < (racy_ ? kSeedsForRaces : seeds) && Clock::now() < deadline_; ++seed) {
      Inputs inputs = capsule_.inputs;
      for (std::size_t input = first; input < last; ++input) {
        if (!inputs.synthetic[input]) replace(inputs, input, seed % 2 == 1);
      }
      if (adopt_if_faulty(std::move(inputs), kMissesAtEqualSize)) return;
    }
  }

  void swap_values() {
    deadline_ = Clock::now() + kSwappingTime;
    const std::size_t count = capsule_.inputs.tensors.size();
    swap_values(0, count);
    for (std::size_t input = 0; count > 1 && input < count; ++input) swap_values(input, input + 1);
  }

  Capsule capsule_;
  Trial& trial_;
  std::unique_ptr<ops::Device> cpu_;
  std::mt19937_64 bits_;
  bool racy_ = false;
  Clock::time_point deadline_;  // of the current stage
};

}  // namespace

Capsule shrink(Capsule capsule, Trial& trial) { return Shrinker(std::move(capsule), trial).perform(); }

}  // namespace samebits::capsule
