#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <limits>
#include <nlohmann/json.hpp>
#include <sstream>

#include "audit/report/json.h"
#include "audit/report/source.h"
#include "audit/report/text.h"

namespace samebits::report {
namespace {

namespace fs = std::filesystem;
using audit::Severity;
using testing::HasSubstr;
using testing::Not;

class ReportTest : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directory(folder_);
    fs::current_path(folder_);
  }
  void TearDown() override {
    fs::current_path(folder_.parent_path());
    fs::remove_all(folder_);
  }

  static Report sample() {
    const audit::Finding finding{"seed-reuse",
                                 Severity::error,
                                 "two draws read one stream",
                                 "they share a key",
                                 "split the key",
                                 {"train.lua", 2},
                                 {{{"train.lua", 1}, "the first draw"}},
                                 std::nullopt,
                                 3,
                                 {"blocks [0, 64)", "blocks [0, 8)"},
                                 {{"overlap", std::int64_t{8}}, {"worst", std::numeric_limits<double>::infinity()}}};
    return {{{"train.lua",
              {{"baseline", std::nullopt, "graph", "cpu", 2, "aa"},
               {"threads", 0, "graph", "cpu", 1, "ab"},
               {"device", 0, "graph", "opencl:0", 2, "", Ending::crashed, {"it crashed"}, "last\nwords"}},
              {finding},
              {{"resume", "no checkpoint"}}}}};
  }

  static std::string text_of(const Report& report, const Style& style = {}) {
    std::ostringstream out;
    write_text(out, report, style);
    return out.str();
  }

  static Json parsed(const Report& report) {
    std::ostringstream out;
    write_json(out, report);
    return Json::parse(out.str());
  }

  static bool allows(const std::string& file, const std::string& line) {
    std::ofstream(file) << line;
    std::vector<audit::Finding> findings{{.rule = "seed-reuse", .location = {file, 1}}};
    apply_allow_comments(findings);
    return findings.front().severity == Severity::note;
  }

  fs::path folder_ = fs::absolute(testing::TempDir()) / ("samebits-report-" + std::to_string(getpid()));
};

TEST_F(ReportTest, TextReadsLikeADiagnostic) {
  std::ofstream("train.lua") << "\xef\xbb\xbflocal a = draw(key)\r\n  local b = draw(key)\r\n";
  EXPECT_EQ(text_of(sample()), R"(train.lua:2: error: seed-reuse
        2 | local b = draw(key)
      what: two draws read one stream
      when: step 3
   related: train.lua:1: the first draw
        1 | local a = draw(key)
  evidence: blocks [0, 64)
            blocks [0, 8)
       why: they share a key
       fix: split the key

  run  factor    mode   device    threads  digest  results
  0    baseline  graph  cpu       2        aa
  1    threads   graph  cpu       1        ab      differs from run 0
  2    device    graph  opencl:0  2        -       crashed
  last output of run 2:
      last
      words
  not checked: resume: no checkpoint
train.lua: 1 error
)");
}

TEST_F(ReportTest, ACleanTargetTakesOneLineAndSharedGapsAreSaidOnce) {
  const TargetReport clean{.target = "a.lua",
                           .runs = {{"baseline", std::nullopt, "graph", "cpu", 2, "aa"},
                                    {"threads", 0, "graph", "cpu", 1, "aa"},
                                    {"resume", 0, "graph", "cpu", 2, "bb"}},
                           .not_checked = {{"device", "there is none"}},
                           .coverage = Coverage{1, 20, 0, 40, 60}};
  Report report{{clean, clean, clean}};
  report.targets[1].target = "b.lua";
  report.targets[1].not_checked.push_back({"mode", "left out"});
  report.targets[2].target = "c.lua";
  report.targets[2].runs[1].digest = "ab";
  EXPECT_EQ(text_of(report), R"(a.lua: clean (3 runs; covered: 1 process, 20 steps, 0 epochs, 40 draws, 60 results)
b.lua: clean (3 runs; covered: 1 process, 20 steps, 0 epochs, 40 draws, 60 results)
  not checked: mode: left out

== c.lua
  run  factor    mode   device  threads  digest  results
  0    baseline  graph  cpu     2        aa
  1    threads   graph  cpu     1        ab      differs from run 0
  2    resume    graph  cpu     2        bb      covers only the steps after the restore
  covered: 1 process, 20 steps, 0 epochs, 40 draws, 60 results
c.lua: clean

not checked in any target: device: there is none
3 targets: 3 clean
)");
  EXPECT_THAT(text_of({{clean}}), testing::EndsWith("60 results)\n  not checked: device: there is none\n"));
  std::ostringstream verbose;
  write_text(verbose, {{clean}}, {}, Detail::verbose);
  EXPECT_THAT(verbose.str(), HasSubstr("same as run 0"));
}

