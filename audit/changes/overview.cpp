#include "audit/changes/overview.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "audit/changes/first_cause.h"
#include "audit/compare/difference.h"
#include "audit/trace/digest.h"

namespace samebits::changes {
namespace {

constexpr std::size_t kMostLaterSteps = 6;
constexpr std::size_t kMostStepsForShapes = 3;
constexpr std::size_t kMostPoints = 512;
// Rounding errors grow gradually. If the distance leaps, to above the level of rounding, there is a new cause.
constexpr double kLeap = 30;
constexpr double kRoundingLevel = 1e-6;
// A reported number is a stray if its two values are this far apart, and this many times as far as the weights.
constexpr double kStrayDistance = 0.02;
constexpr double kStrayRatio = 100;

// The places at which the two sides run different ops, arguments, data or settings in this step. Computed values are
// ignored. With `by_rows`, each batch size of a place counts as a separate place.
std::set<std::uint64_t> differing_places(const Both<const StepEvents*>& step, bool by_rows) {
  std::unordered_map<std::uint64_t, std::pair<std::int64_t, Both<std::vector<std::uint64_t>>>> counts;
  const auto count = [&](std::size_t side, std::uint64_t token, std::uint64_t place) {
    auto& [surplus, places] = counts[token];
    surplus += side == kB ? 1 : -1;
    const std::uint64_t sided = audit::hash_of(side, place);
    if (places[side].empty() || places[side].back() != sided) places[side].push_back(sided);
  };
  for (const std::size_t side : {kA, kB}) {
    for (const Seen<trace::Op>& op : step[side]->ops) {
      if (op.event.kind == trace::OpKind::statement || op.event.kind == trace::OpKind::allocation) continue;
      const bool data = op.event.kind == trace::OpKind::host_data;
      std::uint64_t token = audit::hash_of(trace::digest_text(op.place->op), op.event.host_inputs,
                                           trace::digest_text(op.event.options), data ? op.event.output.digest : 0);
      std::uint64_t shape = 0;
      for (const std::int64_t length : op.event.output.shape) shape = audit::mix(shape, length);
      count(side, audit::mix(token, shape),
            audit::mix(op.place->id, op.event.output.shape.empty() || !by_rows ? 0 : op.event.output.shape.front()));
    }
    for (const Seen<trace::Batch>& batch : step[side]->batches) count(side, batch.event.digest, batch.place->id);
    for (const Seen<trace::OptimizerSettings>& optimizer : step[side]->settings) {
      for (const trace::Argument& setting : optimizer.event.settings) {
        const std::uint64_t name = audit::hash_of(optimizer.event.optimizer, trace::digest_text(setting.name));
        count(side, audit::mix(name, trace::digest_text(setting.text)), name);
      }
    }
  }
  std::set<std::uint64_t> places;
  for (const auto& [token, entry] : counts) {
    const std::vector<std::uint64_t>& own = entry.second[entry.first > 0 ? kB : kA];
    if (entry.first != 0) places.insert(own.begin(), own.end());
  }
  return places;
}

class Surveyor {
 public:
  Surveyor(const OverviewRequest& request, audit::Catalog& catalog)
      : request_(request), catalog_(catalog), tally_(request.noise, request.pairing) {}

