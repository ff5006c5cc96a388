// Finds the command, and turns whatever stops it into a message and an exit status.
#include <fmt/format.h>

#include <array>
#include <csignal>
#include <iostream>

#include "audit/trace/writer.h"
#include "src/cli/capsule.h"
#include "src/cli/commands.h"
#include "src/cli/describe.h"
#include "src/cli/parser.h"
#include "src/runner/capsules.h"
#include "src/runner/console.h"
#include "src/runner/devices.h"
#include "src/runner/scenario_run.h"

namespace samebits::cli {
namespace {

struct Command {
  std::string_view name;
  std::string_view operands;
  std::string_view summary;  // empty for internal commands
  int (*function)(const Arguments&);
};

constexpr std::string_view kSummary = "samebits audits machine-learning training for reproducibility and determinism.";
constexpr std::array kExamples{
    "samebits audit train.py", "samebits audit analysis.ipynb", "samebits audit scenarios/examples",
    "samebits audit --max-steps 20 -- torchrun --nproc-per-node 2 train.py", "samebits diff --rev HEAD train.py"};
constexpr std::string_view kExitStatus = "0 passed, 1 findings or a difference, 2 bad usage or input, 3 incomplete.";

int describe_command(const Arguments& arguments);

constexpr std::array kCommands{
    Command{"audit", "TARGET...", "Find what makes scripts, notebooks, commands or scenarios irreproducible",
            audit_command},
    Command{"gate", "TARGET...", "Audit, then compare the findings and the results with samebits.lock", gate_command},
    Command{"merge", "REPORT...", "Join the reports of a gate's shards", merge_command},
    Command{"run", "TARGET", "Run once; print the metrics and the digest", run_command},
    Command{"diff", "A B", "Run two versions, and name each cause of a difference", diff_command},
    Command{"show", "TRACE", "Print the events of a trace", show_command},
    Command{"capsule", "FILE", "Replay a one-op reproducer from `audit --capsules DIR`", capsule_command},
    Command{"explain", "[RULE]", "List the rules, or print the manual of one", explain_command},
    Command{"devices", "", "List the devices, with their ops and types", devices_command},
    Command{"bench", "FILE...", "Report on Google Benchmark's JSON, or compare two runs", bench_command},
    Command{runner::kReplayCommand, "", "", replay_command},
    Command{kGateJobCommand, "", "", gate_job_command},
    Command{runner::kShrinkCommand, "", "", shrink_command},
    Command{kTryCapsuleCommand, "", "", try_capsule_command},
    Command{runner::kListDevicesCommand, "", "", list_devices_command},
    Command{kExamineDevicesCommand, "", "", examine_devices_command},
    Command{"__describe", "", "", describe_command},
};

// A command declares its options as it starts, and hands them over when it meets --help.
int describe_command(const Arguments& /*arguments*/) {
  ProgramDescription program{kSummary, {kExamples.begin(), kExamples.end()}, kExitStatus};
  for (const Command& command : kCommands) {
    if (command.summary.empty()) continue;
    try {
      command.function({"--help"});
    } catch (const HelpRequested& request) {
      program.commands.push_back({command.name, command.operands, command.summary, *request.help});
    }
  }
  write_description(std::cout, program);
  return kExitSuccess;
}

void write_help(std::ostream& out) {
  out << kSummary << "\n\nUsage: samebits COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : kCommands) {
    if (command.summary.empty()) continue;
    out << fmt::format("  {:18}{}\n", fmt::format("{} {}", command.name, command.operands), command.summary);
  }
  out << "\nExamples:\n";
  for (const char* example : kExamples) out << "  " << example << '\n';
  out << "\nExit status: " << kExitStatus
      << "\n`samebits COMMAND --help` lists a command's options; `samebits --version` prints the version.\n";
}

int dispatch(const Arguments& arguments) {
  if (arguments.empty()) {
    write_help(std::cerr);
    return kExitBadInput;
  }
  const std::string& name = arguments.front();
  if (name == "help" && arguments.size() > 1) return dispatch({arguments[1], "--help"});
  if (name == "help" || name == "--help" || name == "-h") {
    write_help(std::cout);
    return kExitSuccess;
  }
  if (name == "--version") {
    std::cout << "samebits " SAMEBITS_VERSION "\n";
    return kExitSuccess;
  }
  Names known;
  for (const Command& command : kCommands) {
    if (command.name == name) return command.function({arguments.begin() + 1, arguments.end()});
    if (!command.summary.empty()) known.emplace_back(command.name);
  }
  known.insert(known.end(), {"--help", "--version"});
  parse_choice(name, known, name.starts_with('-') ? "option" : "command");
  return kExitBadInput;
}

int complain(const std::exception& error, int status) {
  runner::notice(fmt::format("error: {}", error.what()));
  return status;
}

int guarded_main(const Arguments& arguments) {
  // A write past `ulimit -f` then fails with a message. Unlike SIG_IGN, a handler is not passed on to a program.
  std::signal(SIGXFSZ, [](int) {});
  try {
    return dispatch(arguments);
  } catch (const HelpRequested& request) {
    std::cout << request.help->text;
    return kExitSuccess;
  } catch (const runner::Interrupted& interruption) {
    runner::notice("interrupted; the result is incomplete");
    std::raise(interruption.signal);  // so that a calling shell stops too
    return kExitIncomplete;
  } catch (const runner::InputError& error) {
    return complain(error, kExitBadInput);
  } catch (const trace::Error& error) {
    return complain(error, kExitBadInput);
  } catch (const std::exception& error) {
    return complain(error, kExitIncomplete);
  }
}

}  // namespace
}  // namespace samebits::cli

int main(int argc, char** argv) { return samebits::cli::guarded_main({argv + 1, argv + argc}); }
