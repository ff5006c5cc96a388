// JUnit XML: a suite for each target, with a case for its runs, for each finding and for each thing not checked.
#include <fmt/format.h>

#include <map>
#include <pugixml.hpp>
#include <sstream>

#include "audit/report/formats.h"
#include "audit/report/source.h"
#include "audit/report/text.h"
#include "audit/report/wording.h"

namespace samebits::report {
namespace {

// XML has no way to hold most control characters.
void set(pugi::xml_node node, const char* attribute, std::string_view value) {
  node.append_attribute(attribute) = printable(value).c_str();
}

pugi::xml_node add_case(pugi::xml_node suite, std::string_view title) {
  pugi::xml_node test = suite.append_child("testcase");
  test.append_attribute("classname") = suite.attribute("name").value();
  set(test, "name", title);
  return test;
}

pugi::xml_node add_outcome(pugi::xml_node test, const char* kind, std::string_view type, std::string_view message) {
  pugi::xml_node node = test.append_child(kind);
  if (!type.empty()) set(node, "type", type);
  set(node, "message", message);
  return node;
}

void add_runs(pugi::xml_node suite, const TargetReport& target) {
  pugi::xml_node test = add_case(suite, "runs");
  if (target.bad_input) {
    add_outcome(test, "error", "bad-input", describe(*target.bad_input));
  } else if (target.incomplete) {
    std::string gaps;
    for (const audit::NotChecked& gap : target.not_checked) gaps += printable(gap.what + ": " + gap.why) + '\n';
    add_outcome(test, "error", "incomplete", "the audit is incomplete").text() = gaps.c_str();
  }
  std::ostringstream matrix;
  write_runs(matrix, target.runs, {});
  if (target.coverage) matrix << "  covered: " << describe(*target.coverage) << '\n';
  test.append_child("system-out").text() = matrix.str().c_str();
}

void add_finding(pugi::xml_node suite, const audit::Finding& finding, audit::Severity fail_on) {
  pugi::xml_node test = add_case(suite, fmt::format("{} at {}", finding.rule, place(finding.location)));
  if (!finding.location.file.empty()) set(test, "file", short_path(finding.location.file));
  if (const std::uint32_t line = line_in_file(finding.location)) test.append_attribute("line") = line;
  std::ostringstream text;
  write_text(text, finding, {});
  pugi::xml_node body = finding.severity >= fail_on ? add_outcome(test, "failure", finding.rule, finding.message)
                                                    : test.append_child("system-out");
  body.text() = text.str().c_str();
}

// GitLab keeps only the first of the cases that share a class and a name.
void number_equal_names(pugi::xml_node suites) {
  std::map<std::pair<std::string, std::string>, int> seen;
  for (const pugi::xml_node suite : suites) {
    for (const pugi::xml_node test : suite) {
      pugi::xml_attribute title = test.attribute("name");
      const int count = ++seen[{test.attribute("classname").value(), title.value()}];
      if (count > 1) title = fmt::format("{} ({})", title.value(), count).c_str();
    }
  }
}

void add_counts(pugi::xml_node node) {
  node.append_attribute("tests") = node.select_nodes(".//testcase").size();
  node.append_attribute("failures") = node.select_nodes(".//failure").size();
  node.append_attribute("errors") = node.select_nodes(".//error").size();
}

}  // namespace

void write_junit(std::ostream& out, const Report& report) {
  pugi::xml_document document;
  pugi::xml_node declaration = document.append_child(pugi::node_declaration);
  set(declaration, "version", "1.0");
  set(declaration, "encoding", "UTF-8");
  pugi::xml_node suites = document.append_child("testsuites");
  set(suites, "name", "samebits");
  for (const TargetReport& target : report.targets) {
    pugi::xml_node suite = suites.append_child("testsuite");
    set(suite, "name", target.target);
    add_runs(suite, target);
    for (const audit::Finding& finding : target.findings) add_finding(suite, finding, report.fail_on);
    for (const audit::NotChecked& gap : target.not_checked) {
      add_outcome(add_case(suite, "not checked: " + gap.what), "skipped", "", gap.why);
    }
    add_counts(suite);
    suite.append_attribute("skipped") = target.not_checked.size();
  }
  number_equal_names(suites);
  add_counts(suites);
  document.save(out, "  ");
}

}  // namespace samebits::report
