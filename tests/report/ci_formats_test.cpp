// What GitHub's code scanning and GitLab's test reports need beyond the formats' standards.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "audit/report/formats.h"
#include "audit/report/json.h"

namespace samebits::report {
namespace {

audit::Finding finding_at(const audit::Location& location) {
  return {.rule = "seed-reuse", .severity = audit::Severity::error, .location = location};
}

Json results_in(decltype(write_sarif) write, const TargetReport& target) {
  std::ostringstream out;
  write(out, {{target}}, {});
  return Json::parse(out.str())["runs"][0]["results"];
}

TEST(CiFormatsTest, CodeScanningGetsNoAllowedOrAcceptedFinding) {
  TargetReport target{.target = "a.lua"};
  for (const std::uint32_t line : {1, 2, 3}) target.findings.push_back(finding_at({"a.lua", line}));
  target.findings[0].evidence.push_back({"allowed", true});
  target.findings[1].evidence.push_back({"accepted", true});

  const Json all = results_in(write_sarif, target);
  ASSERT_EQ(all.size(), 3U);
  EXPECT_EQ(results_in(write_code_scanning, target), Json::array({all[2]}));
}

TEST(CiFormatsTest, FindingsOnOneLineHaveLineHashesOfTheirOwn) {
  const audit::Finding finding = finding_at({"a.lua", 1});
  const Json results = results_in(write_sarif, {.target = "a.lua", .findings = {finding, finding}});
  const Json& first = results[0].at("partialFingerprints");
  EXPECT_EQ(first.at("primaryLocationLineHash"), first.at("samebits/v1"));
  EXPECT_NE(first.at("primaryLocationLineHash"), results[1]["partialFingerprints"]["primaryLocationLineHash"]);
}

TEST(CiFormatsTest, EveryLocationHasAFile) {
  audit::Finding finding = finding_at({});
  finding.related.push_back({{}, "somewhere in a library"});
  const std::string file = "/proc/version";
  for (const auto& [target, uri] : {std::pair<std::string, std::string>{"a.lua", "a.lua"},
                                    {"/bin/sh --fast " + file, "file://" + file},
                                    {"python -m pkg", "python%20-m%20pkg"}}) {
    const Json result = results_in(write_code_scanning, {.target = target, .findings = {finding}}).at(0);
    const Json& physical = result.at("locations").at(0).at("physicalLocation");
    EXPECT_EQ(physical.at("artifactLocation").at("uri"), uri);
    EXPECT_EQ(physical.at("region").at("startLine"), 1);
    EXPECT_EQ(result.at("relatedLocations").at(0).at("physicalLocation").at("artifactLocation").at("uri"), uri);
  }
}

TEST(CiFormatsTest, NoTwoCasesShareAName) {
  const audit::Finding finding = finding_at({"a.lua", 1});
  const TargetReport target{.target = "a.lua", .findings = {finding, finding}, .not_checked = {{"x", "a"}, {"x", "b"}}};
  std::ostringstream out;
  write_junit(out, {{target, target}});
  for (const char* title : {"\"runs\"", "\"runs (2)\"", "\"seed-reuse at a.lua:1\"", "\"seed-reuse at a.lua:1 (2)\"",
                            "\"seed-reuse at a.lua:1 (4)\"", "\"not checked: x (2)\""}) {
    EXPECT_THAT(out.str(), testing::HasSubstr(title));
    EXPECT_EQ(out.str().find(title), out.str().rfind(title));
  }
}

}  // namespace
}  // namespace samebits::report
