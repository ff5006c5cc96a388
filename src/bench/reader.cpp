#include "src/bench/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "audit/report/json.h"
#include "audit/report/terminal.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"

namespace samebits::bench {
namespace {

using report::Json;
using Damage = std::invalid_argument;

constexpr int kDeepestNesting = 32;  // the JSON library copies values by recursion
// Keep every ratio of two times finite.
constexpr double kShortestSeconds = 1e-30;
constexpr double kLongestSeconds = 1e30;

// Google Benchmark writes NaN and Infinity bare, which JSON does not allow: the variation of a counter at 0 is enough.
std::string strict_json(std::string_view text) {
  constexpr std::array<std::string_view, 4> kNotFinite{"NaN", "-NaN", "Infinity", "-Infinity"};
  std::string strict;
  bool quoted = false;
  int depth = 0;
  while (!text.empty()) {
    const auto* word = std::find_if(kNotFinite.begin(), kNotFinite.end(),
                                    [&](std::string_view known) { return !quoted && text.starts_with(known); });
    if (word != kNotFinite.end()) {
      strict += "null";
      text.remove_prefix(word->size());
      continue;
    }
    const char next = text.front();
    if (next == '"') quoted = !quoted;
    if (!quoted && (next == ']' || next == '}')) --depth;
    if (!quoted && (next == '[' || next == '{') && ++depth > kDeepestNesting) throw Damage("it is nested too deeply");
    const std::string_view token = text.substr(0, quoted && next == '\\' ? 2 : 1);
    strict += token;
    text.remove_prefix(token.size());
  }
  return strict;
}

// One element of "benchmarks": a repetition, or an aggregate of some.
class Entry {
 public:
  explicit Entry(const Json& json) : json_(json) {
    if (!json.is_object()) throw Damage("it is not an object");
  }

  std::string text(const char* key) const {
    if (!json_.contains(key)) return "";
    if (!json_[key].is_string()) throw Damage(fmt::format("'{}' is not a string", key));
    return json_[key].get<std::string>();
  }

  std::optional<double> number(const char* key) const {
    if (!json_.contains(key) || json_[key].is_null()) return std::nullopt;
    if (!json_[key].is_number()) throw Damage(fmt::format("'{}' is not a number", key));
    return json_[key].get<double>();
  }

  bool flag(const char* key) const { return json_.contains(key) && json_[key] == true; }

  // Empty if the time is not finite.
  std::optional<double> seconds() const {
    static const std::map<std::string, double> kUnits{{"", 1e9}, {"ns", 1e9}, {"us", 1e6}, {"ms", 1e3}, {"s", 1}};
    if (!json_.contains("real_time")) throw Damage("it has no 'real_time'");
    const auto unit = kUnits.find(text("time_unit"));
    if (unit == kUnits.end()) throw Damage(fmt::format("the time unit '{}' is not ns, us, ms or s", text("time_unit")));
    const std::optional<double> time = number("real_time");
    if (!time) return std::nullopt;
    const double seconds = *time / unit->second;
    if (seconds < 0 || seconds > kLongestSeconds) throw Damage(fmt::format("{} is not a possible time", *time));
    return seconds < kShortestSeconds ? 0 : seconds;
  }

  // The benchmark's name, and the aggregate's if it is one. Old versions only append the second to the first.
  std::pair<std::string, std::string> names() const {
    const std::string name = text("name");
    if (name.empty()) throw Damage("it has no name");
    const std::string run = text("run_name");
    if (text("run_type") == "iteration") return {run.empty() ? name : run, ""};
    if (!run.empty() && !text("aggregate_name").empty()) return {run, text("aggregate_name")};
    for (const std::string aggregate : {"mean", "median", "stddev", "cv", "BigO", "RMS"}) {
      if (name.ends_with("_" + aggregate)) return {name.substr(0, name.size() - aggregate.size() - 1), aggregate};
    }
    return {name, ""};
  }

