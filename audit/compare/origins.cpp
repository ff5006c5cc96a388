#include "audit/compare/origins.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

#include "audit/compare/origin_table.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using Kind = Difference::Kind;

constexpr std::size_t kMostRecentInputs = 1U << 16U;
// Only the first executions of a compiled function come with samples of their results.
constexpr std::int64_t kSampledSteps = 4;
constexpr double kCloseRuns = 1e-5;

bool differ(const trace::Value& left, const trace::Value& right) {
  return left.digest != 0 && right.digest != 0 &&
         (left.digest != right.digest || left.shape != right.shape || left.dtype != right.dtype);
}

class OriginFinder : public AlignmentListener {
 public:
  OriginFinder(const Both<Cursor*>& cursors, const Comparison& comparison)
      : cursors_(cursors), comparison_(comparison) {}

  void read_op(std::size_t side, const trace::Op& op) override {
    if (comparison_.python()) return;
    std::deque<trace::Digest>& recent = recent_inputs_[side];
    if (std::exchange(recent_step_[side], cursors_[side]->step()) != cursors_[side]->step()) {
      earlier_inputs_[side] = std::exchange(recent, {});
    }
    for (const trace::Digest input : op.inputs) recent.push_back(input);
    while (recent.size() > kMostRecentInputs) recent.pop_front();
  }

  void paired(std::int64_t step, const trace::Event& reference, const trace::Event& varied) override {
    step_ = step;
    std::visit(
        [&](const auto& left) {
          if (const auto* right = std::get_if<std::decay_t<decltype(left)>>(&varied)) compare(left, *right);
        },
        reference);
  }

  void unpaired(std::int64_t step, std::size_t side, const trace::Event& event) override {
    step_ = step;
    const auto* write = std::get_if<trace::Write>(&event);
    const auto* metric = std::get_if<trace::Metric>(&event);
    const bool incidental = write != nullptr && write->incidental;
    const trace::SiteId site = write != nullptr ? write->site : metric != nullptr ? metric->site : 0;
    const std::size_t origin = origin_at(Kind::missing, cursors_[side]->place(site), [&](Difference& difference) {
      difference.present = side;
      difference.subject = write != nullptr    ? fmt::format("the write to '{}' {}", write->variable, at_step(step))
                           : metric != nullptr ? fmt::format("the metric '{}' {}", metric->name, at_step(step))
                                               : fmt::format("step {}", step);
      if (site == 0 && latest_result_ != nullptr) difference.place = latest_result_;
    });
    reach(origin, incidental);
  }

  std::vector<Difference> finish() {
    if (!has_results_) {
      for (const std::size_t origin : incidental_origins_) {
        found_[origin].incidental = !found_[origin].reaches_results;
        found_[origin].reaches_results = true;
      }
    }
    compare_endings();
    return std::move(found_);
  }

 private:
  template <class Describe>
  std::size_t origin_at(Kind kind, const Place& place, const Describe& describe, std::int64_t occasion = 0) {
    const auto [entry, added] = numbers_.try_emplace(hash_of(kind, place.id, occasion), found_.size());
    if (added) {
      found_.push_back(
          {.kind = kind, .step = step_, .place = &place, .subject = op_name(place), .distance_before = distance_});
      describe(found_.back());
    }
    return entry->second;
  }

  void mark(const trace::Value& left, const trace::Value& right, std::size_t origin) {
    origins_.set(left.digest, origin);
    origins_.set(right.digest, origin);
  }

  std::optional<std::size_t> origin_of(trace::Digest left, trace::Digest right) {
    std::optional<std::size_t> origin = comparison_.python() ? origins_.find(mix(left, right)) : std::nullopt;
    if (!origin) origin = origins_.find(left);
    return origin ? origin : origins_.find(right);
  }

  void reach(std::size_t origin, bool incidental) {
    if (!incidental) {
      found_[origin].reaches_results = true;
    } else if (std::find(incidental_origins_.begin(), incidental_origins_.end(), origin) == incidental_origins_.end()) {
      incidental_origins_.push_back(origin);
    }
  }

  struct Inputs {
    std::optional<std::size_t> origin;  // the earliest that an input comes from
    bool unexplained = false;           // some input differs and has no mark

    void add(std::optional<std::size_t> mark) {
      if (mark) origin = std::min(*mark, origin.value_or(*mark));
    }
  };

  Inputs compare_inputs(const trace::Op& left, const trace::Op& right) {
    Inputs inputs;
    inputs.unexplained = left.inputs.size() != right.inputs.size();
    for (std::size_t i = 0; i < std::min(left.inputs.size(), right.inputs.size()); ++i) {
      if (left.inputs[i] == right.inputs[i] && left.inputs[i] != 0) continue;
      const std::optional<std::size_t> mark = origin_of(left.inputs[i], right.inputs[i]);
      inputs.add(mark);
      inputs.unexplained |= !mark;
    }
    if (!inputs.origin && left.replaces.empty()) inputs.unexplained |= left.host_inputs != right.host_inputs;
    return inputs;
  }

