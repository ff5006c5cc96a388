// The commands. Each takes the arguments after its name, and gives the exit status.
#pragma once

#include <string>
#include <vector>

namespace samebits::cli {

constexpr int kExitSuccess = 0;
constexpr int kExitFindings = 1;
constexpr int kExitBadInput = 2;
constexpr int kExitIncomplete = 3;

using Arguments = std::vector<std::string>;

int audit_command(const Arguments& arguments);
int gate_command(const Arguments& arguments);
int merge_command(const Arguments& arguments);
int run_command(const Arguments& arguments);
int diff_command(const Arguments& arguments);
int show_command(const Arguments& arguments);
int explain_command(const Arguments& arguments);
int devices_command(const Arguments& arguments);
int bench_command(const Arguments& arguments);

// What the runner's child processes execute.
int replay_command(const Arguments& arguments);
int list_devices_command(const Arguments& arguments);
constexpr const char* kExamineDevicesCommand = "__examine-devices";
int examine_devices_command(const Arguments& arguments);
// One target of `gate --jobs`: its name, the file for its report, the folder in which the gate was started, and then
// the gate's own arguments.
constexpr const char* kGateJobCommand = "__gate-job";
int gate_job_command(const Arguments& arguments);

}  // namespace samebits::cli
