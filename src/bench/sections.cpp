#include "src/bench/sections.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "audit/report/terminal.h"

namespace samebits::bench {
namespace {

// Divides by 1000 until the number is short. Gives it, and how often.
std::pair<double, std::size_t> in_thousands(double value, std::size_t most) {
  std::size_t steps = 0;
  for (; std::abs(value) >= 999.5 && steps < most; ++steps) value /= 1000;
  return {value, steps};
}

std::string duration(double seconds) {
  constexpr std::array kUnits{"ns", "µs", "ms", "s"};
  const auto [value, unit] = in_thousands(seconds * 1e9, kUnits.size() - 1);
  return fmt::format("{} {}", figure(value), kUnits.at(unit));
}

std::string percentage(double fraction) { return fmt::format("{:.1f}%", 100 * fraction); }

std::string plus_or_minus(std::optional<double> spread) { return spread ? "±" + percentage(*spread) : "-"; }

std::string counter_text(const std::string& name, double count) {
  constexpr std::array kPrefixes{"", "k", "M", "G", "T"};
  const auto [value, prefix] = in_thousands(count, kPrefixes.size() - 1);
  const std::string amount = fmt::format("{:.3g}{}", value, kPrefixes.at(prefix));
  if (name == "bytes_per_second") return amount + "B/s";
  return name == "items_per_second" ? amount + " items/s" : name + "=" + amount;
}

// `gain` is above 1 where the ratio is good news.
Mark ratio_mark(double ratio, double gain, std::optional<double> spread) {
  const bool clear = std::abs(std::log(ratio)) > std::log1p(spread.value_or(0));
  return {ratio, spread.value_or(0), {}, !clear ? Tone::plain : (gain > 1 ? Tone::good : Tone::bad)};
}

Section change_section(const Report& report) {
  Section section{"Changes",
                  fmt::format("The time now over the time before. A change counts beyond both its noise and {:g}%.",
                              100 * report.threshold),
                  {{"benchmark", "before", "now", "change", "noise", "verdict"}},
                  1,
                  4};
  const auto time = [](const std::optional<Timing>& timing) { return timing ? duration(timing->median) : "-"; };
  for (const Change& change : report.changes) {
    const std::optional<double> ratio = change.ratio();
    section.table.push_back({change.name, time(change.before), time(change.after),
                             ratio ? fmt::format("{:+.1f}%", 100 * (*ratio - 1)) : "-",
                             change.noise > 0 ? plus_or_minus(change.noise) : "-", std::string(name(change.verdict))});
    const Tone tone = change.verdict <= Change::Verdict::failed   ? Tone::bad
                      : change.verdict == Change::Verdict::faster ? Tone::good
                                                                  : Tone::plain;
    section.marks.push_back({ratio, change.noise, {}, tone});
  }
  return section;
}

Section comparison_section(const Report& report) {
  Section section{"Against baselines",
                  "The baseline's time over that of samebits, in the same run. Above 1, samebits is faster.",
                  {{"comparison", "baseline", "its time", "samebits", "speed-up", "spread"}},
                  2,
                  5};
  for (const Comparison& one : report.comparisons) {
    const std::optional<double> spread = spread_of_ratio(one.ours, one.theirs);
    section.table.push_back({one.name, one.baseline, duration(one.theirs.median), duration(one.ours.median),
                             figure(one.speedup()) + "×", plus_or_minus(spread)});
    section.marks.push_back(ratio_mark(one.speedup(), one.speedup(), spread));
  }
  return section;
}

Section price_section(const Report& report) {
  Section section{"The price of determinism",
                  "The time under reproducible numerics over that under native ones. At 1, it is free.",
                  {{"op", "size", "device", "native", "reproducible", "price", "spread"}},
                  3,
                  6};
  for (const Price& one : report.prices) {
    const std::optional<double> spread = spread_of_ratio(one.native, one.reproducible);
    section.table.push_back({one.op, one.size, one.device, duration(one.native.median),
                             duration(one.reproducible.median), figure(one.price()) + "×", plus_or_minus(spread)});
    section.marks.push_back(ratio_mark(one.price(), 1 / one.price(), spread));
  }
  return section;
}

Section benchmark_section(const Report& report) {
  Section section{"All benchmarks",
                  "Wall-clock time for one iteration. The spread is half the interquartile range of the repetitions.",
                  {{"benchmark", "median", "spread", "repetitions", ""}},
                  1,
                  3};
  for (const Benchmark& one : report.results.benchmarks) {
    Mark& mark = section.marks.emplace_back();
    if (one.outcome != Outcome::measured) {
      section.table.push_back({one.name, std::string(name(one.outcome)), "-", "-", one.message});
      if (one.outcome == Outcome::failed) mark.tone = Tone::bad;
      continue;
    }
    std::vector<std::string> remarks;
    for (const auto& [counter, value] : one.counters) remarks.push_back(counter_text(counter, value));
    if (!one.message.empty()) remarks.push_back(one.message);
    const Timing& timing = one.timing;
    section.table.push_back({one.name, duration(timing.median), plus_or_minus(timing.spread),
                             std::to_string(timing.repetitions), report::joined(remarks)});
    for (const double sample : timing.samples) {
      if (timing.spread && sample > 0) mark.dots.push_back(sample / timing.median);
    }
  }
  return section;
}

}  // namespace

std::string figure(double value) {
  if (value >= 999.5 && value < 1e6) return fmt::format("{:.0f}", value);
  if (value < 0.001 || value >= 1e6) return fmt::format("{:.3g}", value);
  return fmt::format("{:.{}f}", value, 2 - static_cast<int>(std::floor(std::log10(value / 0.9995))));
}

std::vector<Section> sections_of(const Report& report) {
  std::vector<Section> sections{change_section(report), comparison_section(report), price_section(report),
                                benchmark_section(report)};
  std::erase_if(sections, [](const Section& section) { return section.marks.empty(); });
  return sections;
}

report::Table machine_of(const Report& report) {
  // In this order, before the keys that a program added itself. Those without a label say nothing about the results.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 16> kLabels{{
      {"cpu", "processor"},
      {"num_cpus", "logical cores"},
      {"mhz_per_cpu", "MHz"},
      {"caches", "caches"},
      {"simd", "SIMD target"},
      {"openblas_core", "OpenBLAS kernel"},
      {"opencl_device", "OpenCL device"},
      {"samebits_version", "samebits"},
      {"host_name", "host"},
      {"load_avg", "load average"},
      {"date", "date"},
      {"executable", "program"},
      {"cpu_scaling_enabled", ""},
      {"library_build_type", ""},
      {"library_version", ""},
      {"json_schema_version", ""},
  }};
  auto rest = report.results.context;
  report::Table rows;
  for (const auto& label : kLabels) {
    const auto entry =
        std::find_if(rest.begin(), rest.end(), [&](const auto& one) { return one.first == label.first; });
    if (entry == rest.end()) continue;
    rows.push_back({std::string(label.second), entry->second});
    rest.erase(entry);
  }
  for (const auto& [key, value] : rest) rows.push_back({key, value});
  std::erase_if(rows, [](const std::vector<std::string>& row) { return row[0].empty() || row[1].empty(); });
  return rows;
}

