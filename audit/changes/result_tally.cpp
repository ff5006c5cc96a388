#include "audit/changes/result_tally.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "audit/read/results.h"
#include "audit/trace/digest.h"
#include "audit/trace/settings.h"

namespace samebits::changes {
namespace {

constexpr std::size_t kMostUnpairedResults = 20'000;
// Part numbers that cannot clash with the positions of a report's exact numbers.
constexpr std::uint64_t kItsOrder = ~std::uint64_t{0};
constexpr std::uint64_t kFirstWord = std::uint64_t{1} << 32U;

// Python's, Lua's and JSON's literals for values that are not numbers.
bool is_constant(std::string_view word) {
  constexpr std::array<std::string_view, 7> kConstants{"None", "True", "False", "nil", "null", "true", "false"};
  return std::ranges::count(kConstants, word) > 0;
}

std::optional<double> number_in(std::string_view word) {
  double number = 0;
  const bool read = std::from_chars(word.data(), word.data() + word.size(), number).ec == std::errc();
  return read ? std::optional(number) : std::nullopt;
}

}  // namespace

void ResultTally::add(Pool& pool, Report& report, std::uint64_t part, trace::Digest value,
                      std::optional<double> number) {
  const std::size_t side = report.side;
  const std::uint64_t source = audit::hash_of(report.place.id, part);
  if (noise_[side].contains(source)) return;
  any_but_words_ |= &pool != &words_;
  report.values = trace::combine(report.values, value);
  if (number) report.readings.push_back({source, *number});
  const std::uint64_t key = pairing_ == Pairing::one_version ? audit::mix(source, value) : value;
  pool.sums[side][source] += audit::hash_of(key);
  auto found = pool.entries.find(key);
  if (found == pool.entries.end()) {
    if (pool.entries.size() >= kMostUnpairedResults) {
      pool.overflowed = true;
      return;
    }
    found = pool.entries.emplace(key, Entry{0, ++count_, source, report.sighting}).first;
  }
  std::int64_t& surplus = found->second.surplus;
  const std::int64_t sign = side == kB ? 1 : -1;
  if (surplus * sign < 0) {
    --pool.left[1 - side];
  } else {
    ++pool.left[side];
  }
  surplus += sign;
  if (surplus == 0) pool.entries.erase(found);
}

void ResultTally::add_to_series(const Report& report) {
  const std::uint64_t line = audit::hash_of(report.place.id, kItsOrder);
  if (!report.ordered || report.values == 0) return;
  series_.add(report.side, report.form, line, noise_[report.side].contains(line) ? 0 : report.values, report.readings,
              report.sighting);
}

// The words of a printed line label its numbers. In a file they are values too, as in a list of predictions.
void ResultTally::see_line(Report& report, const trace::Write& write, const audit::Cursor& cursor) {
  const bool in_file = trace::holds_files(cursor.header()) && !write.by_library;
  if (in_file) report.form = trace::digest_text(write.variable);
  std::uint64_t part = 0;
  for (const double exact : write.exact) add(numbers_, report, ++part, std::bit_cast<trace::Digest>(exact), exact);
  bool has_values = !write.exact.empty();
  part = kFirstWord;
  for (const std::string_view word : audit::words_of(write.text)) {
    ++part;
    if (cursor.names().cover(word)) continue;
    const bool is_value = audit::is_number(word) || is_constant(word) || in_file;
    report.form = trace::combine(report.form, is_value ? 1 : trace::digest_text(word));
    // A library's integers are skipped, since its warnings hold line numbers.
    if (is_value && (audit::is_fraction(word) ? write.exact.empty() : !write.by_library)) {
      add(numbers_, report, part, trace::digest_text(word), audit::is_number(word) ? number_in(word) : std::nullopt);
      has_values = true;
    }
  }
  if (has_values) add_to_series(report);
  if (!has_values && !write.by_library) add(words_, report, 0, report.form);
}

void ResultTally::see(std::size_t side, audit::Cursor& cursor, const trace::Event& event, bool in_step) {
  const auto report_of = [&](trace::SiteId site, std::string subject) {
    Report report{side,
                  cursor.place(site),
                  {.step = cursor.step(), .subject = std::move(subject)},
                  !cursor.process().helper || trace::holds_files(cursor.header())};
    report.sighting.locations[side] = report.place.location;
    return report;
  };
  if (const auto* metric = std::get_if<trace::Metric>(&event)) {
    Report report = report_of(metric->site, fmt::format("the metric '{}'", metric->name));
    // The recorder records a program's losses on its own. They are kept apart, since a scaled loss may train the very
    // same weights.
    if (cursor.process().python && !report.place.direct) return add(losses_, report, 0, metric->value.digest);
    report.form = audit::hash_of(trace::digest_text(metric->name));
    add(pairing_ == Pairing::traces ? metrics_ : numbers_, report, 0, metric->value.digest,
        metric->values.size() == 1 ? std::optional(metric->values.front()) : std::nullopt);
    return add_to_series(report);
  }
  const auto* write = std::get_if<trace::Write>(&event);
  if (write == nullptr || write->value.digest == 0) return;
  const bool variable = write->kind == trace::ResultKind::variable;
  if (variable && in_step && variables_) return;
  Report report = report_of(write->site, audit::subject_of(*write));
  trains_ |= variable;
  if (write->kind == trace::ResultKind::printed && !write->text.empty()) {
    see_line(report, *write, cursor);
  } else if (write->kind == trace::ResultKind::saved && !write->text.empty()) {
    std::uint64_t part = 0;
    for (const std::string_view digest : audit::words_of(write->text))
      add(numbers_, report, ++part, trace::digest_text(digest));
  } else {
    const bool text = write->kind == trace::ResultKind::saved || write->kind == trace::ResultKind::printed;
    add(variable && in_step ? of_step_ : text ? numbers_ : state_, report, 0, write->value.digest);
  }
}

void ResultTally::end_step() {
  if (!variables_ && (!of_step_.overflowed || of_step_.differs())) variables_ = of_step_.first();
  of_step_ = {};
}

bool ResultTally::Pool::differs() const {
  if (!overflowed) return both_have_left();
  std::unordered_map<std::uint64_t, std::int64_t> surplus;
  Both<std::uint64_t> totals{};
  for (const std::size_t side : {kA, kB}) {
    for (const auto& [source, sum] : sums[side]) {
      surplus[sum] += side == kB ? 1 : -1;
      totals[side] += sum;
    }
  }
  return totals[kA] != totals[kB] && std::ranges::any_of(surplus, [](const auto& one) { return one.second > 0; }) &&
         std::ranges::any_of(surplus, [](const auto& one) { return one.second < 0; });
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

bool ResultTally::others_differ() const {
  return numbers_.both_have_left() || metrics_.both_have_left() || state_.both_have_left();
}

ResultDifferences ResultTally::finish() const {
  ResultDifferences found{.state = variables_, .any_but_words = any_but_words_, .trains = trains_};
  if (!found.state && state_.differs()) found.state = state_.first().value_or(Sighting());
  if (!metrics_.overflowed || metrics_.differs()) found.numbers = metrics_.first();
  if (!found.numbers && numbers_.differs()) found.numbers = numbers_.first().value_or(Sighting());
  // If the weights are compared at every step, a series of another length only means that it is logged more often.
  if (!found.numbers && pairing_ != Pairing::one_version) found.numbers = series_.first_difference(!trains_);
  if (!found.numbers && !trains_ && losses_.differs()) found.numbers = losses_.first();
  if (words_.differs()) found.words = words_.first();
  for (const Pool* pool : {&state_, &numbers_, &words_}) {
    for (const std::size_t side : {kA, kB})
      found.extra[side] += pool->overflowed || pool->differs() ? 0 : pool->left[side];
  }
  for (const Pool* pool : {&numbers_, &words_}) {
    for (const auto& [source, sum] : pool->sums[kB]) {
      const auto twin = pool->sums[kA].find(source);
      if (twin == pool->sums[kA].end() || twin->second != sum) found.unsteady.insert(source);
    }
  }
  // Threads may print the same lines in another order.
  if (found.unsteady.empty())
    std::ranges::copy(series_.differing_lines(), std::inserter(found.unsteady, found.unsteady.end()));
  return found;
}

}  // namespace samebits::changes
