#include "audit/draws/draw_index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "audit/draws/excuses.h"
#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

constexpr double kSmallDraw = 4;
constexpr std::size_t kMostOpenRanges = 16;
constexpr std::size_t kMostReaderSlots = 1U << 20U;
constexpr std::uint32_t kHelperOrder = 1U << 31U;

constexpr double kBitsToMatchAlone = 20;
constexpr double kWindowBits = 128;
constexpr std::size_t kLongestWindow = 1024;
constexpr std::uint64_t kWindowBase = 0x9e3779b97f4a7c15ULL;
// The chance of one false match in an audit, shared among its runs.
constexpr double kFalseAlarmsPerRun = 1e-6 / 16;

constexpr std::uint64_t inverse(std::uint64_t odd) {
  std::uint64_t guess = odd;
  for (int round = 0; round < 5; ++round) guess *= 2 - odd * guess;
  return guess;
}

double element_count(const trace::Shape& shape) {
  double count = 1;
  for (const std::int64_t size : shape) count *= static_cast<double>(size);
  return count;
}

bool is_result(const trace::Event& event) {
  if (const auto* op = std::get_if<trace::Op>(&event)) return op->kind == trace::OpKind::collective;
  return std::holds_alternative<trace::Write>(event) || std::holds_alternative<trace::Metric>(event);
}

// Chernoff's bound on the chance of so many matches among so many pairs.
bool beyond_chance(std::int64_t matches, double pairs, int bits, double tests) {
  const auto count = static_cast<double>(matches);
  const double log_expected = std::log(pairs) - bits * std::log(2.0);
  return count * (1 + log_expected - std::log(count)) < std::log(kFalseAlarmsPerRun / tests);
}

}  // namespace

void DrawIndex::begin_trace(const Process& process) {
  restarts_.end_trace();
  processes_.push_back(process);
  written_at_.clear();
  latest_state_ = record_count_;
  seeder_ = nullptr;
}

void DrawIndex::see(Cursor& cursor, const trace::Event& event) {
  if (const auto* draw = std::get_if<trace::Draw>(&event)) {
    add(cursor, *draw);
  } else if (std::holds_alternative<trace::Seed>(event)) {
    seeded_since_ = true;
  } else if (const auto* influence = std::get_if<trace::Influence>(&event)) {
    reaches_loss_[&cursor.place(influence->site)] |= influence->loss;
  } else if (const auto* step = std::get_if<trace::Step>(&event)) {
    steps_ = std::max(steps_, step->step + 1);
  } else {
    if (is_result(event)) see_result(event);
    if (const auto* file = std::get_if<trace::File>(&event)) see_file(*file);
    const auto* op = std::get_if<trace::Op>(&event);
    if (op != nullptr && op->kind == trace::OpKind::estimator && op->output.dtype == "estimator") {
      fit_paths_.insert(cursor.place(op->site).user_path);
    }
    restarts_.see(cursor, processes_.back(), event);
  }
}

void DrawIndex::see_result(const trace::Event& event) {
  ++results_;
  if (result_times_.empty() || result_times_.back() != record_count_) result_times_.push_back(record_count_);
  const auto* write = std::get_if<trace::Write>(&event);
  if (write == nullptr || write->kind != trace::ResultKind::printed) latest_state_ = record_count_;
  if (write == nullptr || write->kind != trace::ResultKind::variable) return;
  trainers_.insert(&processes_.back());
  most_optimizers_ = std::max(most_optimizers_, write->optimizer);
}

void DrawIndex::see_file(const trace::File& file) {
  if (file.written) {
    written_at_[file.path] = record_count_;
    written_.insert(file.path);
  } else if (const std::uint32_t begin = std::max(latest_state_, written_at_[file.path]); begin < record_count_) {
    preparations_.push_back({file.path, begin, record_count_});
  }
}