  std::map<std::string, double> counters() const {
    static const std::set<std::string> kOwnNumbers{
        "cpu_time",  "family_index",     "iterations",  "threads",
        "real_time", "repetition_index", "repetitions", "per_family_instance_index"};
    std::map<std::string, double> counters;
    for (const auto& member : json_.items()) {
      if (member.value().is_number() && !kOwnNumbers.contains(member.key())) {
        counters[member.key()] = member.value().get<double>();
      }
    }
    return counters;
  }

 private:
  const Json& json_;
};

// The entries of one benchmark.
class Gathered {
 public:
  Gathered(const std::string& name, const Entry& first)
      : benchmark_{name},
        registration_(first.number("family_index").value_or(0), first.number("per_family_instance_index").value_or(0)) {
  }

  bool operator<(const Gathered& other) const { return registration_ < other.registration_; }

  void add(const Entry& entry, const std::string& aggregate) {
    if (entry.flag("error_occurred")) return end_with(Outcome::failed, entry.text("error_message"));
    if (entry.flag("skipped")) return end_with(Outcome::skipped, entry.text("skip_message"));
    if (benchmark_.outcome == Outcome::measured && aggregate != "stddev") benchmark_.message = entry.text("label");
    if (aggregate.empty()) return add_repetition(entry);
    // An aggregate counts repetitions as its iterations.
    repetitions_ = std::max(repetitions_, entry.number("repetitions").value_or(0));
    if (repetitions_ == 0) repetitions_ = entry.number("iterations").value_or(0);
    if (aggregate == "stddev") deviation_ = entry.seconds();
    if (aggregate == "median" || (aggregate == "mean" && !middle_)) {
      middle_ = entry.seconds();
      benchmark_.counters = entry.counters();
    }
  }

  Benchmark finish() {
    if (samples_.empty() && !middle_ && benchmark_.outcome == Outcome::measured) {
      end_with(Outcome::skipped, "the file has no repetition, median or mean of it");
    }
    if (benchmark_.outcome != Outcome::measured) return {benchmark_.name, benchmark_.outcome, benchmark_.message};
    const auto repetitions = static_cast<std::int64_t>(std::clamp(repetitions_, 1.0, 1e9));
    benchmark_.timing =
        samples_.empty() ? timing_of(middle_.value_or(0), deviation_, repetitions) : timing_of(samples_);
    for (const auto& [name, values] : counters_) benchmark_.counters[name] = median_of(values);
    return benchmark_;
  }

 private:
  void add_repetition(const Entry& entry) {
    const std::optional<double> seconds = entry.seconds();
    if (!seconds) return end_with(Outcome::failed, "its time is not finite");
    samples_.push_back(*seconds);
    for (const auto& [name, value] : entry.counters()) counters_[name].push_back(value);
  }

  // One repetition that fails puts the others in doubt.
  void end_with(Outcome outcome, const std::string& why) {
    if (outcome <= benchmark_.outcome) return;
    benchmark_.outcome = outcome;
    benchmark_.message = why;
  }