std::string_view headline_of(const Report& report) {
  if (report.earlier_files.empty()) return "Benchmarks";
  return std::array{"No regression", "Regressed", "Incomplete"}.at(static_cast<std::size_t>(report.status()));
}

std::string summary_of(const Report& report) {
  std::vector<std::string> counts;
  const auto tell = [&](std::size_t count, std::string_view what) {
    if (count > 0) counts.push_back(fmt::format("{} {}", count, what));
  };
  if (report.earlier_files.empty()) {
    const std::vector<Benchmark>& all = report.results.benchmarks;
    for (const Outcome outcome : {Outcome::measured, Outcome::skipped, Outcome::failed}) {
      tell(std::count_if(all.begin(), all.end(), [&](const Benchmark& one) { return one.outcome == outcome; }),
           name(outcome));
    }
    return fmt::format("{}: {}", report.results.file, report::joined(counts));
  }
  for (int index = 0; index <= static_cast<int>(Change::Verdict::missing); ++index) {
    const auto verdict = static_cast<Change::Verdict>(index);
    tell(report.count(verdict), name(verdict));
  }
  return fmt::format("{} against {}: {}", report.results.file, report::joined(report.earlier_files),
                     counts.empty() ? "nothing was measured" : report::joined(counts));
}

}  // namespace samebits::bench
