#include "src/engine/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ops/opencl/readback.h"

namespace samebits::engine {

struct Derivation {
  ops::Call call;
  SiteId site = 0;
  std::int64_t step = 0;
  std::vector<ops::Tensor> inputs;                   // empty when they are not all scalars
  std::vector<std::shared_ptr<Derivation>> sources;  // one for each input; null for an exact one
  ops::Tensor output;
  int depth = 0;
  std::optional<trace::Branch> assessment;
};

namespace {

// Longer histories are cut, so that a running total costs neither memory nor time.
constexpr int kMostDepth = 48;

int precision_bits(ops::DType dtype) {
  if (dtype == ops::DType::float16) return 11;
  if (dtype == ops::DType::bfloat16) return 8;
  return dtype == ops::DType::float32 ? 24 : 53;
}

// Counts, and results such as pow(0.5, 3), come out the same everywhere.
bool looks_exact(double value, ops::DType dtype) {
  int exponent = 0;
  const double short_mantissa = std::ldexp(std::frexp(value, &exponent), precision_bits(dtype) / 2);
  return !std::isfinite(value) || value == std::floor(value) || short_mantissa == std::floor(short_mantissa);
}

bool rounding_may_be_open(const Derivation& derivation) {
  const ops::Op& op = *derivation.call.op;
  return (op.approximate || op.accumulates) && ops::is_float(derivation.output.dtype());
}

bool rounding_is_open(const Derivation& derivation) {
  return rounding_may_be_open(derivation) && !looks_exact(derivation.output.double_at(0), derivation.output.dtype());
}

bool compares_floats(const Derivation& derivation) {
  return derivation.output.dtype() == ops::DType::boolean && derivation.inputs.size() == 2 &&
         ops::is_float(derivation.inputs[0].dtype());
}

ops::Tensor nudged(const ops::Tensor& scalar, int direction) {
  const double value = scalar.double_at(0);
  const double ulp = std::ldexp(1.0, std::ilogb(value) + 1 - precision_bits(scalar.dtype()));
  return ops::Tensor::full(scalar.type(), value + direction * ulp);
}

// The derivations behind a predicate, each after its sources.
class History {
 public:
  explicit History(const Derivation& predicate) { add(predicate); }

  const std::vector<const Derivation*>& steps() const { return steps_; }

  // The results that change when step `moved` is one ULP off; the others stay empty.
  std::vector<ops::Tensor> replay(std::size_t moved, int direction, ops::Device& host) const {
    std::vector<ops::Tensor> changed(steps_.size());
    changed[moved] = nudged(steps_[moved]->output, direction);
    for (std::size_t at = moved + 1; at < steps_.size(); ++at) {
      const Derivation& step = *steps_[at];
      const auto is_changed = [&](const auto& source) { return source && changed[index_.at(source.get())]; };
      if (std::any_of(step.sources.begin(), step.sources.end(), is_changed)) {
        changed[at] = host.run(step.call, inputs_of(step, changed), step.output.type());
      }
    }
    return changed;
  }

  std::vector<ops::Tensor> inputs_of(const Derivation& step, const std::vector<ops::Tensor>& changed) const {
    std::vector<ops::Tensor> inputs = step.inputs;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!step.sources[i]) continue;
      if (const ops::Tensor& moved = changed[index_.at(step.sources[i].get())]) inputs[i] = moved;
    }
    return inputs;
  }

 private:
  void add(const Derivation& derivation) {
    if (index_.contains(&derivation)) return;
    for (const auto& source : derivation.sources) {
      if (source) add(*source);
    }
    index_[&derivation] = steps_.size();
    steps_.push_back(&derivation);
  }

  std::vector<const Derivation*> steps_;
  std::unordered_map<const Derivation*, std::size_t> index_;
};

// Moves each op with open rounding in turn, and records the range of the two sides of one comparison.
trace::Branch measure(const History& history, std::size_t comparison_index, ops::Device& host) {
  const auto& steps = history.steps();
  const Derivation& comparison = *steps[comparison_index];
  trace::Branch branch;
  branch.comparison = comparison.site;
  branch.dtype = ops::name(comparison.inputs[0].dtype());
  branch.left = branch.left_low = branch.left_high = comparison.inputs[0].double_at(0);
  branch.right = branch.right_low = branch.right_high = comparison.inputs[1].double_at(0);
  const auto flipped = [&](const std::vector<ops::Tensor>& changed, std::size_t at) {
    return changed[at] && changed[at].double_at(0) != steps[at]->output.double_at(0);
  };
  double widest = 0;
  for (std::size_t moved = 0; moved < comparison_index; ++moved) {
    if (!rounding_is_open(*steps[moved])) continue;
    for (const int direction : {-1, 1}) {
      const auto changed = history.replay(moved, direction, host);
      const auto sides = history.inputs_of(comparison, changed);
      const double left = sides[0].double_at(0);
      const double right = sides[1].double_at(0);
      branch.left_low = std::min(branch.left_low, left);
      branch.left_high = std::max(branch.left_high, left);
      branch.right_low = std::min(branch.right_low, right);
      branch.right_high = std::max(branch.right_high, right);
      branch.could_flip |= flipped(changed, comparison_index) && flipped(changed, steps.size() - 1);
      if (const double shift = std::abs(left - branch.left) + std::abs(right - branch.right); shift > widest) {
        widest = shift;
        branch.sensitive_op = steps[moved]->site;
      }
    }
  }
  return branch;
}

// The comparison that could flip the predicate, or else the last one.
trace::Branch weakest_comparison(const Derivation& predicate, ops::Device& host) {
  const History history(predicate);
  trace::Branch branch;
  for (std::size_t at = 0; at < history.steps().size() && !branch.could_flip; ++at) {
    if (compares_floats(*history.steps()[at])) branch = measure(history, at, host);
  }
  return branch;
}

}  // namespace

std::shared_ptr<Derivation> derive(const ops::Call& call, SiteId site, std::int64_t step, std::span<const Value> inputs,
                                   const ops::Tensor& output) {
  if (output.size() != 1) return nullptr;
  Derivation derivation{.call = call, .site = site, .step = step, .output = output};
  if (std::all_of(inputs.begin(), inputs.end(), [](const Value& input) { return input->tensor.size() == 1; })) {
    for (const Value& input : inputs) {
      const auto& source = input->derivation;
      const bool linked = source && source->step == step && source->depth < kMostDepth;
      derivation.inputs.push_back(input->tensor);
      derivation.sources.push_back(linked ? source : nullptr);
      if (linked) derivation.depth = std::max(derivation.depth, source->depth + 1);
    }
  }
  // Few scalars ever steer the run, so do not wait for a device to check whether the value looks exact.
  const bool open = ops::opencl::is_unread(output) ? rounding_may_be_open(derivation) : rounding_is_open(derivation);
  if (derivation.depth == 0 && !open && !compares_floats(derivation)) return nullptr;
  return std::make_shared<Derivation>(std::move(derivation));
}

trace::Branch assess(const ValueData& predicate, ops::Device& host) {
  trace::Branch branch;
  if (const auto& derivation = predicate.derivation) {
    if (!derivation->assessment) derivation->assessment = weakest_comparison(*derivation, host);
    branch = *derivation->assessment;
  }
  branch.taken = predicate.tensor.double_at(0) != 0;
  return branch;
}

}  // namespace samebits::engine