  // The other side has no op with the same inputs, but its ops should have read each of them just now.
  Inputs compare_fused_inputs(const trace::Op& fused, std::size_t other_side, const Place& place) {
    Inputs inputs;
    for (const trace::Digest input : fused.inputs) inputs.add(origins_.find(input));
    if (inputs.origin) return inputs;
    if (const auto known = fused_verdicts_.find(&place); known != fused_verdicts_.end()) return known->second;
    const bool moved_on = recent_step_[other_side] != step_;
    const std::deque<trace::Digest>& seen = moved_on ? earlier_inputs_[other_side] : recent_inputs_[other_side];
    inputs.unexplained = std::any_of(fused.inputs.begin(), fused.inputs.end(), [&](trace::Digest input) {
      return std::find(seen.rbegin(), seen.rend(), input) == seen.rend();
    });
    fused_verdicts_.emplace(&place, inputs);
    return inputs;
  }

  template <class Other>
  void compare(const Other& /*left*/, const Other& /*right*/) {}

  // The items that came in another order are now in the same one, as after a sort.
  void restore_order(trace::Digest elements) {
    for (Difference& difference : found_) difference.order_restored |= difference.elements == elements;
  }

  // A later execution has a sample if a host number that it reads has changed. That tells only while the runs are
  // close.
  bool is_sampled(const trace::Op& compiled) const {
    return step_ < kSampledSteps || (compiled.host_inputs != 0 && distance_ < kCloseRuns);
  }

  void compare(const trace::Op& left, const trace::Op& right) {
    if (left.elements != 0 && !differ(left.output, right.output)) restore_order(left.elements);
    if (!differ(left.output, right.output) || (comparison_.resume && comparison_.python())) return;
    const Place& place = cursors_[kReference]->place(left.site);
    const bool alike = left.replaces == right.replaces;
    const bool left_is_fused = left.replaces.size() >= right.replaces.size();
    const trace::Op& fused = left_is_fused ? left : right;
    const Inputs inputs =
        alike ? compare_inputs(left, right) : compare_fused_inputs(fused, left_is_fused ? kVaried : kReference, place);
    const auto describe = [&](Difference& difference) {
      difference.sides = {Outcome{.value = left.output}, Outcome{.value = right.output}};
      difference.identities = fused.replaces;
      difference.identities.insert(difference.identities.begin(), left.identity);
      if (left.kind == trace::OpKind::statement) {
        difference.subject = fmt::format("the value of '{}'", place.op.substr(place.op.find(' ') + 1));
      }
      difference.op_kind = left.kind;
      difference.accumulates = left.accumulates;
      difference.inputs_compared = alike && !inputs.origin && !inputs.unexplained;
      difference.reordered = left.elements != 0 && left.elements == right.elements;
      difference.elements = left.elements;
    };
    std::optional<std::size_t> origin = inputs.origin;
    if (origin && found_[*origin].first_reader == nullptr) found_[*origin].first_reader = &place;
    if (left.kind == trace::OpKind::compiled && comparison_.factor == Factor::mode && is_sampled(left)) {
      origin = origin_at(Kind::op, place, describe, step_);
    } else if (inputs.unexplained || !origin) {
      const std::size_t own = origin_at(inputs.unexplained ? Kind::input : Kind::op, place, describe);
      origin = origin.value_or(own);
    }
    if (left.kind == trace::OpKind::allocation) {
      // Junk is often zeros or an old value, which honest data may equal too: only both sides together point to it.
      origins_.set(mix(left.output.digest, right.output.digest), *origin);
    } else {
      mark(left.output, right.output, *origin);
    }
  }

  void compare(const trace::Draw& left, const trace::Draw& right) {
    if (!differ(left.value, right.value) || (comparison_.resume && comparison_.python())) return;
    const auto outcome = [&](const trace::Draw& draw, std::size_t side) {
      return Outcome{.value = draw.value,
                     .values = draw.preview,
                     .address = draw.address,
                     .generator = &cursors_[side]->generator(draw.generator)};
    };
    mark(left.value, right.value,
         origin_at(Kind::draw, cursors_[kReference]->place(left.site), [&](Difference& difference) {
           difference.sides = {outcome(left, kReference), outcome(right, kVaried)};
         }));
  }

  void compare(const trace::Batch& left, const trace::Batch& right) {
    if (left.digest == right.digest) return;
    origin_at(Kind::batch, cursors_[kReference]->place(left.site), [&](Difference& difference) {
      difference.subject = fmt::format("batch {} of epoch {}", left.index, left.epoch);
      difference.sides = {Outcome{.value = {.digest = left.digest}}, Outcome{.value = {.digest = right.digest}}};
      difference.reordered = !left.rows.empty() && std::is_permutation(left.rows.begin(), left.rows.end(),
                                                                       right.rows.begin(), right.rows.end());
    });
  }