TEST_F(ReportTest, JsonHasTheDocumentedFields) {
  const Json document = parsed(sample());
  EXPECT_EQ(document["schema"], 1);
  const Json& target = document["targets"][0];
  EXPECT_EQ(target["verdict"], "findings");
  EXPECT_EQ(target["runs"][1], Json::parse(R"({"factor": "threads", "mode": "graph", "device": "cpu", "threads": 1,
                                               "digest": "ab", "reference": 0, "outcome": "completed"})"));
  EXPECT_EQ(target["findings"][0], Json::parse(R"json({
      "rule": "seed-reuse", "severity": "error", "message": "two draws read one stream", "why": "they share a key",
      "fix": "split the key", "location": {"file": "train.lua", "line": 2},
      "related": [{"file": "train.lua", "line": 1, "note": "the first draw"}], "factor": null, "step": 3,
      "evidence": {"overlap": 8, "worst": "Infinity"}, "evidence_lines": ["blocks [0, 64)", "blocks [0, 8)"]})json"));
  EXPECT_EQ(target["not_checked"], Json::parse(R"([{"what": "resume", "why": "no checkpoint"}])"));
}

TEST_F(ReportTest, UsersTextStaysText) {
  const std::string hostile = "caf\xc3\xa9\x1b[2J\xff\xc2\x9b";
  std::ofstream("train.lua") << hostile << '\n' << hostile;
  Report report = sample();
  TargetReport& target = report.targets.front();
  target.target = target.findings[0].message = target.runs[0].device = target.runs[2].last_output = hostile;
  EXPECT_EQ(printable(hostile), "caf\xc3\xa9\\x1b[2J\\xff\\u009b");
  EXPECT_THAT(text_of(report), Not(HasSubstr("\x1b")));
  EXPECT_THAT(text_of(report, {.colour = true}), AllOf(HasSubstr("\x1b[1;31m"), Not(HasSubstr("\x1b[2J"))));
  EXPECT_EQ(parsed(report)["targets"][0]["target"], "caf\xc3\xa9\x1b[2J\xef\xbf\xbd\xc2\x9b");
}

TEST_F(ReportTest, ParagraphsWrapAtSpacesOnly) {
  const std::string word(40, 'x');
  EXPECT_EQ(Style{.width = 34}.paragraph("a b " + word + " c\nd", 2), "a b\n  " + word + "\n  c\n  d");
}

TEST_F(ReportTest, TheFirstStatusThatAppliesWins) {
  Report report{{{.findings = {{.severity = Severity::note}}}}};
  TargetReport& target = report.targets.front();
  const auto outcome = [&] { return std::pair(verdict(target, report.fail_on), status(report)); };
  EXPECT_EQ(outcome(), std::pair(Verdict::clean, Status::passed));
  target.findings[0].severity = Severity::warning;
  EXPECT_EQ(outcome(), std::pair(Verdict::findings, Status::passed));
  target.incomplete = true;
  EXPECT_EQ(outcome(), std::pair(Verdict::incomplete, Status::incomplete));
  report.fail_on = Severity::warning;
  EXPECT_EQ(outcome(), std::pair(Verdict::findings, Status::failed));
  target.bad_input = Failure{"no"};
  EXPECT_EQ(outcome(), std::pair(Verdict::incomplete, Status::bad_input));
}