void DrawIndex::add(Cursor& cursor, const trace::Draw& draw) {
  // A frozen draw is not indexed, since its producer has already marked it as a repeat.
  if (draw.redraw == trace::Redraw::untrained || draw.frozen) return;
  if (draw.purpose == trace::Purpose::seeding && cursor.place(draw.site).role != trace::SiteRole::split) return;
  DrawSource source{.place = &cursor.place(draw.site),
                    .caller = &cursor.place(draw.caller),
                    .global_seed = &cursor.global_seed(),
                    .generator = &cursor.generator(draw.generator),
                    .process = &processes_.back(),
                    .purpose = draw.purpose,
                    .redraw = draw.redraw,
                    .evaluation = draw.evaluation,
                    .no_gradients = draw.no_gradients,
                    .perturbable = draw.handle != 0,
                    .floats = draw.value.dtype.find("float") != std::string::npos,
                    .sequential = draw.address.sequential,
                    .small = element_count(draw.value.shape) <= kSmallDraw,
                    .single = element_count(draw.value.shape) <= 1,
                    .blocks = draw.address.end - draw.address.begin};
  Record record{.stream = draw.address.stream ^ source.generator->family_key,
                .stream_high = draw.address.stream_high,
                .begin = draw.address.begin,
                .short_digest = static_cast<std::uint32_t>(draw.value.digest),
                .step = static_cast<std::int32_t>(cursor.step()),
                .source = 0,
                .order = record_count_++ | (source.process->helper ? kHelperOrder : 0),
                .first_value = draw.preview.empty() ? std::numeric_limits<float>::quiet_NaN()
                                                    : static_cast<float>(draw.preview.front())};
  Activity& activity = activity_[source.place];
  activity.draws += draw.redraw == trace::Redraw::none ? 1 : 0;
  follow_seeding(draw, activity);
  activity.in_set_up |= cursor.step() < 0;
  activity.between_results |= activity.latest_process == source.process && activity.results_before_latest != results_;
  activity.latest_process = source.process;
  activity.results_before_latest = results_;
  if (draw.address.begin >= draw.address.end && !address_by_value(draw, source, record)) return;
  record.source = intern(source);
  parts_[mix(record.stream, record.stream_high) % parts_.size()].push_back(record);
}

void DrawIndex::follow_seeding(const trace::Draw& draw, Activity& activity) {
  constexpr double kSmallestSeed = 1 << 16;
  if (seeder_ != nullptr && seeded_since_ && seeder_ != &activity) seeder_->streams_begun.insert(draw.address.stream);
  const bool large_integer = draw.preview.size() == 1 && draw.value.dtype.find("int") != std::string::npos &&
                             draw.preview.front() >= kSmallestSeed;
  seeder_ = large_integer ? &activity : nullptr;
  seeded_since_ = false;
}

// Uses the digest of the values as the address. Returns false if they have too little entropy for that.
bool DrawIndex::address_by_value(const trace::Draw& draw, DrawSource& source, Record& record) {
  if (draw.value.digest == 0 || !(draw.collision_bits > 0)) return false;
  record.stream = draw.value.digest;
  record.stream_high = trace::digest_text(draw.value.dtype);
  record.begin = 0;
  source.blocks = 1;
  source.sequential = false;
  source.value_bits = static_cast<int>(std::min(draw.collision_bits, kWindowBits));
  if (draw.collision_bits >= kBitsToMatchAlone) return true;

  Window& window = windows_[hash_of(source.place->id, processes_.size(), draw.evaluation)];
  if (!window.draws.empty()) window.oldest_weight *= kWindowBase;
  window.draws.emplace_back(draw.value.digest, draw.collision_bits);
  window.hash = window.hash * kWindowBase + draw.value.digest;
  window.bits += draw.collision_bits;
  while (window.bits - window.draws.front().second >= kWindowBits || window.draws.size() > kLongestWindow) {
    window.hash -= window.draws.front().first * window.oldest_weight;
    window.oldest_weight *= inverse(kWindowBase);
    window.bits -= window.draws.front().second;
    window.draws.pop_front();
  }
  record.stream = window.hash;
  source.value_bits = static_cast<int>(kWindowBits);
  return window.bits >= kWindowBits;
}

