// Which devices this machine has. Drivers are loaded only in a child, where their crashes and hangs do no harm.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "src/runner/process.h"

namespace samebits::runner {

// The internal command that writes the ids of the OpenCL devices, one a line, to the file that it is given.
constexpr std::string_view kListDevicesCommand = "__list-devices";

constexpr std::string_view kNoOpenCl = "No OpenCL device was found. On Debian, pocl-opencl-icd provides one.";

struct OpenClDevices {
  std::vector<std::string> ids;
  std::string failure;  // why the drivers could not be asked
};

// The message for a child that loaded the drivers and gave no answer.
std::string driver_failure(const Exit& exit);

// Asks once; later calls give the same answer.
const OpenClDevices& opencl_devices(std::optional<double> timeout);

// Whether `id` is the device that the user's "cpu", "opencl" or "opencl:N" means.
bool is_device(std::string_view id, std::string_view wanted);

}  // namespace samebits::runner
