// Sums, products and scatters. With unit roundoff u, terms whose magnitudes add up to A, and at most d roundings on the
// way from any term to the result, the error is at most d u A. That is certain but pessimistic, since errors mostly
// cancel. So a result is rounding within a bound that grows as the square root of d, and wrong beyond the certain one.
// In between it is rounding if a plain loop errs as much on the same terms, and otherwise unclassified.
#include <bit>
#include <numeric>

#include "ops/backend.h"
#include "ops/host.h"
#include "ops/oracle/tally.h"

namespace samebits::ops::oracle {
namespace {

using Wide = long double;

// The terms behind each element of a result.
class Terms {
 public:
  explicit Terms(const Case& c) : kind_(c.call.op->kind) {
    if (kind_ == Kind::reduction) {
      length_ = reduced_length(c.call.attributes, c.inputs[0].shape());
      first_ = with_reduced_axes_last(c.cpu, c.call.attributes, c.inputs[0]);
    } else {
      first_ = c.inputs[0];
      second_ = as_float64(c.cpu, c.inputs.back());
    }
    first_ = as_float64(c.cpu, first_);
    if (kind_ == Kind::product) {
      product_ = product_of(c.call.attributes, first_.shape(), second_.shape());
      length_ = product_.k;
    } else if (kind_ == Kind::indexing) {
      width_ = first_.size() / first_.shape()[0];
      updates_ = group_by_row(c.inputs[1], first_.shape()[0]);
    }
  }

  std::int64_t count(std::int64_t element) const {
    if (kind_ != Kind::indexing) return length_;
    return 1 + updates_.starts[element / width_ + 1] - updates_.starts[element / width_];
  }

  template <class Visit>
  void each(std::int64_t element, const Visit& visit) const {
    const double* a = values_of<double>(first_);
    if (kind_ == Kind::reduction) {
      for (std::int64_t i = 0; i < length_; ++i) visit(Wide{a[element * length_ + i]});
      return;
    }
    const double* b = values_of<double>(second_);
    if (kind_ == Kind::product) {
      const Product& p = product_;
      a += element / p.n / p.m * p.a.batch + element / p.n % p.m * p.a.row;
      b += element / p.n / p.m * p.b.batch + element % p.n * p.b.column;
      for (std::int64_t i = 0; i < length_; ++i) visit(Wide{a[i * p.a.column]} * b[i * p.b.row]);
      return;
    }
    visit(Wide{a[element]});
    for (std::int32_t i = updates_.starts[element / width_]; i < updates_.starts[element / width_ + 1]; ++i) {
      visit(Wide{b[updates_.positions[i] * width_ + element % width_]});
    }
  }

 private:
  Kind kind_;
  Tensor first_;
  Tensor second_;
  std::int64_t length_ = 0;
  Product product_;
  std::int64_t width_ = 1;
  RowGroups updates_;
};

// The most roundings between a term and the result.
double depth_of(const Case& c, std::int64_t terms, bool unordered) {
  if (c.call.op->kind != Kind::reduction) return static_cast<double>(terms + 1);
  const std::int64_t block = c.device.custom_sum_block(c.result.dtype());
  std::int64_t depth = 0;
  for (std::int64_t left = terms; left > 1; left = ceil_divide(left, block > 0 ? block : kSumChunk)) {
    depth += block > 0 ? std::min(left, block) : ceil_divide(std::min(left, kSumChunk), kSumLanes) + 6;
  }
  // Threads add their shares with one more short sum; atomics add the chunks one by one.
  if (block == 0 && terms >= kLargeAccumulation) depth += unordered ? ceil_divide(terms, kSumChunk) : 8;
  return static_cast<double>(std::min(depth, terms));
}

// The sum of the magnitudes of all partial sums. Times u, it bounds an order's error far more tightly than d u A.
// This is the largest over the orders that kernels use: within each block, `lanes` interleaved loops and then a tree.
Wide partial_sums(const std::vector<Wide>& terms, std::size_t block) {
  if (terms.size() <= 1) return 0;
  std::vector<Wide> totals;
  Wide all = 0;
  std::vector<double> partials;
  for (std::size_t start = 0; start < terms.size(); start += block) {
    const std::span<const Wide> part = std::span(terms).subspan(start, std::min(block, terms.size() - start));
    double worst = 0;
    for (std::size_t lanes = 1; lanes < 2 * part.size(); lanes *= 2) {
      partials.assign(lanes, 0);
      double magnitudes = 0;
      for (std::size_t i = 0; i < part.size(); ++i)
        magnitudes += std::fabs(partials[i & (lanes - 1)] += static_cast<double>(part[i]));
      for (const double partial : partials) magnitudes += std::fabs(partial) * std::countr_zero(lanes);
      worst = std::max(worst, magnitudes);
    }
    all += worst;
    totals.push_back(std::accumulate(part.begin(), part.end(), Wide{0}));
  }
  return all + partial_sums(totals, block);
}

class Judge {
 public:
  explicit Judge(const Case& c)
      : c_(c),
        terms_(c),
        stored_(c.result.dtype()),
        working_(working_dtype(c.result.dtype())),
        unordered_(c.device.unordered(c.call, c.inputs)),
        block_(c.call.op->kind == Kind::reduction ? c.device.custom_sum_block(c.result.dtype()) : 0),
        tally_(c.result.dtype()) {}