  void compare(const trace::Branch& left, const trace::Branch& right) {
    if (left.taken == right.taken) return;
    origin_at(Kind::branch, cursors_[kReference]->place(left.site), [&](Difference& difference) {
      difference.sides = {Outcome{.branch = left}, Outcome{.branch = right}};
      if (left.comparison != 0) difference.comparison = &cursors_[kReference]->place(left.comparison);
    });
  }

  void compare(const trace::Write& left, const trace::Write& right) {
    has_results_ |= !left.incidental && step_ != trace::kSetupStep;
    if (!differ(left.value, right.value)) return;
    // The recorder describes results that are no variables, as in "the printed result".
    const bool described = left.kind != trace::ResultKind::variable;
    compare_result(left.site, {Outcome{.value = left.value}, Outcome{.value = right.value}},
                   described ? left.variable : "the value written to '" + left.variable + "'", left.incidental);
  }

  void compare(const trace::Metric& left, const trace::Metric& right) {
    latest_result_ = &cursors_[kReference]->place(left.site);
    const bool differs = differ(left.value, right.value);
    if (differs) {
      compare_result(
          left.site,
          {Outcome{.value = left.value, .values = left.values}, Outcome{.value = right.value, .values = right.values}},
          "the metric '" + left.name + "'", false);
    }
    const double distance = differs ? relative_distance(left.values, right.values) : 0;
    while (measured_ < found_.size() && found_[measured_].step + 1 < step_ && found_[measured_].distance_after) {
      ++measured_;
    }
    for (std::size_t recent = measured_; recent < found_.size(); ++recent) {
      found_[recent].distance_after = std::max(distance, found_[recent].distance_after.value_or(0));
    }
    distance_ = std::max(distance_, distance);
  }

  void compare_result(trace::SiteId site, const Both<Outcome>& sides, const std::string& subject, bool incidental) {
    std::optional<std::size_t> origin = origin_of(sides[0].value.digest, sides[1].value.digest);
    if (!origin) {
      origin = origin_at(Kind::result, cursors_[kReference]->place(site), [&](Difference& difference) {
        difference.subject = subject;
        difference.sides = sides;
      });
    }
    mark(sides[0].value, sides[1].value, *origin);
    reach(*origin, incidental);
  }

  void compare_endings() {
    const std::optional<trace::End>& left = cursors_[kReference]->end();
    const std::optional<trace::End>& right = cursors_[kVaried]->end();
    if (!left || !right) return;
    const auto failed = [](const trace::End& end) {
      return end.outcome == trace::Outcome::script_error || end.outcome == trace::Outcome::device_error;
    };
    const bool failure = failed(*left) != failed(*right);
    const bool accounted_for = comparison_.resume || failed(*left) || !incidental_origins_.empty() ||
                               std::any_of(found_.begin(), found_.end(),
                                           [](const Difference& difference) { return difference.reaches_results; });
    if (!failure && (accounted_for || left->digest == right->digest)) return;
    const Place& place = latest_result_ != nullptr ? *latest_result_ : cursors_[kReference]->place(0);
    origin_at(Kind::ending, place, [&](Difference& difference) {
      difference.subject = failure ? fmt::format("the ending ({})", (failed(*left) ? left : right)->message)
                                   : "the digest of the results";
      difference.failure = failure;
      difference.reaches_results = true;
    });
  }

  Both<Cursor*> cursors_;
  const Comparison& comparison_;
  std::int64_t step_ = trace::kSetupStep;
  std::vector<Difference> found_;
  std::unordered_map<std::uint64_t, std::size_t> numbers_;
  OriginTable origins_;
  // What each side's ops read in its current step, and in the one before.
  Both<std::deque<trace::Digest>> recent_inputs_;
  Both<std::deque<trace::Digest>> earlier_inputs_;
  Both<std::int64_t> recent_step_ = {trace::kSetupStep, trace::kSetupStep};
  std::unordered_map<const Place*, Inputs> fused_verdicts_;
  std::vector<std::size_t> incidental_origins_;
  bool has_results_ = false;
  const Place* latest_result_ = nullptr;
  std::size_t measured_ = 0;  // the differences before this one are too old for further metrics to speak of
  double distance_ = 0;       // the furthest that the metrics have been apart
};

}  // namespace

std::vector<Difference> find_origins(const Both<Cursor*>& cursors, const Comparison& comparison) {
  OriginFinder finder(cursors, comparison);
  std::optional<Both<std::int64_t>> resumed_at;
  if (comparison.resume) resumed_at = comparison.resume->first_step;
  align(cursors, resumed_at, finder);
  return finder.finish();
}

}  // namespace samebits::audit