  Benchmark benchmark_;
  std::pair<double, double> registration_;  // interleaving shuffles the entries
  std::vector<double> samples_;
  std::map<std::string, std::vector<double>> counters_;
  std::optional<double> middle_;
  std::optional<double> deviation_;
  double repetitions_ = 0;
};

bool says_how_it_was_measured(const std::string& part) {
  return part == "real_time" || part == "manual_time" || part == "process_time" || part.starts_with("min_time:") ||
         part.starts_with("min_warmup_time:") || part.starts_with("iterations:") || part.starts_with("repeats:");
}

void shorten_names(std::vector<Benchmark>& benchmarks) {
  std::map<std::string, std::vector<Benchmark*>> by_short_name;
  for (Benchmark& benchmark : benchmarks) {
    std::vector<std::string> parts = parts_of(benchmark.name);
    parts.erase(std::remove_if(parts.begin() + 1, parts.end(), says_how_it_was_measured), parts.end());
    by_short_name[report::joined(parts, "/")].push_back(&benchmark);
  }
  for (const auto& [name, named] : by_short_name) {
    if (named.size() == 1) named.front()->name = name;
  }
}

std::vector<Benchmark> benchmarks_in(const Json& list) {
  std::vector<Gathered> gathered;
  std::map<std::string, std::size_t> places;
  for (std::size_t index = 0; index < list.size(); ++index) {
    std::string name;
    try {
      const Entry entry(list[index]);
      std::string aggregate;
      std::tie(name, aggregate) = entry.names();
      if (aggregate == "BigO" || aggregate == "RMS") continue;  // fits over a family, which have no time
      const auto [place, is_new] = places.try_emplace(name, gathered.size());
      if (is_new) gathered.emplace_back(name, entry);
      gathered[place->second].add(entry, aggregate);
    } catch (const Damage& damage) {
      throw Damage(fmt::format("benchmarks[{}]{}: {}", index, name.empty() ? "" : ", " + name, damage.what()));
    }
  }
  std::stable_sort(gathered.begin(), gathered.end());
  std::vector<Benchmark> benchmarks;
  benchmarks.reserve(gathered.size());
  for (Gathered& one : gathered) benchmarks.push_back(one.finish());
  shorten_names(benchmarks);
  return benchmarks;
}

std::string context_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_array()) {
    std::vector<std::string> items;
    for (const Json& item : value) items.push_back(context_text(item));
    return report::joined(items);
  }
  if (value.contains("level") && value.contains("type") && value.contains("size") && value["size"].is_number()) {
    const std::string type = context_text(value["type"]);
    const char* kind = type == "Data" ? "d" : (type == "Instruction" ? "i" : "");
    return fmt::format("L{}{} {:.0f} KiB", context_text(value["level"]), kind, value["size"].get<double>() / 1024);
  }
  return report::json_line(value);
}

Results results_in(const std::string& text) {
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
    throw Damage("it is empty, as when --benchmark_filter matches nothing");
  }
  const Json json = Json::parse(strict_json(text));
  if (!json.contains("benchmarks") || !json["benchmarks"].is_array()) throw Damage("it has no list 'benchmarks'");
  Results results{.benchmarks = benchmarks_in(json["benchmarks"])};
  if (results.benchmarks.empty()) throw Damage("it holds no benchmark");
  if (json.contains("context") && json["context"].is_object()) {
    for (const auto& member : json["context"].items()) {
      results.context.emplace_back(member.key(), context_text(member.value()));
    }
  }
  return results;
}

}  // namespace

std::vector<std::string> parts_of(const std::string& name) {
  std::vector<std::string> parts;
  std::istringstream stream(name + "/");
  for (std::string part; std::getline(stream, part, '/');) parts.push_back(part);
  return parts;
}

Results read_results(const std::filesystem::path& file) {
  const std::string text = base::read_file(file);
  const auto refusal = [&](std::string_view why) {
    return base::Error(
        fmt::format("{}: cannot read it as Google Benchmark's JSON: {}\n"
                    "A benchmark program writes that with --benchmark_out=FILE --benchmark_out_format=json.",
                    file.string(), why));
  };
  try {
    Results results = results_in(base::decode_source(text));
    results.file = file.string();
    return results;
  } catch (const Damage& damage) {
    throw refusal(damage.what());
  } catch (const base::TextError& error) {
    throw refusal(error.what());
  } catch (const Json::exception& error) {
    // The library's message starts with its own code, and may end with a token of any length.
    const std::string_view why = std::string_view(error.what()).substr(std::string_view(error.what()).find("] ") + 2);
    throw refusal(why.substr(0, why.find("; last read")));
  }
}

}  // namespace samebits::bench