  Verdict run() {
    const Tensor values = as_float64(c_.cpu, c_.result);
    const std::span<const double> results(values_of<double>(values), values.size());
    if (c_.result.dtype() == DType::float64) {
      for (std::int64_t i = 0; i < std::ssize(results); ++i) judge_from_terms(i, results[i]);
      return tally_.verdict();
    }
    // For narrower types the CPU's float64 kernel is a precise enough reference, and far quicker.
    const Tensor sums = in_float64(false);
    const Tensor magnitudes = in_float64(true);
    const double* sum = values_of<double>(sums);
    const double* magnitude = values_of<double>(magnitudes);
    for (std::int64_t i = 0; i < std::ssize(results); ++i) judge(i, results[i], sum[i], magnitude[i]);
    return tally_.verdict();
  }

 private:
  Tensor in_float64(bool absolute) const {
    std::vector<Tensor> inputs(c_.inputs.begin(), c_.inputs.end());
    for (Tensor& input : inputs) {
      if (is_float(input.dtype()))
        input = as_float64(c_.cpu, absolute ? evaluate(c_.cpu, {&op("abs")}, {&input, 1}) : input);
    }
    return evaluate(c_.cpu, c_.call, inputs);
  }

  // The sum is compensated, since long double has only 11 bits to spare.
  void judge_from_terms(std::int64_t index, double value) {
    Wide sum = 0;
    Wide lost = 0;
    Wide magnitude = 0;
    terms_.each(index, [&](Wide term) {
      const Wide next = sum + term;
      lost += std::abs(sum) >= std::abs(term) ? (sum - next) + term : (term - next) + sum;
      sum = next;
      magnitude += std::abs(term);
    });
    judge(index, value, std::isfinite(sum) ? sum + lost : sum, magnitude);
  }

  Wide plain_loop_error(std::int64_t index, Wide sum) const {
    Wide total = 0;
    terms_.each(index, [&, wide = c_.result.dtype() == DType::float64](Wide term) {
      total = wide ? static_cast<double>(total + term) : static_cast<float>(total + term);
    });
    return std::abs(total - sum);
  }

  template <class Real>
  void judge(std::int64_t index, double value, Real sum, Real magnitude) {
    const auto error = static_cast<double>(stored_.distance<Real>(value, sum));
    if (error == 0) return;
    if (const std::int64_t count = terms_.count(index); count != count_) {
      count_ = count;
      depth_ = depth_of(c_, count, unordered_);
    }
    const auto expected = static_cast<double>(sum);
    const double u = working_.epsilon / 2;
    // Any term or partial sum may be flushed to zero, and a narrow result is rounded once more.
    const double slack = 2 * static_cast<double>(count_) * working_.min_normal + stored_.ulp(expected);
    const auto scale = static_cast<double>(u * magnitude);
    double likely = std::min(depth_, 4 * std::sqrt(depth_)) * scale + slack;
    double certain = depth_ * u < 1 ? depth_ * scale / (1 - depth_ * u) + slack : INFINITY;
    if (block_ > 0 && error > 2 * scale + slack) {
      std::vector<Wide> terms;
      terms_.each(index, [&](Wide term) { terms.push_back(term); });
      likely = std::min(certain, static_cast<double>(u * partial_sums(terms, block_)) + slack);
      certain = std::min(certain, 2 * likely);
    }

    const auto report = [&](Accuracy accuracy, double bound) {
      tally_.add({index, value, expected, error, bound}, accuracy);
    };
    // Where a partial sum may overflow, the result depends on the order without limit.
    if (!(magnitude * (1 + depth_ * u) < working_.largest)) {
      const bool forced = !std::isfinite(sum) && std::isfinite(value) && !c_.custom;
      const bool close = std::isfinite(likely) && error <= likely;
      return report(forced ? Accuracy::wrong : (close ? Accuracy::rounding : Accuracy::unclassified),
                    close ? likely : 0);
    }
    if (error <= likely) return report(Accuracy::rounding, likely);
    if (error > certain) return report(has_flushable_factor() ? Accuracy::unclassified : Accuracy::wrong, certain);
    // Our ordered sums are shallow enough for the certain bound to be a sharp one.
    const bool ours = c_.call.op->kind == Kind::reduction && !unordered_;
    report(ours || error <= 2 * plain_loop_error(index, sum) ? Accuracy::rounding : Accuracy::unclassified, certain);
  }

  // A subnormal that a device takes for zero can be the factor of a large term. CPUs keep subnormals.
  bool has_flushable_factor() {
    if (c_.call.op->kind != Kind::product || c_.device.info().kind == "cpu") return false;
    if (!flushable_) flushable_ = holds_subnormals(c_.inputs[0]) || holds_subnormals(c_.inputs[1]);
    return *flushable_;
  }

  const Case& c_;
  Terms terms_;
  Format stored_;
  Format working_;
  bool unordered_;
  std::int64_t block_;
  Tally tally_;
  std::int64_t count_ = -1;  // the number of terms that `depth_` is for
  double depth_ = 0;
  std::optional<bool> flushable_;
};

}  // namespace

Verdict judge_accumulation(const Case& c) { return Judge(c).run(); }

}  // namespace samebits::ops::oracle
