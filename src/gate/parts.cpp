#include "src/gate/parts.h"

#include <set>
#include <sstream>

#include "audit/report/terminal.h"
#include "src/gate/documents.h"

namespace samebits::gate {
namespace {

constexpr std::size_t kMissingShown = 20;

template <class T>
std::optional<T> optional_from(const Json& json) {
  return json.is_null() ? std::nullopt : std::optional(json.get<T>());
}

std::string text_from(const Json& json) { return optional_from<std::string>(json).value_or(""); }

audit::Location location_from(const Json& json) {
  if (json.is_null()) return {};
  return {json.at("file").get<std::string>(), json.at("line").get<std::uint32_t>(), json.value("cell", 0U)};
}

report::Failure failure_from(const Json& json) {
  return {text_from(json.at("message")), location_from(json.at("location"))};
}

// NaN and the infinities are stored as text.
double number_from(const Json& json) {
  return json.is_string() ? std::stod(json.get<std::string>()) : json.get<double>();
}

audit::Fact fact_from(const std::string& name, const Json& json) {
  if (json.is_boolean()) return {name, json.get<bool>()};
  if (json.is_number_integer()) return {name, json.get<std::int64_t>()};
  if (json.is_number()) return {name, json.get<double>()};
  if (json.is_string()) return {name, json.get<std::string>()};
  if (std::all_of(json.begin(), json.end(), [](const Json& item) { return item.is_string(); })) {
    return {name, json.get<std::vector<std::string>>()};
  }
  std::vector<double> numbers;
  for (const Json& item : json) numbers.push_back(number_from(item));
  return {name, numbers};
}

audit::Finding finding_from(const Json& json) {
  audit::Finding finding{.rule = text_from(json.at("rule")),
                         .severity = severity_from(json.at("severity")),
                         .message = text_from(json.at("message")),
                         .why = text_from(json.at("why")),
                         .fix = text_from(json.at("fix")),
                         .location = location_from(json.at("location")),
                         .factor = optional_from<std::string>(json.at("factor")),
                         .step = optional_from<std::int64_t>(json.at("step")),
                         .evidence_lines = json.value("evidence_lines", std::vector<std::string>())};
  for (const Json& related : list_at(json, "related")) {
    finding.related.push_back({location_from(related), text_from(related.at("note"))});
  }
  for (const auto& fact : json.at("evidence").items()) finding.evidence.push_back(fact_from(fact.key(), fact.value()));
  return finding;
}

report::RunRecord run_from(const Json& json) {
  report::RunRecord run{.factor = text_from(json.at("factor")),
                        .reference = optional_from<std::size_t>(json.at("reference")),
                        .mode = text_from(json.at("mode")),
                        .device = text_from(json.at("device")),
                        .threads = optional_from<int>(json.at("threads")),
                        .digest = text_from(json.at("digest")),
                        .ending = named(json.at("outcome"), report::Ending::cut_short),
                        .last_output = json.value("last_output", "")};
  run.varied = json.value("varied", run.varied);
  if (json.contains("error")) run.failure = failure_from(json.at("error"));
  return run;
}

// Points are stored as one string, which keeps 10,000 steps on one line of the indented report.
std::string text_of(const std::vector<report::Point>& points) {
  std::string text;
  for (const report::Point& point : points) text += fmt::format("{} {} ", point.step, point.value);
  return text;
}

std::vector<report::Point> points_from(const Json& json) {
  std::vector<report::Point> points;
  std::istringstream words(json.get<std::string>());
  std::int64_t step = 0;
  for (std::string value; words >> step >> value;) points.push_back({step, std::strtod(value.c_str(), nullptr)});
  return points;
}

Json json_of(const report::MetricHistory& metric) {
  Json curves = Json::array();
  for (const report::Curve& curve : metric.curves) {
    curves.push_back({{"runs", curve.runs},
                      {"values", text_of(curve.values)},
                      {"parts_at", curve.parts_at ? Json(*curve.parts_at) : Json()},
                      {"distance", text_of(curve.distance)}});
  }
  return {{"name", metric.name}, {"averaged", metric.averaged}, {"curves", curves}};
}

report::MetricHistory history_from(const Json& json, std::size_t runs) {
  report::MetricHistory metric{text_from(json.at("name")), json.at("averaged").get<bool>()};
  for (const Json& curve : list_at(json, "curves")) {
    const auto rows = curve.at("runs").get<std::vector<std::size_t>>();
    require(!rows.empty() && *std::max_element(rows.begin(), rows.end()) < runs, "a curve belongs to no run");
    metric.curves.push_back({rows, points_from(curve.at("values")), optional_from<std::int64_t>(curve.at("parts_at")),
                             points_from(curve.at("distance"))});
  }
  return metric;
}

report::Coverage coverage_from(const Json& json) {
  const auto count = [&](const char* name) { return json.at(name).get<std::int64_t>(); };
  return {count("processes"), count("steps"),   count("epochs"),
          count("draws"),     count("results"), json.at("stopped").get<bool>()};
}

report::TargetReport target_from(const Json& json) {
  report::TargetReport target{.target = text_from(json.at("target")),
                              .incomplete = json.value("incomplete", json.at("verdict") == "incomplete")};
  for (const Json& run : list_at(json, "runs")) target.runs.push_back(run_from(run));
  for (const report::RunRecord& run : target.runs) {
    require(run.reference.value_or(0) < target.runs.size(), "a run refers to one that is not there");
  }
  for (const Json& finding : list_at(json, "findings")) target.findings.push_back(finding_from(finding));
  for (const Json& gap : list_at(json, "not_checked")) {
    target.not_checked.push_back({text_from(gap.at("what")), text_from(gap.at("why"))});
  }
  for (const Json& metric : json.value("pictures", Json::array())) {
    target.metrics.push_back(history_from(metric, target.runs.size()));
  }
  if (json.contains("coverage")) target.coverage = coverage_from(json.at("coverage"));
  if (json.contains("error")) target.bad_input = failure_from(json.at("error"));
  return target;
}

void move_paths(report::TargetReport& target, const std::filesystem::path& folder) {
  const auto move = [&](std::string& file) {
    if (!file.empty()) file = (folder / file).lexically_normal().string();
  };
  if (std::error_code ignored; std::filesystem::exists(folder / target.target, ignored)) move(target.target);
  for (audit::Finding& finding : target.findings) {
    move(finding.location.file);
    for (auto& related : finding.related) move(related.location.file);
  }
  for (report::RunRecord& run : target.runs) move(run.failure.location.file);
  if (target.bad_input) move(target.bad_input->location.file);
}

class ShardTally {
 public:
  void add(const std::string& file, Shard shard) {
    if (count_ != 0 && count_ != shard.count) {
      throw runner::InputError(
          fmt::format("{}: it is one of {} shards, and another report one of {}", file, shard.count, count_));
    }
    count_ = shard.count;
    if (!seen_.insert(shard.index).second) {
      throw runner::InputError(fmt::format("{}: shard {}/{} is given twice", file, shard.index, count_));
    }
  }