std::uint32_t DrawIndex::intern(const DrawSource& source) {
  const int flags = int{source.floats} << 26 | int{source.perturbable} << 25 | int{source.no_gradients} << 24 |
                    static_cast<int>(source.redraw) << 20 | static_cast<int>(source.purpose) << 16 |
                    source.value_bits << 4 | int{source.single} << 3 | int{source.evaluation} << 2 |
                    int{source.sequential} << 1 | int{source.small};
  // Two short hash chains are faster than one long one, since the processor runs them in parallel.
  const std::uint64_t key = mix(hash_of(source.place->id, source.caller->id, source.global_seed->id, flags),
                                hash_of(source.generator->key, processes_.size(), source.blocks));
  const auto [entry, added] = source_numbers_.try_emplace(key, static_cast<std::uint32_t>(sources_.size()));
  if (added) sources_.push_back(source);
  return entry->second;
}

class DrawIndex::Sweep {
 public:
  explicit Sweep(const DrawIndex& index) : index_(index) {}

  // Takes the records of one stream, sorted.
  void stream(const Records::const_iterator& first, const Records::const_iterator& last) {
    open_.clear();
    for (auto record = first; record != last; ++record) {
      std::erase_if(open_, [&](const Record* other) { return end_of(*other) <= record->begin; });
      const bool again = reimported(*record);
      for (const Record* other : open_) pair(*other, *record, last - first, again);
      // An excused copy must not replace the original draw, or a later repeat of the original would be excused too.
      if (!again && source(*record).redraw == trace::Redraw::none) keep_open(*record);
    }
  }

  std::vector<Overlap> result() {
    const auto places = static_cast<double>(index_.activity_.size());
    std::vector<const Group*> kept;
    for (auto& entry : groups_) {
      Group& group = entry.second;
      Overlap& overlap = group.overlap;
      overlap.draws = activity(overlap.second).draws;
      overlap.count = std::min(overlap.count, overlap.draws);
      const double pairs = static_cast<double>(overlap.draws) * static_cast<double>(activity(overlap.first).draws);
      if (group.value_bits > 0 && !beyond_chance(overlap.count, pairs, group.value_bits, 3 * places * places)) continue;
      overlap.restored_at = replayed_by_job(overlap.first, overlap.second);
      if (overlap.restored_at == nullptr) {
        overlap.restored_at = index_.restarts_.restore_between(overlap.first.step, overlap.second.step);
      }
      overlap.one_model = index_.most_optimizers_ == 1;
      if (overlap.judgement.excuse == nullptr) {
        group.circumstances.whole = &overlap;
        overlap.judgement.excuse = find_excuse(overlap.first, overlap.second, group.circumstances);
      }
      kept.push_back(&group);
    }
    std::stable_sort(kept.begin(), kept.end(), [](const Group* a, const Group* b) { return a->time < b->time; });
    std::vector<Overlap> overlaps;
    overlaps.reserve(kept.size());
    for (const Group* group : kept) overlaps.push_back(group->overlap);
    return overlaps;
  }

 private:
  using Time = std::pair<std::int32_t, std::uint32_t>;
  struct Group {
    Overlap overlap;
    Circumstances circumstances;  // of the earliest pair
    Time time;
    const Record* counted = nullptr;
    int value_bits = 0;
  };

  static Time time(const Record& record) { return {record.step, record.order}; }
  const DrawSource& source(const Record& record) const { return index_.sources_[record.source]; }
  std::uint64_t end_of(const Record& record) const { return record.begin + source(record).blocks; }

  const Activity& activity(const DrawnRange& drawn) const { return index_.activity_.at(drawn.source->place); }

  // True if `second` belongs to the set-up of a resumed job, which builds its data and model again before it trains. A
  // job that wrongly repeats its training noise is still caught, in its later steps.
  bool set_up_again(const DrawnRange& first, const DrawnRange& second) const {
    const Restarts& restarts = index_.restarts_;
    return second.source->process->python && restarts.begins_job(second.step) && first.step != second.step &&
           (first.step < 0 || (first.step == 0 && second.step > 1) || restarts.begins_job(first.step)) &&
           (first.source->purpose != trace::Purpose::order || activity(first).in_set_up);
  }

