#include "audit/draws/copies.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace samebits::audit {

Copies::Copies(std::span<const std::filesystem::path> traces, std::span<const Overlap* const> overlaps,
               Catalog& catalog) {
  std::unordered_set<const Place*> places;
  for (const Overlap* overlap : overlaps) places.insert({overlap->first.source->place, overlap->second.source->place});
  std::uint64_t seedings = 0;
  for (const std::filesystem::path& file : traces) {
    Cursor cursor(file, catalog);
    std::unordered_map<std::uint64_t, std::uint64_t> seeding_of;
    while (const trace::Event* event = cursor.next()) {
      if (const auto* seed = std::get_if<trace::Seed>(event)) seeding_of[seed->generator] = ++seedings;
      const auto* draw = std::get_if<trace::Draw>(event);
      if (draw == nullptr || draw->redraw != trace::Redraw::none || draw->frozen) continue;
      if (!places.contains(&cursor.place(draw->site))) continue;
      const Generator& generator = cursor.generator(draw->generator);
      const trace::Address& address = draw->address;
      const bool by_value = address.begin >= address.end;
      copies_.push_back(
          {.place = &cursor.place(draw->site),
           .seeded_at = generator.seeded_at,
           .seeding = seeding_of[draw->generator],
           .stream = by_value ? draw->value.digest : hash_of(address.stream, address.stream_high, generator.family_key),
           .begin = address.begin,
           .handle = draw->handle,
           .step = cursor.step(),
           .rank = cursor.process().rank});
    }
  }
  std::ranges::stable_sort(copies_, {}, &Copy::step);
}

// Groups the wanted draws by the part of a stream that they read. Groups of one are dropped.
template <class Wanted>
std::vector<Copies::Readers> Copies::shared_parts(const Wanted& wanted, bool whole_streams) const {
  std::vector<Readers> parts;
  std::unordered_map<std::uint64_t, std::size_t> numbers;
  for (const Copy& copy : copies_) {
    if (!wanted(copy)) continue;
    const auto [entry, added] = numbers.try_emplace(mix(copy.stream, whole_streams ? 0 : copy.begin), parts.size());
    if (added) parts.emplace_back();
    parts[entry->second].push_back(&copy);
  }
  std::erase_if(parts, [](const Readers& readers) { return readers.size() < 2; });
  return parts;
}

Sides Copies::alternate(const std::vector<Readers>& parts, bool by_seeding) {
  Sides sides;
  std::unordered_map<std::uint64_t, bool> is_later;  // by seeding
  for (const Readers& readers : parts) {
    std::unordered_set<std::uint64_t> seen;
    bool later = true;
    for (const Copy* copy : readers) {
      later = !later;
      // A program can restore a generator's state without a seed event. One seeding then reads the same part twice, and
      // those draws alternate between the sides.
      if (by_seeding && seen.insert(copy->seeding).second)
        later = is_later.try_emplace(copy->seeding, later).first->second;
      (later ? sides.later : sides.earlier).push_back(copy->handle);
    }
  }
  return sides;
}

Sides Copies::sides(std::span<const Overlap* const> overlaps) const {
  const DrawSource& a = *overlaps.front()->first.source;
  const DrawSource& b = *overlaps.front()->second.source;
  const bool ranks = overlaps.front()->reach == Reach::ranks;
  std::unordered_set<const Place*> places;
  for (const Overlap* overlap : overlaps) places.insert({overlap->first.source->place, overlap->second.source->place});
  const auto wanted = [&](const Copy& copy) {
    const bool seeding = copy.seeded_at == a.generator->seeded_at || copy.seeded_at == b.generator->seeded_at;
    return places.contains(copy.place) && (copy.rank == a.process->rank || copy.rank == b.process->rank) &&
           (seeding || !b.sequential);
  };
  if (!ranks && (b.sequential || a.place == b.place)) {
    const std::vector<Readers> parts = shared_parts(wanted, false);
    return alternate(parts.empty() ? shared_parts(wanted, true) : parts, b.sequential);
  }

  const auto is_later = [&](const Copy* copy) {
    return ranks ? copy->rank == b.process->rank : copy->place == b.place;
  };
  Sides sides;
  for (const Readers& readers : shared_parts(wanted, !ranks)) {
    if (std::ranges::all_of(readers, is_later) || std::ranges::none_of(readers, is_later)) continue;
    for (const Copy* copy : readers) (is_later(copy) ? sides.later : sides.earlier).push_back(copy->handle);
  }
  return sides;
}

}  // namespace samebits::audit
