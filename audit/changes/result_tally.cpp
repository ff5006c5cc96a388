#include "audit/changes/result_tally.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "audit/read/results.h"
#include "audit/trace/digest.h"

namespace samebits::changes {
namespace {

constexpr std::size_t kMostUnpairedResults = 20'000;

}  // namespace

void ResultTally::add(Pool& pool, const Source& source, std::uint64_t part, trace::Digest value) {
  const std::uint64_t series = audit::hash_of(source.place.id, part);
  if (noise_[source.side].contains(series)) return;
  any_but_words_ |= &pool != &words_;
  const std::uint64_t key = same_version_ ? audit::mix(series, value) : value;
  auto found = pool.entries.find(key);
  if (found == pool.entries.end()) {
    if (pool.entries.size() >= kMostUnpairedResults) {
      pool.overflow[source.side] += key;
      return;
    }
    Sighting sighting{.step = source.step, .subject = source.subject};
    sighting.locations[source.side] = source.place.location;
    found = pool.entries.emplace(key, Entry{0, ++count_, series, std::move(sighting)}).first;
  }
  std::int64_t& surplus = found->second.surplus;
  const std::int64_t sign = source.side == kB ? 1 : -1;
  if (surplus * sign < 0) {
    --pool.left[1 - source.side];
  } else {
    ++pool.left[source.side];
  }
  surplus += sign;
  if (surplus == 0) pool.entries.erase(found);
}

void ResultTally::see_line(const Source& source, const trace::Write& write, const audit::Cursor& cursor) {
  std::uint64_t part = 0;
  trace::Digest words = 0;
  for (const double exact : write.exact) add(numbers_, source, ++part, std::bit_cast<trace::Digest>(exact));
  bool has_numbers = !write.exact.empty();
  part = ~std::uint32_t{0};
  for (const std::string_view word : audit::words_of(write.text)) {
    ++part;
    if (cursor.names().cover(word)) continue;
    const bool fraction = audit::is_fraction(word);
    if (!audit::is_number(word)) {
      words = trace::combine(words, trace::digest_text(word));
    } else if (fraction ? write.exact.empty() : !write.by_library) {  // a library's warnings hold line numbers
      add(numbers_, source, part, trace::digest_text(word));
      has_numbers = true;
    }
  }
  if (!has_numbers && !write.by_library) add(words_, source, 0, words);
}

void ResultTally::see(std::size_t side, audit::Cursor& cursor, const trace::Event& event, bool in_step) {
  if (const auto* metric = std::get_if<trace::Metric>(&event)) {
    const audit::Place& place = cursor.place(metric->site);
    // The recorder takes a program's losses unasked, and a scaled loss may train the very same weights.
    const bool unasked = cursor.process().python && !place.direct;
    add(unasked ? losses_ : numbers_, {side, place, cursor.step(), fmt::format("the metric '{}'", metric->name)}, 0,
        metric->value.digest);
    return;
  }
  const auto* write = std::get_if<trace::Write>(&event);
  if (write == nullptr || write->value.digest == 0) return;
  const bool variable = write->kind == trace::ResultKind::variable;
  if (variable && in_step && variables_) return;
  const Source source{side, cursor.place(write->site), cursor.step(), audit::subject_of(*write)};
  trains_ |= variable;
  if (write->kind == trace::ResultKind::printed && !write->text.empty()) {
    see_line(source, *write, cursor);
  } else if (write->kind == trace::ResultKind::saved && !write->text.empty()) {
    std::uint64_t part = 0;
    for (const std::string_view digest : audit::words_of(write->text))
      add(numbers_, source, ++part, trace::digest_text(digest));
  } else {
    const bool text = write->kind == trace::ResultKind::saved || write->kind == trace::ResultKind::printed;
    add(variable && in_step ? of_step_ : text ? numbers_ : state_, source, 0, write->value.digest);
  }
}

void ResultTally::end_step() {
  if (!variables_) variables_ = of_step_.first();
  of_step_ = {};
}

std::optional<Sighting> ResultTally::Pool::first() const {
  Both<const Entry*> earliest{};
  for (const auto& [key, entry] : entries) {
    const Entry*& best = earliest[entry.surplus > 0 ? kB : kA];
    if (best == nullptr || entry.order < best->order) best = &entry;
  }
  if (earliest[kA] == nullptr && earliest[kB] == nullptr) return std::nullopt;
  Sighting sighting = earliest[earliest[kB] != nullptr ? kB : kA]->sighting;
  if (earliest[kA] != nullptr) sighting.locations[kA] = earliest[kA]->sighting.locations[kA];
  return sighting;
}

bool ResultTally::others_differ() const { return numbers_.differs() || state_.differs(); }

ResultDifferences ResultTally::finish() const {
  ResultDifferences found{.state = variables_, .any_but_words = any_but_words_};
  if (!found.state && state_.differs()) found.state = state_.first();
  if (numbers_.differs()) found.numbers = numbers_.first();
  if (!found.numbers && !trains_ && losses_.differs()) found.numbers = losses_.first();
  if (words_.differs()) found.words = words_.first();
  for (const Pool* pool : {&state_, &numbers_, &words_}) {
    for (const std::size_t side : {kA, kB}) found.extra[side] += pool->differs() ? 0 : pool->left[side];
  }
  for (const Pool* pool : {&numbers_, &words_}) {
    for (const auto& [key, entry] : pool->entries) found.unsteady.insert(entry.series);
  }
  return found;
}

}  // namespace samebits::changes
