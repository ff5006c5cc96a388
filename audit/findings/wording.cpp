#include "audit/findings/wording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace samebits::audit {
namespace {

constexpr std::size_t kMostListed = 6;
constexpr std::size_t kMostRelated = 8;

}  // namespace

std::optional<std::int64_t> reported_step(std::int64_t step) {
  return step < 0 ? std::nullopt : std::optional<std::int64_t>(step);
}

std::string reported_factor(trace::Factor factor) {
  return std::string(trace::name_of(trace::row_of(factor).chosen_by));
}

std::string at_step(std::int64_t step) { return step < 0 ? "in the set-up" : fmt::format("at step {}", step); }

std::string line_of(const Location& location, const Location& from) {
  if (location.file.empty()) return "an unknown line";
  if (location.file != from.file) return location.text();
  return fmt::format("line {}", location.line) + (location.cell == 0 ? "" : fmt::format(" of cell {}", location.cell));
}

std::string op_name(const Place& place) {
  if (!place.forward_op.empty()) return fmt::format("the gradient of {} ({})", place.forward_op, place.op);
  return place.op.empty() ? "an op" : place.op;
}

std::string process_name(const Process& process) {
  const std::string rank = process.rank < 0 ? "" : fmt::format("rank {}", process.rank);
  if (process.worker >= 0) return fmt::format("worker {}{}{}", process.worker, rank.empty() ? "" : " of ", rank);
  if (!process.helper && !rank.empty()) return fmt::format("rank {}", process.rank);
  return process.name.empty() ? "the main process" : "process " + process.name;
}

std::string shape_text(const trace::Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += (text.empty() ? "" : ", ") + (size < 0 ? "N" : std::to_string(size));
  return "[" + text + "]";
}

std::string type_text(const trace::Value& value) { return value.dtype + " " + shape_text(value.shape); }

std::string number_text(double value, std::string_view dtype) {
  const bool narrow = dtype == "float32" || dtype == "float16" || dtype == "bfloat16";
  return narrow ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
}

std::string ulps_text(double ulps) {
  if (!std::isfinite(ulps)) return "infinitely many ULPs";
  if (ulps >= 100 && ulps < 1e9) return fmt::format("{:.0f} ULPs", ulps);
  const std::string count = fmt::format("{:.2g}", ulps);
  return count + (count == "1" ? " ULP" : " ULPs");
}

std::string digest_hex(trace::Digest digest) { return fmt::format("{:016x}", digest); }

std::string listed(const std::vector<std::string>& items) {
  const std::size_t shown = std::min(items.size(), kMostListed);
  std::string text;
  for (std::size_t i = 0; i < shown; ++i) {
    if (i > 0) text += i + 1 == items.size() ? " and " : ", ";
    text += items[i];
  }
  return shown < items.size() ? fmt::format("{} and {} more", text, items.size() - shown) : text;
}

std::string quoted_list(const std::vector<std::string>& names) {
  std::vector<std::string> items;
  items.reserve(names.size());
  for (const std::string& name : names) items.push_back("'" + name + "'");
  return listed(items);
}

void relate(Finding& finding, const Location& location, std::string note) {
  const auto same = [&](const Related& related) { return related.location == location; };
  if (location.file.empty() || location == finding.location || finding.related.size() >= kMostRelated ||
      std::any_of(finding.related.begin(), finding.related.end(), same)) {
    return;
  }
  finding.related.push_back({location, std::move(note)});
}

void relate_seeding_call(Finding& finding, const Place& seeding, const Place& draw) {
  if (seeding.callers.empty() || std::ranges::count(draw.callers, seeding.callers.front()) > 0) return;
  relate(finding, seeding.callers.front(), "the seeding is called from here");
}

}  // namespace samebits::audit
