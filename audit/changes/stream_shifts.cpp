#include "audit/changes/stream_shifts.h"

#include <fmt/format.h>

#include <algorithm>

#include "audit/findings/wording.h"
#include "audit/trace/digest.h"

namespace samebits::changes {
namespace {

constexpr std::size_t kMostTableCells = 4'000'000;
constexpr std::size_t kMostUnpairedDraws = 64;
constexpr std::size_t kMostShifts = 32;
constexpr std::size_t kMostGenerators = 4096;
constexpr std::size_t kLongestChosenSeed = 6;  // in digits; a longer seed was probably drawn at random

std::uint64_t likeness(const Seen<trace::Draw>& draw) {
  std::uint64_t key = audit::hash_of(trace::digest_text(draw.place->op), trace::digest_text(draw.event.value.dtype));
  for (const std::int64_t length : draw.event.value.shape) key = audit::mix(key, length);
  return key;
}

bool same_address(const trace::Draw& left, const trace::Draw& right) {
  return left.address.stream == right.address.stream && left.address.stream_high == right.address.stream_high &&
         left.address.begin == right.address.begin;
}

std::string draw_text(const Seen<trace::Draw>& draw) {
  const trace::Shape& shape = draw.event.value.shape;
  return shape.empty() ? draw.place->op : draw.place->op + " " + audit::shape_text(shape);
}

}  // namespace

// The longest common subsequence. Among equally long ones it prefers pairs that are both used or both unused, and pairs
// whose lines draw equally often.
std::vector<StreamShifts::Pair> StreamShifts::pair_up(const Both<std::vector<const Draw*>>& draws) const {
  struct Traits {
    std::uint64_t likeness;
    bool unused;
    std::size_t of_its_place;
  };
  Both<std::vector<Traits>> traits;
  for (const std::size_t side : {kA, kB}) {
    std::unordered_map<const audit::Place*, std::size_t> counts;
    for (const Draw* draw : draws[side]) ++counts[draw->place];
    for (const Draw* draw : draws[side]) {
      traits[side].push_back({likeness(*draw), unused_[side].contains(draw->event.value.digest), counts[draw->place]});
    }
  }
  std::vector<Pair> pairs;
  const bool alike = std::ranges::equal(traits[kA], traits[kB], {}, &Traits::likeness, &Traits::likeness);
  std::size_t start = 0;
  const std::size_t shorter = std::min(draws[kA].size(), draws[kB].size());
  const auto too_many = [&] { return (draws[kA].size() - start) * (draws[kB].size() - start) > kMostTableCells; };
  for (; start < shorter && (alike || too_many()) && traits[kA][start].likeness == traits[kB][start].likeness;
       ++start) {
    pairs.push_back({draws[kA][start], draws[kB][start]});
  }
  constexpr std::size_t kSide = 2000;
  const std::size_t rows = too_many() ? std::min(draws[kA].size() - start, kSide) : draws[kA].size() - start;
  const std::size_t columns = too_many() ? std::min(draws[kB].size() - start, kSide) : draws[kB].size() - start;

  const auto worth = [&](std::size_t row, std::size_t column) {
    const Traits& a = traits[kA][start + row];
    const Traits& b = traits[kB][start + column];
    return a.likeness != b.likeness ? 0
                                    : 16 + (a.unused == b.unused ? 2 : 0) + (a.of_its_place == b.of_its_place ? 1 : 0);
  };
  std::vector<int> table((rows + 1) * (columns + 1));
  const auto best = [&](std::size_t row, std::size_t column) -> int& { return table[row * (columns + 1) + column]; };
  for (std::size_t row = rows; row-- > 0;) {
    for (std::size_t column = columns; column-- > 0;) {
      best(row, column) =
          std::max({best(row + 1, column), best(row, column + 1), best(row + 1, column + 1) + worth(row, column)});
    }
  }
  for (std::size_t row = 0, column = 0; row < rows || column < columns;) {
    const bool both = row < rows && column < columns;
    if (both && worth(row, column) > 0 && best(row, column) == best(row + 1, column + 1) + worth(row, column)) {
      pairs.push_back({draws[kA][start + row++], draws[kB][start + column++]});
    } else if (row == rows || (both && best(row, column) == best(row, column + 1))) {
      pairs.push_back({nullptr, draws[kB][start + column++]});
    } else {
      pairs.push_back({draws[kA][start + row++], nullptr});
    }
  }
  return pairs;
}

void StreamShifts::see(const Both<const StepEvents*>& step) {
  std::map<std::uint64_t, Both<std::vector<const Draw*>>> by_family;
  for (const std::size_t side : {kA, kB}) {
    for (const Draw& draw : step[side]->draws) {
      if (draw.event.redraw == trace::Redraw::none) by_family[draw.generator->family_key][side].push_back(&draw);
    }
  }
  for (const auto& [family, draws] : by_family) {
    for (const Pair& pair : pair_up(draws)) {
      if (pair[kA] != nullptr && pair[kB] != nullptr) {
        see_pair(pair);
      } else {
        const std::size_t side = pair[kA] != nullptr ? kA : kB;
        see_unpaired(side, *pair[side], step);
      }
    }
  }
  // A loader's workers draw in other processes, from the seed that the loader drew here. So other batches confirm a
  // shift.
  const auto digest = [](const Seen<trace::Batch>& batch) { return batch.event.digest; };
  if (step[kA]->batches.size() == step[kB]->batches.size() &&
      !std::ranges::equal(step[kA]->batches, step[kB]->batches, {}, digest, digest)) {
    for (Shift& shift : shifts_) shift.confirmed = true;
  }
}

void StreamShifts::see_unpaired(std::size_t side, const Draw& draw, const Both<const StepEvents*>& step) {
  if (edits_[side].size() >= kMostGenerators) edits_[side].erase(edits_[side].begin());
  Edits& edits = edits_[side][draw.event.generator];
  if (edits.unpaired.size() < kMostUnpairedDraws) edits.unpaired.push_back(draw);
  const auto& batches = step[side]->batches;
  if (draw.event.purpose != trace::Purpose::order || draw.place->direct ||
      batches.size() != step[1 - side]->batches.size())
    return;
  const auto next = std::ranges::find_if(batches, [&](const auto& batch) { return batch.moment >= draw.moment; });
  if (next == batches.end() || reshuffled_) return;
  const Seen<trace::Batch>& batch = step[kB]->batches[next - batches.begin()];
  if (batch.event.shuffled == step[kA]->batches[next - batches.begin()].event.shuffled) return;
  reshuffled_ =
      Cause{.kind = Kind::draws,
            .op = draw.place->op,
            .moment = {batch.moment.first, 0},
            .message = side == kB ? "B's loader shuffles, and A's does not" : "A's loader shuffles, and B's does not",
            .locations = {step[kA]->batches[next - batches.begin()].place->location,
                          cursor_of_b_.place(batch.event.source).location}};
  first_host_shift_ = std::min(first_host_shift_.value_or(reshuffled_->moment), reshuffled_->moment);
}

void StreamShifts::see_pair(const Pair& pair) {
  const trace::Draw& draw = pair[kB]->event;
  paired_places_.insert(pair[kB]->place);
  Both<Edits> edits;
  for (const std::size_t side : {kA, kB}) {
    if (auto entry = edits_[side].extract(pair[side]->event.generator)) edits[side] = std::move(entry.mapped());
  }
  if (same_address(pair[kA]->event, draw)) {
    shifted_.erase(draw.generator);
    if (draw.value.digest != pair[kA]->event.value.digest)
      edits_[kB][draw.generator].other_values = {*pair[kA], *pair[kB]};
    return;
  }
  if (shifted_.size() >= kMostGenerators) shifted_.erase(std::prev(shifted_.end()));
  const bool shifted_before = !shifted_.insert(draw.generator).second;
  if (std::optional<Shift> shift = explain(pair, edits, shifted_before)) {
    const auto is_same = [&](const Shift& known) { return known.cause.locations == shift->cause.locations; };
    if (const auto known = std::ranges::find_if(shifts_, is_same);
        known == shifts_.end() && shifts_.size() < kMostShifts) {
      shifts_.push_back(std::move(*shift));
    }
  }
  const bool seeding = draw.purpose == trace::Purpose::seeding;
  for (Shift& shift : shifts_) shift.confirmed |= !seeding;
  const bool on_host = draw.host || seeding || draw.purpose == trace::Purpose::order || draw.value.shape.empty();
  if (on_host && !first_host_shift_) first_host_shift_ = pair[kB]->moment;
}

std::optional<StreamShifts::Shift> StreamShifts::explain(const Pair& pair, const Both<Edits>& edits,
                                                         bool shifted_before) const {
  const Both<const audit::Generator*> generators{pair[kA]->generator, pair[kB]->generator};
  const std::vector<Draw>& added = edits[kB].unpaired;
  const std::vector<Draw>& missing = edits[kA].unpaired;
  const std::string effect = fmt::format("which shifts the later draws of {}", generators[kB]->owner);
  Shift shift{.cause = {.kind = Kind::draws,
                        .op = pair[kB]->place->op,
                        .moment = pair[kB]->moment,
                        .locations = {pair[kA]->place->location, pair[kB]->place->location}},
              .first_of_its_generator = !shifted_before};
  Cause& cause = shift.cause;
  cause.related.push_back({pair[kB]->place->location, "the first draw that is shifted"});
  for (const Edits& side : edits) {
    for (const Draw& draw : side.unpaired) cause.draws.push_back(draw.event.value.digest);
  }
  const auto place_at = [&](const Draw& draw) {
    cause.op = draw.place->op;
    cause.moment = draw.moment;
    cause.module = draw.module;
    cause.locations[kB] = draw.place->location;
  };
  if (!missing.empty()) cause.locations[kA] = missing.front().place->location;

  const bool other_seed = !shifted_before && generators[kA]->seed != generators[kB]->seed;
  const bool drawn_seed = generators[kB]->source == trace::SeedSource::derived ||
                          (generators[kB]->seed.size() > kLongestChosenSeed && !shifts_.empty());
  if (other_seed && drawn_seed) return std::nullopt;
  if (other_seed || (added.empty() && missing.empty() && !edits[kB].other_values)) {
    if (shifted_before) return std::nullopt;
    for (const std::size_t side : {kA, kB}) {
      if (!generators[side]->seeded_at->location.file.empty())
        cause.locations[side] = generators[side]->seeded_at->location;
    }
    const auto seed = [&](std::size_t side) {
      return generators[side]->seed.empty() ? "none" : generators[side]->seed;
    };
    cause.by_setting = other_seed;
    cause.message = other_seed ? fmt::format("the seed is {}, where A's is {}", seed(kB), seed(kA))
                    : generators[kB]->unseeded()
                        ? fmt::format("{} has no seed, and the runs gave it other entropy", generators[kB]->owner)
                        : fmt::format("{} is seeded at another point than in A", generators[kB]->owner);
    if (other_seed) cause.related.front().note = "the first draw from it";
    return shift;
  }
  const auto seeds = [](const Draw& draw) { return draw.event.purpose == trace::Purpose::seeding; };
  if (reshuffled_ && std::ranges::all_of(added, seeds) && std::ranges::all_of(missing, seeds)) return std::nullopt;
  if (!added.empty()) {
    place_at(added.front());
    for (const Draw& draw : added) shift.added.push_back(draw.place);
    const bool moved = !missing.empty() && likeness(missing.front()) == likeness(added.front());
    cause.message = missing.empty() || moved ? fmt::format("B {} the draw {}, {}", moved ? "moves" : "adds",
                                                           draw_text(added.front()), effect)
                                             : fmt::format("B draws {} where A draws {}, {}", draw_text(added.front()),
                                                           draw_text(missing.front()), effect);
    cause.other_shapes = !missing.empty() && !moved && missing.front().place->op == cause.op;
    if (!missing.empty()) shift.added.clear();
  } else if (!missing.empty()) {
    cause.op = missing.front().place->op;
    cause.only_in_a = true;
    cause.message = fmt::format("B leaves out the draw {}, {}", draw_text(missing.front()), effect);
  } else if (const auto& both = edits[kB].other_values) {
    place_at((*both)[kB]);
    cause.locations[kA] = (*both)[kA].place->location;
    cause.draws.push_back((*both)[kB].event.value.digest);
    cause.message = fmt::format("{} has other arguments and takes another amount of the stream, {}", cause.op, effect);
  }
  return shift;
}

// The innermost line of the call path that leads to no paired draw. The edit may be a new call of code that both
// versions have.
Location StreamShifts::new_line_of(const audit::Place* place) const {
  const auto is_new = [&](const Location& line) {
    return std::ranges::none_of(paired_places_, [&](const audit::Place* paired) {
      return paired->location == line || std::ranges::count(paired->callers, line) > 0;
    });
  };
  const auto caller = std::ranges::find_if(place->callers, is_new);
  return is_new(place->location) || caller == place->callers.end() ? place->location : *caller;
}

std::vector<Cause> StreamShifts::causes() const {
  std::vector<Cause> found;
  if (reshuffled_) found.push_back(*reshuffled_);
  for (const Shift& shift : shifts_) {
    const auto fresh =
        std::ranges::find_if(shift.added, [&](const audit::Place* place) { return !paired_places_.contains(place); });
    // Once a stream has shifted, its other values may make the same code draw more or less often. So a later shift
    // counts only if it comes from a new place.
    if (!shift.confirmed || (!shift.first_of_its_generator && fresh == shift.added.end())) continue;
    found.push_back(shift.cause);
    if (fresh != shift.added.end()) found.back().locations[kB] = new_line_of(*fresh);
  }
  return found;
}

}  // namespace samebits::changes
