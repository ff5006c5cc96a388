#include "audit/compare/origins.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <unordered_map>
#include <utility>

#include "audit/compare/origin_table.h"
#include "audit/findings/wording.h"
#include "audit/read/results.h"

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
    if (write != nullptr && !is_comparable(*write)) return;
    const trace::SiteId site = write != nullptr ? write->site : metric != nullptr ? metric->site : 0;
    const std::size_t origin = origin_at(Kind::missing, cursors_[side]->place(site), [&](Difference& difference) {
      difference.present = side;
      if (write != nullptr) classify(*write, difference);
      difference.subject = difference.is_text() ? subject_of(*write)
                           : write != nullptr
                               ? fmt::format("the write to '{}' {}",
                                             write->label.empty() ? write->variable : write->label, at_step(step))
                           : metric != nullptr ? fmt::format("the metric '{}' {}", metric->name, at_step(step))
                                               : fmt::format("step {}", step);
      if (site == 0 && latest_result_ != nullptr) difference.place = latest_result_;
    });
    reach(origin, write != nullptr && is_interim(*write));
  }

  std::vector<Difference> finish() {
    if (!has_results_) {
      for (const std::size_t origin : interim_origins_) found_[origin].reaches_results = true;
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

  // An interim result is an output computed before training. It counts only if the program trains nothing. In revision
  // 0, text was treated the same way.
  bool is_interim(const trace::Write& write) const {
    return write.incidental && (write.kind == trace::ResultKind::output || comparison_.runs[kReference]->revision == 0);
  }

  // Revision 0 recorded other parts of the text, and no buffers.
  bool is_comparable(const trace::Write& write) const {
    return same_revision() || write.kind == trace::ResultKind::variable || write.kind == trace::ResultKind::output;
  }
  bool same_revision() const { return comparison_.runs[kReference]->revision == comparison_.runs[kVaried]->revision; }

  static void classify(const trace::Write& write, Difference& difference) {
    difference.result_kind = write.kind;
    difference.may_be_noise = write.by_library || write.kind == trace::ResultKind::buffer;
  }

  void reach(std::size_t origin, bool interim) {
    if (!interim) {
      found_[origin].reaches_results = true;
    } else if (std::find(interim_origins_.begin(), interim_origins_.end(), origin) == interim_origins_.end()) {
      interim_origins_.push_back(origin);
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
    // Traces of earlier releases have no options.
    const bool other_options = !left.options.empty() && !right.options.empty() && left.options != right.options;
    if (!inputs.origin && left.replaces.empty())
      inputs.unexplained |= left.host_inputs != right.host_inputs || other_options;
    return inputs;
  }

  // A fused op has no twin with the same inputs. Instead, each of its inputs should have been read by a recent op on
  // the other side.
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

  // Notes that items which differed only in their order now agree, as after a sort.
  void restore_order(trace::Digest elements) {
    for (Difference& difference : found_) difference.order_restored |= difference.elements == elements;
  }

  // After the first steps, an execution has a sample only if a host number that it reads has changed. Such a sample is
  // meaningful only while the runs are still close.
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
      // Uninitialised memory often holds zeros or an old value, which real data may equal too. So the mark is set on
      // the pair of digests, not on each one.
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
    if (!differ(left.value, right.value) || !is_comparable(left)) return;
    if (left.kind == trace::ResultKind::printed && !left.text.empty()) return compare_lines(left, right);
    const auto describe = [&](Difference& difference) {
      difference.subject = subject_of(left);
      classify(left, difference);
    };
    compare_result(left.site, {Outcome{.value = left.value}, Outcome{.value = right.value}}, describe,
                   is_interim(left));
  }

  void compare_lines(const trace::Write& left, const trace::Write& right) {
    const Both<std::vector<std::string_view>> words = {words_of(left.text), words_of(right.text)};
    // A program may print the very setting that the audit varies.
    const auto is_setting = [&](std::size_t side, std::size_t at) {
      const std::string name(trace::name_of(comparison_.factor));
      return words[side][at] == trace::setting(comparison_.runs[side]->settings, name);
    };
    const bool exact = left.exact.size() == right.exact.size() && left.exact != right.exact;
    bool numbers = exact;
    bool any = exact || words[0].size() != words[1].size();
    for (std::size_t at = 0; at < std::min(words[0].size(), words[1].size()); ++at) {
      if (words[0][at] == words[1][at] || (is_setting(0, at) && is_setting(1, at))) continue;
      if (cursors_[0]->names().cover(words[0][at]) || cursors_[1]->names().cover(words[1][at])) continue;
      any = true;
      numbers |= is_number(words[0][at]) && is_number(words[1][at]);
    }
    if (!any) return;
    const auto outcome = [&](const trace::Write& line) {
      if (left.text != right.text) return Outcome{.value = line.value, .text = line.text};
      return Outcome{.value = {line.value.digest, "float64"}, .values = line.exact};
    };
    const std::size_t origin = origin_at(Kind::result, cursors_[kReference]->place(left.site), [&](Difference& found) {
      found.subject = subject_of(left);
      found.sides = {outcome(left), outcome(right)};
      found.words_only = true;
      classify(left, found);
    });
    found_[origin].words_only &= !numbers;
    reach(origin, false);
  }

  void compare(const trace::Metric& left, const trace::Metric& right) {
    latest_result_ = &cursors_[kReference]->place(left.site);
    const bool differs = differ(left.value, right.value);
    if (differs) {
      compare_result(
          left.site,
          {Outcome{.value = left.value, .values = left.values}, Outcome{.value = right.value, .values = right.values}},
          [&](Difference& difference) { difference.subject = "the metric '" + left.name + "'"; }, false);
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

  template <class Describe>
  void compare_result(trace::SiteId site, const Both<Outcome>& sides, const Describe& describe, bool interim) {
    std::optional<std::size_t> origin = origin_of(sides[0].value.digest, sides[1].value.digest);
    if (!origin) {
      origin = origin_at(Kind::result, cursors_[kReference]->place(site), [&](Difference& difference) {
        describe(difference);
        difference.sides = sides;
      });
    }
    mark(sides[0].value, sides[1].value, *origin);
    reach(*origin, interim);
  }

  void compare_endings() {
    const std::optional<trace::End>& left = cursors_[kReference]->end();
    const std::optional<trace::End>& right = cursors_[kVaried]->end();
    if (!left || !right) return;
    const auto failed = [](const trace::End& end) {
      return end.outcome == trace::Outcome::script_error || end.outcome == trace::Outcome::device_error;
    };
    const bool failure = failed(*left) != failed(*right);
    // A program's final digest covers only what was compared above, but may include a temporary name or a timing.
    const bool accounted_for = (comparison_.python() && comparison_.runs[kVaried]->revision > 0) || !same_revision() ||
                               comparison_.resume || failed(*left) || !interim_origins_.empty() ||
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
  std::vector<std::size_t> interim_origins_;
  bool has_results_ = false;
  const Place* latest_result_ = nullptr;
  std::size_t measured_ = 0;  // differences before this index are too old for later metrics to be attributed to them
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