  Overview run() {
    const Both<Processes> processes{Processes(request_.traces[kA]), Processes(request_.traces[kB])};
    const std::size_t pairs = std::min(processes[kA].trainers.size(), processes[kB].trainers.size());
    for (std::size_t at = 0; at < pairs; ++at)
      compare({processes[kA].trainers[at], processes[kB].trainers[at]}, at == 0);
    for (const std::size_t side : {kA, kB}) {
      for (const std::filesystem::path& file : processes[side].others) read_alone(side, file);
      for (std::size_t at = pairs; at < processes[side].trainers.size(); ++at) {
        if (trace::Reader(processes[side].trainers[at]).header().rank < 0)
          read_alone(side, processes[side].trainers[at]);
      }
    }
    for (const auto& [name, file] : processes[kB].workers) {
      const auto twin = processes[kA].workers.find(name);
      if (twin != processes[kA].workers.end() && !of_one_version()) compare_workers({twin->second, file});
    }
    const ResultDifferences& results = found_.results = tally_.finish();
    found_.strays = tally_.strays(std::max(kStrayDistance, kStrayRatio * largest_distance_));
    // Differing printed words are taken for a reworded message only if the weights agree and no op or draw differs.
    const bool words_count = !results.trains || found_.first_cause || !found_.shifts.empty();
    found_.same = (found_.cut_short || found_.steps[kA] == found_.steps[kB]) && !results.state && !results.numbers &&
                  !(results.words && words_count);
    return std::move(found_);
  }

 private:
  bool of_one_version() const { return request_.pairing == Pairing::one_version; }

  StepReader reader_for(std::size_t side, const std::filesystem::path& file, bool in_step) {
    return {file, catalog_, [this, side, in_step](audit::Cursor& cursor, const trace::Event& event) {
              tally_.see(side, cursor, event, in_step);
              const auto* draw = std::get_if<trace::Draw>(&event);
              found_.took_entropy[side] |= draw != nullptr && draw->purpose != trace::Purpose::seeding &&
                                           cursor.generator(draw->generator).unseeded();
              if (const auto* site = std::get_if<trace::Site>(&event); site != nullptr && side == kA)
                note_sources(*site);
              found_.read_clock |= std::holds_alternative<trace::ClockRead>(event);
            }};
  }

  void note_sources(const trace::Site& site) {
    for (const trace::Frame& frame : site.frames) {
      if (!frame.library && site.role != trace::SiteRole::unseen_writer) found_.sources_of_a.insert(frame.file);
    }
  }

  void read_alone(std::size_t side, const std::filesystem::path& file) {
    StepReader reader = reader_for(side, file, false);
    while (const std::optional<std::int64_t> step = reader.next_step()) reader.read(*step);
  }

  void compare_workers(const Both<std::filesystem::path>& files) {
    if (found_.first_cause_in_workers) return;
    StepReader a(files[kA], catalog_, {});
    StepReader b(files[kB], catalog_, {});
    constexpr std::int64_t kAll = std::numeric_limits<std::int64_t>::max();
    found_.first_cause_in_workers = first_cause_in({&a.read(kAll), &b.read(kAll)}, b.cursor());
  }

  void compare(const Both<std::filesystem::path>& files, bool first) {
    StepReader a = reader_for(kA, files[kA], true);
    StepReader b = reader_for(kB, files[kB], true);
    StreamShifts shifts(request_.unused_draws, b.cursor());
    constexpr std::int64_t kNever = std::numeric_limits<std::int64_t>::max();
    bool parted = false;
    while (a.next_step() || b.next_step()) {
      const std::int64_t step = std::min(a.next_step().value_or(kNever), b.next_step().value_or(kNever));
      const bool both_run = a.next_step() && b.next_step();
      const Both<const StepEvents*> events{&a.read(step), &b.read(step)};
      const auto is_cut = [](StepReader& reader) { return !reader.next_step() && !reader.cursor().end(); };
      if (is_cut(a) || is_cut(b)) {  // the rest of this step is missing on one side
        found_.cut_short = true;
        break;
      }
      tally_.end_step();
      if (of_one_version() || !both_run) continue;
      shifts.see(events);
      const bool parts_here = !parted && (tally_.variables_differ() || tally_.others_differ());
      // An earlier difference may have been harmless, so prefer the one in the step at which the results first differ.
      if (!parted && (parts_here || !found_.first_cause)) {
        if (std::optional<Cause> cause = first_cause_in(events, b.cursor()); cause && (first || !found_.first_cause)) {
          found_.first_cause = std::move(cause);
        }
      }
      parted |= parts_here;
      if (!first) continue;
      found_.host_data.see(events);
      note_batches(events, {&a.cursor(), &b.cursor()});
      note_step(step, events, parts_here);
    }
    std::ranges::move(shifts.causes(), std::back_inserter(found_.shifts));
    if (!first) return;
    found_.first_host_shift = shifts.first_host_shift();
    found_.steps = {a.cursor().step(), b.cursor().step()};
    found_.settings = {a.cursor().header().settings, b.cursor().header().settings};
  }

