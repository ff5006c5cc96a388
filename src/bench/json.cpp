#include "audit/report/json.h"

#include <nlohmann/json.hpp>

#include "src/bench/formats.h"

namespace samebits::bench {
namespace {

using report::Json;

Json number_or_null(std::optional<double> number) { return number ? report::json_of(*number) : Json(); }

Json seconds_or_null(const std::optional<Timing>& timing) { return timing ? Json(timing->median) : Json(); }

Json json_of(const Benchmark& benchmark) {
  const bool measured = benchmark.outcome == Outcome::measured;
  return {{"name", benchmark.name},
          {"outcome", name(benchmark.outcome)},
          {"seconds", measured ? Json(benchmark.timing.median) : Json()},
          {"spread", number_or_null(benchmark.timing.spread)},
          {"repetitions", measured ? benchmark.timing.repetitions : 0},
          {"counters", benchmark.counters},
          {"message", benchmark.message}};
}

Json json_of(const Comparison& comparison) {
  return {{"name", comparison.name},
          {"baseline", comparison.baseline},
          {"speedup", comparison.speedup()},
          {"spread", number_or_null(spread_of_ratio(comparison.ours, comparison.theirs))},
          {"seconds", comparison.ours.median},
          {"baseline_seconds", comparison.theirs.median}};
}

Json json_of(const Price& price) {
  return {{"op", price.op},
          {"size", price.size},
          {"device", price.device},
          {"price", price.price()},
          {"spread", number_or_null(spread_of_ratio(price.native, price.reproducible))},
          {"native_seconds", price.native.median},
          {"reproducible_seconds", price.reproducible.median}};
}

Json json_of(const Change& change) {
  return {{"name", change.name},
          {"verdict", name(change.verdict)},
          {"ratio", number_or_null(change.ratio())},
          {"noise", change.noise},
          {"seconds_before", seconds_or_null(change.before)},
          {"seconds", seconds_or_null(change.after)}};
}

template <class Item>
Json list_of(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(json_of(item));
  return list;
}

}  // namespace

void write_json(std::ostream& out, const Report& report) {
  Json context = Json::object();
  for (const auto& [key, value] : report.results.context) context[key] = value;
  report::write_document(out, {{"file", report.results.file},
                               {"context", context},
                               {"comparisons", list_of(report.comparisons)},
                               {"prices", list_of(report.prices)},
                               {"benchmarks", list_of(report.results.benchmarks)},
                               {"earlier_files", report.earlier_files},
                               {"verdict", report.earlier_files.empty() ? Json() : Json(name(report.status()))},
                               {"changes", list_of(report.changes)},
                               {"notes", report.notes}});
}

}  // namespace samebits::bench
