#include "audit/report/json.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace samebits::report {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json members_of(const audit::Location& location) {
  if (location.cell == 0) return {{"file", location.file}, {"line", location.line}};
  return {{"file", location.file}, {"cell", location.cell}, {"line", location.line}};
}

struct FactValue {
  Json operator()(double number) const { return json_of(number); }
  Json operator()(const std::vector<double>& numbers) const {
    Json list = Json::array();
    for (const double number : numbers) list.push_back(json_of(number));
    return list;
  }
  Json operator()(const auto& value) const { return value; }
};

Json json_of(const Failure& failure) {
  return {{"message", failure.message}, {"location", report::json_of(failure.location)}};
}

Json json_of(const RunRecord& run) {
  Json record{{"factor", run.factor},          {"mode", or_null(run.mode)},
              {"device", or_null(run.device)}, {"threads", or_null(run.threads)},
              {"digest", or_null(run.digest)}, {"reference", or_null(run.reference)},
              {"outcome", name(run.ending)}};
  if (!run.varied.empty()) record["varied"] = run.varied;
  if (!run.succeeded()) {
    record["error"] = json_of(run.failure);
    record["last_output"] = run.last_output;
  }
  return record;
}

Json json_of(const Coverage& coverage) {
  return {{"processes", coverage.processes}, {"steps", coverage.steps},     {"epochs", coverage.epochs},
          {"draws", coverage.draws},         {"results", coverage.results}, {"stopped", coverage.stopped}};
}

Json json_of(const TargetReport& target, audit::Severity fail_on) {
  Json record{{"target", target.target},         {"verdict", name(verdict(target, fail_on))},
              {"incomplete", target.incomplete}, {"runs", Json::array()},
              {"findings", Json::array()},       {"not_checked", Json::array()}};
  for (const RunRecord& run : target.runs) record["runs"].push_back(json_of(run));
  for (const audit::Finding& finding : target.findings) record["findings"].push_back(report::json_of(finding));
  for (const audit::NotChecked& gap : target.not_checked) {
    record["not_checked"].push_back({{"what", gap.what}, {"why", gap.why}});
  }
  if (target.coverage) record["coverage"] = json_of(*target.coverage);
  if (target.bad_input) record["error"] = json_of(*target.bad_input);
  return record;
}

std::string dump(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

Json json_of(double number) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "Infinity" : "-Infinity";
  return number;
}

Json json_of(const audit::Location& location) { return location.file.empty() ? Json() : members_of(location); }

Json json_of(const audit::Related& related) {
  Json record = members_of(related.location);
  record["note"] = related.note;
  return record;
}

Json json_of(const audit::Finding& finding) {
  Json related = Json::array();
  for (const audit::Related& other : finding.related) related.push_back(report::json_of(other));
  Json evidence = Json::object();
  for (const audit::Fact& fact : finding.evidence) evidence[fact.name] = std::visit(FactValue(), fact.value);
  return {{"rule", finding.rule},
          {"severity", name(finding.severity)},
          {"message", finding.message},
          {"why", finding.why},
          {"fix", finding.fix},
          {"location", members_of(finding.location)},
          {"related", related},
          {"factor", or_null(finding.factor)},
          {"step", or_null(finding.step)},
          {"evidence", evidence},
          {"evidence_lines", finding.evidence_lines}};
}

std::string json_line(const Json& value) { return dump(value, -1); }

void write_document(std::ostream& out, const Json& members) {
  Json document{{"schema", kJsonSchema}};
  document.update(members);
  out << dump(document, 2) << '\n';
}

void write_json(std::ostream& out, const Report& report) {
  Json targets = Json::array();
  for (const TargetReport& target : report.targets) targets.push_back(json_of(target, report.fail_on));
  write_document(out, {{"fail_on", name(report.fail_on)}, {"targets", targets}});
}

}  // namespace samebits::report