TEST_F(ReportTest, OnlyACommentThatNamesTheRuleAllowsIt) {
  EXPECT_TRUE(allows("a.lua", "f(#x, 'a\\'') -- samebits: allow seed-reuse\r\n"));
  EXPECT_TRUE(allows("a.LUA", "f() --[[samebits: allow repeated-sample, seed-reuse]]"));
  EXPECT_TRUE(allows("a.py", "f()  # noqa  # samebits: allow seed-reuse: it's paired"));
  EXPECT_FALSE(allows("a.py", "f()  # samebits: allow repeated-sample but not seed-reuse"));
  EXPECT_FALSE(allows("a.py", "f()  # samebits: allow seed-reuses"));
  EXPECT_FALSE(allows("a.py", "f('# samebits: allow seed-reuse')"));
  EXPECT_FALSE(allows("a.lua", "f()\n-- samebits: allow seed-reuse"));
  EXPECT_FALSE(allows("a.lua", "f([[ -- samebits: allow seed-reuse ]])"));
  EXPECT_FALSE(allows("a.lua", "f(--[[ a ]] 'samebits: allow seed-reuse')"));
}

TEST_F(ReportTest, ACellsLineIsFoundInEveryLayoutOfANotebook) {
  std::ofstream("a.ipynb") << R"({"metadata": {"source": "no cell", "list": [{}]},
    "cells": [{"source": "a = 1\nb = 2"},
              {"outputs": [{"source": ["no code"]}], "metadata": {"source": "no code"}, "source": [
                 "c = ", "3\n",
                 "\n",
                 "d = \"\u00e9\""], "id": "x"}]})";
  EXPECT_EQ(source_line({"a.ipynb", 2, 1}), "b = 2");
  EXPECT_EQ(line_in_file({"a.ipynb", 2, 1}), 2);
  EXPECT_EQ(source_line({"a.ipynb", 1, 2}), "c = 3");
  EXPECT_EQ(source_line({"a.ipynb", 3, 2}), "d = \"é\"");
  EXPECT_EQ(line_in_file({"a.ipynb", 3, 2}), 6);
  EXPECT_EQ(source_line({"a.ipynb", 4, 2}), std::nullopt);
  EXPECT_EQ(line_in_file({"a.ipynb", 1, 3}), 0);

  std::ofstream("a.ipynb") << R"({"cells": [{"source": "cut short")";
  EXPECT_EQ(source_line({"a.ipynb", 1, 1}), std::nullopt);
}

TEST_F(ReportTest, CommentsOfEveryFormLeaveTheCodeAsItIs) {
  const auto last_line = [](const std::string& file, const std::string& text) {
    std::ofstream(file) << text;
    return bare_code({file, static_cast<std::uint32_t>(std::count(text.begin(), text.end(), '\n') + 1)});
  };
  for (const char* text : {"f(a, b) -- it's", "f(a, --[[ it's ]] b)", "--[=[ ]] ]=] f(a, b) --[[", "f(a, b) --[ a",
                           "--[[ it's\n-- ]] f(a, b)", "-- --[[\nf(a, b)", "s = '--[['\nf(a, b)", "--[[ \\]] f(a, b)",
                           "s = 'open\nf(a, b) -- c"}) {
    EXPECT_EQ(last_line("a.lua", text), "f(a,b)") << text;
  }
  EXPECT_EQ(last_line("a.lua", "s = [[\n-- ]] .. f(#t[i[1]]) -- c"), "--]]..f(#t[i[1]])");
  EXPECT_EQ(last_line("a.lua", "s = 'a\\\n--' -- c"), "--'");
  EXPECT_EQ(last_line("a.py", "f('''it's\n# ''', a--b, '')  # c"), "#''',a--b,'')");
}

}  // namespace
}  // namespace samebits::report
