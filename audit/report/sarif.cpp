// SARIF 2.1.0. Section numbers are those of the OASIS standard.
#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <sstream>

#include "audit/report/fingerprint.h"
#include "audit/report/formats.h"
#include "audit/report/json.h"
#include "audit/report/source.h"
#include "audit/report/terminal.h"
#include "audit/report/text.h"
#include "audit/report/wording.h"

namespace samebits::report {
namespace {

constexpr const char* kSchema =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
constexpr const char* kRoot = "SRCROOT";

// Braces would be placeholders (3.11.5), and brackets a link if "](" came anywhere (3.11.6).
std::string literal(std::string_view text) {
  const bool like_link = text.find("](") != std::string_view::npos;
  std::string escaped;
  for (const char c : text) {
    if (c == '{' || c == '}') escaped += c;
    if (like_link && (c == '[' || c == ']' || c == '\\')) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

Json message(std::string_view text) { return {{"text", literal(text)}}; }

std::string percent_encoded(std::string_view path) {
  std::string uri;
  for (const unsigned char c : path) {
    const bool plain = std::isalnum(c) != 0 || std::string_view("/-._~").find(c) != std::string_view::npos;
    uri += plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return uri;
}

Json artifact(const std::string& file) {
  const std::filesystem::path path = std::filesystem::path(short_path(file)).lexically_normal();
  if (path.is_relative() && !path.string().starts_with("../")) {
    return {{"uri", percent_encoded(path.string())}, {"uriBaseId", kRoot}};
  }
  return {{"uri", "file://" + percent_encoded(std::filesystem::absolute(path).lexically_normal().string())}};
}

// GitHub rejects a whole upload for one location without a file. So a finding that has none is placed in the target:
// for a command, in the first file that it names.
audit::Location place_of(const audit::Finding& finding, const std::string& target) {
  if (!finding.location.file.empty()) return finding.location;
  std::error_code unreadable;
  if (std::filesystem::exists(target, unreadable)) return {.file = target};
  std::istringstream words(target);
  std::string word;
  words >> word;  // the program, such as an interpreter
  while (words >> word) {
    if (std::filesystem::is_regular_file(word, unreadable)) return {.file = word};
  }
  return {.file = target.empty() ? "." : target};
}

Json location_of(const audit::Location& location) {
  Json physical{{"artifactLocation", artifact(location.file)}};
  if (const std::uint32_t line = line_in_file(location)) physical["region"] = {{"startLine", line}};
  if (location.cell == 0) return {{"physicalLocation", physical}};
  return {{"physicalLocation", physical}, {"properties", {{"cell", location.cell}, {"line", location.line}}}};
}

// The help is no message with arguments, and its examples must stay as they are.
Json descriptor(const audit::RuleManual& manual) {
  std::string text = fmt::format("{}\n\nSeverity: {}.", manual.explanation, manual.severity);
  std::string markdown = text;
  for (auto [title, code] : {std::pair("Faulty", manual.faulty_example), {"Repaired", manual.repaired_example}}) {
    code.remove_prefix(std::min(code.find_first_not_of('\n'), code.size()));
    if (code.ends_with('\n')) code.remove_suffix(1);
    if (code.empty()) continue;
    text += fmt::format("\n\n{}:\n{}", title, code);
    markdown +=
        fmt::format("\n\n**{}:**\n\n```{}\n{}\n```", title, code.starts_with("import ") ? "python" : "lua", code);
  }
  return {{"id", manual.id},
          {"shortDescription", message(manual.summary)},
          {"fullDescription", message(manual.explanation.substr(0, manual.explanation.find("\n\n")))},
          {"help", {{"text", text}, {"markdown", markdown}}},
          {"defaultConfiguration", {{"level", manual.severity.starts_with("warning") ? "warning" : "error"}}}};
}

// A finding of an unknown rule, as in a report that a later version wrote, is its own manual.
std::size_t rule_index(Json& rules, const audit::Finding& finding) {
  for (std::size_t index = 0; index < rules.size(); ++index) {
    if (rules[index]["id"] == finding.rule) return index;
  }
  rules.push_back({{"id", finding.rule},
                   {"shortDescription", message(finding.rule)},
                   {"fullDescription", message(printable(finding.why))},
                   {"help", message(printable(finding.why + " " + finding.fix))}});
  return rules.size() - 1;
}

Json result_of(const audit::Finding& finding, const std::string& target, const std::string& fingerprint, Json& rules) {
  std::string text = printable(finding.message) + "\nWhen: " + printable(occasion(finding));
  for (const std::string& line : finding.evidence_lines) text += "\nEvidence: " + printable(line);
  if (finding.location.cell != 0) text += "\nWhere: " + printable(place(finding.location));
  if (!finding.why.empty()) text += "\nWhy: " + printable(finding.why);
  if (!finding.fix.empty()) text += "\nFix: " + printable(finding.fix);
  const Json record = report::json_of(finding);
  const audit::Location primary = place_of(finding, target);
  Json result{
      {"ruleId", finding.rule},
      {"ruleIndex", rule_index(rules, finding)},
      {"level", name(finding.severity)},
      {"message", message(text)},
      {"locations", Json::array({location_of(primary)})},
      {"relatedLocations", Json::array()},
      // GitHub matches alerts by the second alone.
      {"partialFingerprints", {{"samebits/v1", fingerprint}, {"primaryLocationLineHash", fingerprint}}},
      {"properties",
       {{"target", target}, {"factor", record["factor"]}, {"step", record["step"]}, {"evidence", record["evidence"]}}}};
  for (const audit::Related& related : finding.related) {
    Json location = location_of(related.location.file.empty() ? primary : related.location);
    location["id"] = result["relatedLocations"].size();
    location["message"] = message(printable(related.note));
    result["relatedLocations"].push_back(location);
  }
  if (record["evidence"].contains("allowed")) result["suppressions"] = Json::array({{{"kind", "inSource"}}});
  if (record["evidence"].contains("accepted")) result["suppressions"].push_back({{"kind", "external"}});
  return result;
}

void add_notifications(const TargetReport& target, Json& notifications) {
  const auto add = [&](const char* level, const std::string& text) {
    notifications.push_back({{"level", level}, {"message", message(printable(target.target + ": " + text))}});
  };
  if (target.bad_input) add("error", describe(*target.bad_input));
  if (target.coverage) add("note", "covered: " + describe(*target.coverage));
  for (const audit::NotChecked& gap : target.not_checked) {
    add(target.incomplete ? "warning" : "note", fmt::format("not checked: {}: {}", gap.what, gap.why));
  }
}

Json log_of(const Report& report, std::span<const audit::RuleManual> manuals) {
  Json rules = Json::array();
  for (const audit::RuleManual& manual : manuals) rules.push_back(descriptor(manual));
  Json results = Json::array();
  Json notifications = Json::array();
  bool finished = true;
  for (const TargetReport& target : report.targets) {
    const std::vector<std::string> names = fingerprints(target.findings);
    for (std::size_t i = 0; i < names.size(); ++i) {
      results.push_back(result_of(target.findings[i], target.target, names[i], rules));
    }
    add_notifications(target, notifications);
    finished &= !target.incomplete && !target.bad_input;
  }
  const std::string root = "file://" + percent_encoded((std::filesystem::current_path() / "").string());
  const Json run{{"tool", {{"driver", {{"name", "samebits"}, {"version", SAMEBITS_VERSION}, {"rules", rules}}}}},
                 {"invocations",
                  Json::array({{{"executionSuccessful", finished}, {"toolExecutionNotifications", notifications}}})},
                 {"originalUriBaseIds", {{kRoot, {{"uri", root}}}}},
                 {"results", results}};
  return {{"$schema", kSchema}, {"version", "2.1.0"}, {"runs", Json::array({run})}};
}

void write_log(std::ostream& out, const Json& log) {
  out << log.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace

void write_sarif(std::ostream& out, const Report& report, std::span<const audit::RuleManual> manuals) {
  write_log(out, log_of(report, manuals));
}

void write_code_scanning(std::ostream& out, const Report& report, std::span<const audit::RuleManual> manuals) {
  Json log = log_of(report, manuals);
  auto& results = log["runs"][0]["results"].get_ref<Json::array_t&>();
  std::erase_if(results, [](const Json& result) { return result.contains("suppressions"); });
  for (Json& result : results) {
    Json& physical = result["locations"][0]["physicalLocation"];
    if (!physical.contains("region")) physical["region"] = {{"startLine", 1}};
  }
  write_log(out, log);
}

}  // namespace samebits::report