  void report_missing(report::Report& report) const {
    std::vector<std::string> missing;
    for (std::int64_t index = 1; index <= count_ && missing.size() <= kMissingShown; ++index) {
      if (!seen_.contains(index))
        missing.push_back(missing.size() < kMissingShown ? fmt::format("{}/{}", index, count_) : "...");
    }
    if (missing.empty()) return;
    report.targets.push_back({.target = "missing shards",
                              .not_checked = {{"shard " + report::joined(missing), "no report of it was given"}},
                              .incomplete = true});
  }

 private:
  std::int64_t count_ = 0;
  std::set<std::int64_t> seen_;
};

}  // namespace

void write_part(std::ostream& out, const report::Report& report, std::optional<Shard> shard,
                const std::filesystem::path& folder) {
  std::ostringstream usual;
  report::write_json(usual, report);
  Json document = Json::parse(usual.str());
  for (std::size_t t = 0; t < report.targets.size(); ++t) {
    for (const report::MetricHistory& metric : report.targets[t].metrics) {
      document["targets"][t]["pictures"].push_back(json_of(metric));
    }
  }
  if (shard) document["shard"] = {{"index", shard->index}, {"count", shard->count}};
  if (!folder.empty()) document["folder"] = folder.string();
  report::write_document(out, document);
}

void merge_parts(const std::vector<std::string>& files, report::Report& report, bool partial) {
  ShardTally shards;
  for (const std::string& file : files) {
    std::optional<Shard> shard;
    read_document(
        file, {"report", "schema", report::kJsonSchema}, "write it again with `samebits gate --format json`",
        [&](const Json& json) {
          for (const Json& target : list_at(json, "targets")) {
            report.targets.push_back(target_from(target));
            if (json.contains("folder")) move_paths(report.targets.back(), json["folder"].get<std::string>());
          }
          report.fail_on = std::min(report.fail_on, severity_from(json.value("fail_on", "error")));
          if (!json.contains("shard")) return;
          shard = {json["shard"].at("index").get<std::int64_t>(), json["shard"].at("count").get<std::int64_t>()};
          require(shard->index >= 1 && shard->index <= shard->count, "its shard is out of range");
        });
    if (shard) shards.add(file, *shard);
  }
  std::stable_sort(report.targets.begin(), report.targets.end(),
                   [](const report::TargetReport& a, const report::TargetReport& b) { return a.target < b.target; });
  if (!partial) shards.report_missing(report);
}

}  // namespace samebits::gate
