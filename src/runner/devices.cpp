#include "src/runner/devices.h"

#include <algorithm>
#include <fstream>

#include "src/runner/workspace.h"

namespace samebits::runner {
namespace {

constexpr double kShortestPatience = 5;
constexpr double kLongestPatience = 60;

OpenClDevices ask_drivers(std::optional<double> timeout) {
  Workspace workspace;
  const std::string list = workspace.new_folder("devices") / "ids";
  const Exit exit =
      run_command({.arguments = {own_executable(), std::string(kListDevicesCommand), list},
                   .timeout = std::clamp(timeout.value_or(kLongestPatience), kShortestPatience, kLongestPatience)});
  if (!exit.succeeded() || !std::filesystem::exists(list)) return {.failure = driver_failure(exit)};
  OpenClDevices devices;
  std::ifstream lines(list);
  for (std::string id; std::getline(lines, id);) devices.ids.push_back(id);
  return devices;
}

}  // namespace

std::string driver_failure(const Exit& exit) {
  return "the process that asked the OpenCL drivers for their devices " + describe(exit) +
         (exit.last_output.empty() ? "" : "\n") + exit.last_output;
}

const OpenClDevices& opencl_devices(std::optional<double> timeout) {
  static const OpenClDevices kDevices = ask_drivers(timeout);
  return kDevices;
}

bool is_device(std::string_view id, std::string_view wanted) {
  return id == wanted || (wanted == "opencl" && id == "opencl:0");
}

}  // namespace samebits::runner
