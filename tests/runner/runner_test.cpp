#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>

#include "audit/trace/reader.h"
#include "src/runner/options.h"
#include "src/runner/process.h"
#include "src/runner/summary.h"
#include "src/runner/targets.h"
#include "src/runner/trace_folder.h"
#include "src/runner/workspace.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

Command shell(const std::string& line) { return {.arguments = {"sh", "-c", line}}; }

TEST(ProcessTest, TellsHowACommandEnded) {
  Command failing = shell("echo $GREETING; echo two >&2; exit 7");
  failing.environment["GREETING"] = "one";
  const Exit failed = run_command(failing);
  EXPECT_EQ(describe(failed), "exited with status 7");
  EXPECT_EQ(failed.last_output, "one\ntwo");
  EXPECT_TRUE(run_command(shell("cat")).succeeded());
  EXPECT_THAT(describe(run_command(shell("kill -USR1 $$"))), HasSubstr("signal " + std::to_string(SIGUSR1)));
  EXPECT_EQ(describe(run_command({.arguments = {"no-such-command"}})),
            "could not be started: No such file or directory");
}

TEST(ProcessTest, KeepsOnlyTheLastLines) {
  const std::string output = run_command(shell("seq 100000")).last_output;
  EXPECT_THAT(output, AllOf(testing::StartsWith("99981\n"), testing::EndsWith("\n100000")));
}

TEST(ProcessTest, ATimeoutEndsWorkersThatLeftTheProcessGroup) {
  Command command = shell("setsid sh -c 'sleep 600 & echo $!; wait' & wait");
  command.timeout = 1.5;
  const Exit exit = run_command(command);
  EXPECT_EQ(exit.kind, Exit::Kind::timed_out);
  EXPECT_EQ(kill(std::stoi(exit.last_output), 0), -1);
}

TEST(ProcessTest, WorkersDoNotOutliveTheirCommand) {
  const Exit exit = run_command(shell("setsid sleep 600 & echo $!"));
  EXPECT_TRUE(exit.succeeded());
  EXPECT_EQ(kill(std::stoi(exit.last_output), 0), -1);
}

TEST(ProcessTest, JobsKeepToTheirSlotsAndMayBeSkipped) {
  int running = 0;
  int most = 0;
  std::map<std::size_t, int> codes;
  run_commands(
      5, 2,
      [&](std::size_t job) -> std::optional<Command> {
        if (job == 3) return std::nullopt;
        most = std::max(most, ++running);
        return shell("exit " + std::to_string(job));
      },
      [&](std::size_t job, const Exit& exit) {
        --running;
        codes[job] = exit.code;
      });
  EXPECT_EQ(most, 2);
  EXPECT_EQ(codes, (std::map<std::size_t, int>{{0, 0}, {1, 1}, {2, 2}, {4, 4}}));
}

class RecordingTest : public testing::Test {
 protected:
  static void write_trace(const fs::path& folder, const trace::Header& header, const std::optional<trace::End>& end) {
    trace::Writer writer(folder / (std::to_string(trace::trace_files(folder).size()) + ".sbtrace"), header);
    if (end) writer.write(*end);
  }

  // A launcher and one rank, each node with a command line of its own.
  std::string node(int rank) {
    const fs::path folder = workspace_.new_folder("node");
    const std::string number = std::to_string(rank);
    write_trace(folder, {.producer = "python", .target = "torchrun --node-rank " + number}, trace::End{});
    write_trace(folder, {"python", "", "torchrun --node-rank " + number, {}, rank, -1, "rank" + number},
                trace::End{.digest = "d" + number});
    return folder;
  }

  std::string scenario(const std::string& file, const trace::Settings& settings) {
    const fs::path folder = workspace_.new_folder("scenario");
    write_trace(folder, {"scenario", "", file, settings}, trace::End{});
    return folder;
  }

  Workspace workspace_;
};

TEST_F(RecordingTest, DifferentRanksAreOneRunAndCopiesAnother) {
  const std::vector<Target> targets = find_targets({node(0), node(1), node(1), node(0)});
  ASSERT_EQ(targets.size(), 1U);
  ASSERT_EQ(targets[0].runs.size(), 2U);
  EXPECT_EQ(targets[0].runs[0].size(), 4U);
  EXPECT_EQ(summarize(targets[0].runs[0]).record.digest, summarize(targets[0].runs[1]).record.digest);
}

TEST_F(RecordingTest, OtherScriptsAndSeedsAreNotCompared) {
  const std::vector<Target> targets = find_targets(
      {scenario("a.lua", {{"seed", "1"}}), scenario("b.lua", {{"seed", "1"}}), scenario("a.lua", {{"seed", "2"}}),
       scenario("elsewhere/a.lua", {{"seed", "1"}, {"mode", "eager"}})});
  ASSERT_EQ(targets.size(), 3U);
  EXPECT_EQ(targets[0].runs.size(), 2U);
}

TEST_F(RecordingTest, OnlyHelpersMayLackAnEnd) {
  const fs::path folder = node(0);
  write_trace(folder, {.producer = "python", .settings = {{"role", "helper"}}, .process = "rank0/child0"},
              std::nullopt);
  EXPECT_EQ(summarize(trace::trace_files(folder)).record.digest, "d0");
  write_trace(folder, {.producer = "python", .rank = 1, .process = "rank1"}, std::nullopt);
  EXPECT_EQ(summarize(trace::trace_files(folder)).record.ending, report::Ending::cut_short);
}

TEST_F(RecordingTest, AFolderLosesOnlyAnEarlierRunsOwnTraces) {
  const fs::path folder = scenario("a.lua", {});
  std::ofstream(folder / "notes.txt") << "mine";
  {
    const TraceFolder claimed(folder, false);
    EXPECT_TRUE(trace::trace_files(folder).empty());
    EXPECT_TRUE(fs::exists(folder / "notes.txt"));
    EXPECT_THROW(TraceFolder(folder, false), InputError);
  }
  std::ofstream(folder / "mine.sbtrace") << "no trace";
  EXPECT_THROW(TraceFolder(folder, false), trace::Error);
  EXPECT_THROW(TraceFolder(node(0), true), InputError);
}

TEST_F(RecordingTest, NodesThatRunTogetherShareAFolder) {
  const fs::path folder = workspace_.new_folder("shared");
  const TraceFolder first(folder, true);
  write_trace(folder, {.producer = "python"}, std::nullopt);
  TraceFolder second(folder, true);
  EXPECT_EQ(trace::trace_files(folder).size(), 1U);
  EXPECT_TRUE(second.still_shared());
}

}  // namespace
}  // namespace samebits::runner
