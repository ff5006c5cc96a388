#include "src/gate/environment.h"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>
#include <sstream>

#include "audit/report/terminal.h"
#include "audit/trace/factors.h"
#include "audit/trace/settings.h"
#include "src/runner/process.h"
#include "src/runner/workspace.h"

namespace samebits::gate {
namespace {

// The features by which maths libraries choose their kernels. A virtual machine may hide some that its processor has.
constexpr std::array kVectorFeatures{"sse4_2",      "avx",      "avx2",  "fma", "avx512f",
                                     "avx512_bf16", "amx_tile", "asimd", "sve"};
// Environment variables that also affect the choice of kernels.
constexpr std::array kKernelVariables{"ATEN_CPU_CAPABILITY",      "MKL_CBWR",           "MKL_ENABLE_INSTRUCTIONS",
                                      "NPY_DISABLE_CPU_FEATURES", "ONEDNN_MAX_CPU_ISA", "OPENBLAS_CORETYPE",
                                      "TF_ENABLE_ONEDNN_OPTS",    "XLA_FLAGS"};
constexpr double kDeviceListSeconds = 600;

// The first field of /proc/cpuinfo that has either name: x86's or Arm's.
std::string cpu_field(std::string_view name, std::string_view other_name) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (colon != std::string::npos && (line.starts_with(name) || line.starts_with(other_name))) {
      return line.substr(colon + 2);
    }
  }
  return "unknown";
}

std::string vector_features() {
  const std::string all = " " + cpu_field("flags", "Features") + " ";
  std::vector<std::string> present;
  for (const char* feature : kVectorFeatures) {
    if (all.find(fmt::format(" {} ", feature)) != std::string::npos) present.emplace_back(feature);
  }
  return report::joined(present, " ");
}

std::string kernel_variables() {
  std::vector<std::string> set;
  for (const char* name : kKernelVariables) {
    if (const char* value = std::getenv(name)) set.push_back(fmt::format("{}={}", name, value));
  }
  return set.empty() ? "none" : report::joined(set, " ");
}

// The two lines with which `samebits devices` names each device and its driver. Only a child may load drivers.
std::string opencl_drivers() {
  runner::Workspace workspace;
  const std::filesystem::path list = workspace.new_folder("devices") / "list";
  runner::run_command({.arguments = {runner::own_executable(), "devices", "--output", list},
                       .environment = {{runner::kWorkspacesVariable, list.parent_path()}},
                       .timeout = kDeviceListSeconds});
  std::ifstream file(list);
  std::vector<std::string> devices;
  for (std::string name, driver; std::getline(file, name);) {
    if (name.starts_with("opencl") && std::getline(file >> std::ws, driver)) {
      devices.push_back(fmt::format("{} ({})", name, driver));
    }
  }
  return report::joined(devices, "; ");
}

// JAX takes a GPU where there is one, and its trace does not say so.
bool may_have_used_gpu(const Results& results) {
  const trace::Settings& settings = results.header.settings;
  return results.used_cuda || trace::setting(settings, "device") != "cpu" || settings.contains("jax");
}

// Lists each GPU model once, with its driver. How many there are does not affect the choice of kernels.
std::string nvidia_gpus() {
  const runner::Exit exit =
      runner::run_command({.arguments = {"nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"},
                           .timeout = kDeviceListSeconds});
  if (!exit.succeeded()) return "none that nvidia-smi lists";
  std::istringstream lines(exit.last_output);
  std::set<std::string> models;
  for (std::string line; std::getline(lines, line);) models.insert(line);
  return report::joined({models.begin(), models.end()}, "; ");
}

void add_machine(const Results& results, trace::Settings& environment) {
  utsname system{};
  uname(&system);
  std::array<char, 64> libc{};
  confstr(_CS_GNU_LIBC_VERSION, libc.data(), libc.size());
  environment["architecture"] = system.machine;
  environment["cpu"] = cpu_field("model name", "CPU part");
  environment["cpu-features"] = vector_features();
  environment["libc"] = libc.data();
  if (results.header.producer == "python") {
    environment["kernel-variables"] = kernel_variables();
    if (may_have_used_gpu(results)) environment["gpu"] = nvidia_gpus();
    // A separate item from the kernel variables, so that older locks, which lack it, still compare equal.
    const char* workspace = std::getenv("CUBLAS_WORKSPACE_CONFIG");
    if (results.used_cuda) environment["cublas-workspace"] = workspace != nullptr ? workspace : "default";
  }
  if (results.used_opencl) environment["opencl"] = opencl_drivers();
}

}  // namespace

bool is_portable(const Results& results, const report::TargetReport& report) {
  if (trace::setting(results.header.settings, "numerics") != "reproducible") return false;
  if (results.header.producer == "scenario") return true;
  // Unobserved native code shows only by changing the results with the thread count or the instruction set.
  const auto shows_the_machine = [](const audit::Finding& finding) {
    return finding.factor == trace::name_of(trace::Factor::threads) ||
           finding.factor == trace::name_of(trace::Factor::instruction_set);
  };
  return report.runs.front().uncovered.empty() && std::ranges::none_of(report.findings, shows_the_machine);
}

trace::Settings environment_of(const Results& results, bool ran_here) {
  trace::Settings environment;
  for (const auto& [name, value] : results.header.settings) {
    const bool describes_run = name == "mode" || name == "role" || name == "record";
    if (!describes_run && !trace::defines_experiment(name)) environment[name] = value;
  }
  if (ran_here) add_machine(results, environment);
  for (auto& item : environment) item.second = report::printable(item.second);
  return environment;
}

std::vector<std::string> differences(const trace::Settings& locked, const trace::Settings& here) {
  std::vector<std::string> phrases;
  for (const auto& [name, value] : locked) {
    const auto found = here.find(name);
    if (found == here.end() || found->second == value) continue;
    phrases.push_back(fmt::format("{} is '{}' in the lock and '{}' here", name, value, found->second));
  }
  return phrases;
}

}  // namespace samebits::gate
