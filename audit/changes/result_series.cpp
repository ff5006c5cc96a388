#include "audit/changes/result_series.h"

#include <algorithm>
#include <cmath>

#include "audit/trace/digest.h"

namespace samebits::changes {
namespace {

constexpr std::size_t kMostForms = 20'000;

}  // namespace

void ResultSeries::add(std::size_t side, std::uint64_t form, std::uint64_t line, trace::Digest values,
                       std::span<const Reading> readings, const Sighting& sighting) {
  if (forms_.size() == kMostForms && !forms_.contains(form)) return;
  Side& own = forms_.try_emplace(form, Form{forms_.size()}).first->second.sides[side];
  ++own.length;
  own.values = trace::combine(own.values, values);
  own.by_line[line] = trace::combine(own.by_line[line], values);
  own.latest = sighting;
  own.columns.resize(std::max(own.columns.size(), readings.size()));
  for (std::size_t at = 0; at < readings.size(); ++at) {
    Column& column = own.columns[at];
    const double value = readings[at].value;
    if (std::isfinite(value)) column = {readings[at], column.sum + value, std::max(column.largest, std::abs(value))};
  }
}

// Lines of code may have been merged, moved or added. So a form differs only if each side has a line whose series no
// line of the other side has.
bool ResultSeries::Form::differs() const {
  const auto has_own_line = [&](std::size_t side) {
    return std::ranges::any_of(sides[side].by_line, [&](const auto& own) {
      return std::ranges::none_of(sides[1 - side].by_line, [&](const auto& line) { return line.second == own.second; });
    });
  };
  return sides[kA].values != sides[kB].values && has_own_line(kA) && has_own_line(kB);
}

Sighting ResultSeries::Form::sighting() const {
  Sighting found = sides[kB].latest;
  found.locations[kA] = sides[kA].latest.locations[kA];
  return found;
}

std::optional<Sighting> ResultSeries::first_difference(bool lengths_count) const {
  const Form* first = nullptr;
  for (const auto& [key, form] : forms_) {
    const bool comparable = lengths_count || form.sides[kA].length == form.sides[kB].length;
    if (comparable && form.differs() && (first == nullptr || form.order < first->order)) first = &form;
  }
  if (first == nullptr) return std::nullopt;
  Sighting found = first->sighting();
  const bool same_length = first->sides[kA].length == first->sides[kB].length;
  found.subject =
      (same_length ? "the series that ends with " : "the length of the series that ends with ") + found.subject;
  return found;
}

std::vector<std::uint64_t> ResultSeries::differing_lines() const {
  std::vector<std::uint64_t> lines;
  for (const auto& [key, form] : forms_) {
    if (!form.differs()) continue;
    for (const auto& [line, values] : form.sides[kB].by_line) lines.push_back(line);
  }
  return lines;
}

std::vector<Stray> ResultSeries::strays(double least_distance) const {
  std::vector<Stray> found;
  for (const auto& [key, form] : forms_) {
    const auto& [a, b] = form.sides;
    for (std::size_t at = 0; a.length == b.length && at < std::min(a.columns.size(), b.columns.size()); ++at) {
      const Column& in_a = a.columns[at];
      const Column& in_b = b.columns[at];
      const double apart = std::max(std::abs(in_a.last.value - in_b.last.value),
                                    std::abs(in_a.sum - in_b.sum) / static_cast<double>(a.length));
      const double size = std::max(in_a.largest, in_b.largest);
      if (apart > least_distance * size) found.push_back({form.sighting(), in_b.last.source, apart / size});
    }
  }
  return found;
}

}  // namespace samebits::changes