  void note_batches(const Both<const StepEvents*>& events, const Both<audit::Cursor*>& cursors) {
    const auto rows = [](const Seen<trace::Batch>& batch) { return batch.event.rows.size(); };
    const auto [a, b] = std::ranges::mismatch(events[kA]->batches, events[kB]->batches, {}, rows, rows);
    if (found_.other_batches || a == events[kA]->batches.end() || b == events[kB]->batches.end()) return;
    found_.other_batches =
        Cause{.kind = Kind::data,
              .op = b->place->op,
              .moment = b->moment,
              .message = fmt::format("a batch has {} rows, where A's has {}", rows(*b), rows(*a)),
              .locations = {cursors[kA]->place(a->event.source).location, cursors[kB]->place(b->event.source).location},
              .other_shapes = true};
  }

  void note_step(std::int64_t step, const Both<const StepEvents*>& events, bool parts_here) {
    Course& course = found_.course;
    Course::Point point{step, {events[kA]->loss, events[kB]->loss}};
    if (!events[kA]->weights.empty() && events[kA]->weights.size() == events[kB]->weights.size()) {
      course.of_weights = true;
      point.distance = audit::relative_distance(events[kA]->weights, events[kB]->weights);
    } else if (!course.of_weights && point.loss[kA] && point.loss[kB]) {
      point.distance = audit::relative_distance({point.loss[kA].value_or(0)}, {point.loss[kB].value_or(0)});
    }
    const double distance = point.distance.value_or(0);
    const bool leaps = distance > kRoundingLevel && distance > kLeap * largest_distance_;
    largest_distance_ = std::max(largest_distance_, distance);
    if (step % stride_ == 0) course.points.push_back(point);
    if (course.points.size() > kMostPoints) {
      stride_ *= 2;
      std::erase_if(course.points, [&](const Course::Point& old) { return old.step % stride_ != 0; });
    }

    choose_step(step, events, parts_here || leaps);
  }

  void choose_step(std::int64_t step, const Both<const StepEvents*>& events, bool shows_a_cause) {
    const auto grows = [&](std::set<std::uint64_t>& known, bool by_rows) {
      const std::size_t before = known.size();
      known.merge(differing_places(events, by_rows));
      return known.size() > before;
    };
    const bool is_new = grows(differing_, false) || shows_a_cause;
    // A new batch size may expose a loss that weights its rows wrongly.
    const bool new_shape = steps_for_shapes_ < kMostStepsForShapes && grows(differing_by_rows_, true);
    if (step < kFirstSteps || (!is_new && !new_shape)) return;
    steps_for_shapes_ += is_new ? 0 : 1;
    if (is_new && found_.later_steps.size() >= kMostLaterSteps + steps_for_shapes_) {
      found_.more_steps = true;
    } else {
      found_.later_steps.insert(step);
    }
  }

  const OverviewRequest& request_;
  audit::Catalog& catalog_;
  ResultTally tally_;
  Overview found_;
  std::set<std::uint64_t> differing_;
  std::set<std::uint64_t> differing_by_rows_;
  std::size_t steps_for_shapes_ = 0;
  double largest_distance_ = 0;
  std::int64_t stride_ = 1;
};

}  // namespace

Overview overview_of(const OverviewRequest& request, audit::Catalog& catalog) {
  return Surveyor(request, catalog).run();
}

}  // namespace samebits::changes