  bool comes_before_restore(const Record& record) const {
    const std::uint32_t order = record.order & ~kHelperOrder;
    const auto next = std::ranges::upper_bound(index_.preparations_, order, {}, &Preparation::end);
    return next != index_.preparations_.end() && next->begin <= order;
  }

  bool result_between(const Record& earlier, const Record& later) const {
    const auto next = std::ranges::upper_bound(index_.result_times_, earlier.order & ~kHelperOrder);
    return next != index_.result_times_.end() && *next <= (later.order & ~kHelperOrder);
  }

  bool own_models(const DrawnRange& first, const DrawnRange& second) const {
    const auto trains = [&](const Process* one) {
      return one->python && (one->trains || index_.trainers_.contains(one));
    };
    const Process* a = first.source->process;
    const Process* b = second.source->process;
    return (reach_between(*a, *b) == Reach::workers || a->pooled) && trains(a) && trains(b) &&
           replayed_by_job(first, second) == nullptr;
  }

  // If one draw's process resumed from the other's checkpoint and repeats its draw, returns the place of the restore. A
  // job in its own process counts steps from 0, so the repeat has the same step number.
  const Place* replayed_by_job(const DrawnRange& first, const DrawnRange& second) const {
    const DrawSource& a = *first.source;
    const DrawSource& b = *second.source;
    const bool trains = first.step > 0 || (first.step == 0 && a.purpose == trace::Purpose::order);
    if (!trains || first.step != second.step || a.evaluation || b.evaluation || a.process == b.process ||
        a.process->rank != b.process->rank) {
      return nullptr;
    }
    const Place* restored_at = index_.restarts_.continuation(*a.process, *b.process);
    return restored_at != nullptr ? restored_at : index_.restarts_.continuation(*b.process, *a.process);
  }

  DrawnRange range(const Record& record) const {
    const DrawSource& from = source(record);
    // A value that is used as an address was not mixed with the generator's family.
    const std::uint64_t family = from.value_bits > 0 ? 0 : from.generator->family_key;
    return {.source = &from,
            .step = record.step,
            .address = {record.stream ^ family, record.stream_high, record.begin, end_of(record), from.sequential},
            .short_digest = record.short_digest,
            .first_value = record.first_value};
  }

  // A spawned worker imports the main module again, and so repeats its draws.
  bool reimported(const Record& record) const {
    const DrawSource& again = source(record);
    return again.process->helper && again.process->python &&
           std::any_of(open_.begin(), open_.end(), [&](const Record* other) {
             const DrawSource& original = source(*other);
             return !original.process->helper && original.place->user_path == again.place->user_path;
           });
  }

  void keep_open(const Record& record) {
    const DrawSource& from = source(record);
    const auto same = std::find_if(open_.begin(), open_.end(), [&](const Record* other) {
      const DrawSource& known = source(*other);
      return known.place == from.place && known.process == from.process && known.evaluation == from.evaluation;
    });
    if (same != open_.end()) {
      if (end_of(record) >= end_of(**same)) *same = &record;
    } else if (open_.size() < kMostOpenRanges) {
      open_.push_back(&record);
    } else {
      open_.back() = &record;
    }
  }

  void pair(const Record& one, const Record& other, std::int64_t readers, bool imported_again) {
    const bool in_order = time(one) < time(other) || source(other).redraw != trace::Redraw::none;
    const Record& earlier = in_order ? one : other;
    const Record& later = in_order ? other : one;
    const DrawnRange first = range(earlier);
    const DrawnRange second = range(later);
    const Circumstances circumstances{
        .readers = readers,
        .draws_between = std::abs(std::int64_t{one.order} - std::int64_t{other.order}) - 1,
        .draws = activity(second).draws,
        .steps = index_.steps_,
        .between_results = activity(first).between_results || activity(second).between_results,
        .other_trial = index_.restarts_.may_repeat(first.step, second.step) || own_models(first, second),
        .prepares_job = set_up_again(first, second) || (second.step < 0 && comes_before_restore(later)),
        .reimported = imported_again,
        .begins_new_streams = std::cmp_equal(activity(second).streams_begun.size(), activity(second).draws),
        .replayable = index_.replayable_};
    const Excuse* excuse = find_excuse(first, second, circumstances);
    const Reach reach = reach_between(*first.source->process, *second.source->process);
    const std::uint64_t a = first.source->place->id;
    const std::uint64_t b = second.source->place->id;
    const int bits = second.source->value_bits;
    const bool twins = first.source->generator->variant != second.source->generator->variant;
    const bool evaluation = first.source->evaluation && second.source->evaluation;
    const std::uint64_t excused = excuse == nullptr ? 0 : trace::digest_text(excuse->name);
    Group& group = groups_[hash_of(std::min(a, b), std::max(a, b), reach, twins, bits, evaluation, excused)];
    Overlap& overlap = group.overlap;
    if (overlap.count > 0) {
      overlap.recurs |= first.step != overlap.first.step && second.step != overlap.second.step;
      overlap.seed_changes |= second.source->generator->seed != overlap.second.source->generator->seed;
    }
    overlap.in_bursts = overlap.in_bursts && first.step == second.step && !result_between(earlier, later);
    if (overlap.count == 0 || time(later) < group.time) {
      overlap.first = first;
      overlap.second = second;
      overlap.reach = reach;
      overlap.readers = readers;
      overlap.same_values = first.short_digest == second.short_digest;
      overlap.judgement.excuse = excuse;
      group.circumstances = circumstances;
      group.time = time(later);
      group.value_bits = bits;
    }
    if (std::exchange(group.counted, &other) != &other) ++overlap.count;
  }

  const DrawIndex& index_;
  std::vector<const Record*> open_;
  std::map<std::uint64_t, Group> groups_;
};

// Drops the records of streams that are read only once. In a correct run that is most of them, and they need no
// sorting. A few survive because their stream shares a hash slot with another.
void DrawIndex::drop_lone_readers(Records& records) {
  if (records.empty()) return;  // erasing from a deque that never had a block offsets a null pointer in Boost
  std::vector<std::uint8_t> readers(std::bit_ceil(std::min(8 * records.size(), kMostReaderSlots)));
  const auto readers_of = [&](const Record& record) -> std::uint8_t& {
    return readers[(mix(record.stream, record.stream_high) >> 32U) & (readers.size() - 1)];
  };
  for (const Record& record : records) {
    std::uint8_t& count = readers_of(record);
    count = count == 0 ? 1 : 2;
  }
  const auto is_alone = [&](const Record& record) { return readers_of(record) == 1; };
  records.erase(std::remove_if(records.begin(), records.end(), is_alone), records.end());
}

void DrawIndex::complete_sources() {
  for (DrawSource& source : sources_) {
    if (const auto known = reaches_loss_.find(source.place); known != reaches_loss_.end()) {
      source.reaches_loss = known->second;
      source.evaluation = !known->second;
    }
    source.in_fit = fit_paths_.contains(source.place->user_path) && !source.generator->library.empty() &&
                    source.generator->seeded_at->user_path == source.place->user_path;
  }
}

std::vector<Overlap> DrawIndex::overlaps() {
  complete_sources();
  std::erase_if(preparations_, [&](const Preparation& one) { return !written_.contains(one.path); });
  restarts_.end_trace();
  Sweep sweep(*this);
  for (Records& records : parts_) {
    drop_lone_readers(records);
    const auto precedes = [](const Record& a, const Record& b) {
      if (a.stream != b.stream) return a.stream < b.stream;
      if (a.stream_high != b.stream_high) return a.stream_high < b.stream_high;
      return a.begin != b.begin ? a.begin < b.begin : a.order < b.order;
    };
    if (!std::is_sorted(records.begin(), records.end(), precedes)) std::sort(records.begin(), records.end(), precedes);
    for (auto first = records.cbegin(); first != records.cend();) {
      const auto last = std::find_if(first, records.cend(), [&](const Record& record) {
        return record.stream != first->stream || record.stream_high != first->stream_high;
      });
      if (last - first > 1) sweep.stream(first, last);
      first = last;
    }
  }
  return sweep.result();
}

}  // namespace samebits::audit
