// Chooses the SIMD target, OpenBLAS's kernel and the OpenCL device, records them, and hands over to Google Benchmark.
#include <benchmark/benchmark.h>
#include <cblas.h>
#include <fmt/format.h>
#include <hwy/targets.h>
#include <strings.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "benchmarks/cases.h"
#include "ops/device.h"

namespace samebits::benchmarks {
namespace {

constexpr std::string_view kHelp =
    R"(  --simd=TARGET    hold both sides to a SIMD target of this CPU, such as AVX2 (default: its best)
  --device=ID      the OpenCL device, as `samebits devices` lists it (default: the first)

)";

// Removes each --NAME=VALUE from the arguments, and returns the last value.
std::optional<std::string> take_flag(std::vector<char*>& arguments, std::string_view prefix) {
  std::optional<std::string> value;
  std::erase_if(arguments, [&](std::string_view argument) {
    if (argument.starts_with(prefix)) value = argument.substr(prefix.size());
    return argument.starts_with(prefix);
  });
  return value;
}

std::int64_t hold_to_simd(const std::optional<std::string>& name) {
  std::string known;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (!name || strcasecmp(name->c_str(), hwy::TargetName(target)) == 0) {
      hwy::SetSupportedTargetsForTest(target);
      return target;
    }
    known += fmt::format(" {}", hwy::TargetName(target));
  }
  throw std::runtime_error(fmt::format("--simd takes one of:{}", known));
}

// OpenBLAS may pick narrower vectors than ours, on a CPU that is newer than itself or under an inherited
// OPENBLAS_CORETYPE, and that would flatter us. It reads the variable as it loads, so a correction means a restart.
void restart_on_best_openblas(std::int64_t target, char** argv) {
  if (target != HWY_AVX3 && target != HWY_AVX2) return;
  const std::vector<const char*> fitting =
      target == HWY_AVX3 ? std::vector{"SkylakeX", "Cooperlake", "SapphireRapids"} : std::vector{"Haswell", "Zen"};
  const auto is_loaded = [](const char* core) { return strcasecmp(core, openblas_get_corename()) == 0; };
  if (std::any_of(fitting.begin(), fitting.end(), is_loaded)) return;
  const char* asked = std::getenv("OPENBLAS_CORETYPE");
  if (asked == nullptr || std::string_view(asked) != fitting.front()) {
    setenv("OPENBLAS_CORETYPE", fitting.front(), 1);
    execvp(argv[0], argv);
  }
  std::fprintf(stderr, "warning: OpenBLAS runs its %s kernel, not %s, so its times are no fair baseline\n",
               openblas_get_corename(), fitting.front());
}

void register_cases(const std::optional<std::string>& wanted) {
  const std::vector<ops::DeviceInfo> devices = ops::list_devices();
  benchmark::AddCustomContext("samebits_version", SAMEBITS_VERSION);
  benchmark::AddCustomContext("cpu", devices[0].name);
  benchmark::AddCustomContext("simd", devices[0].version);
  benchmark::AddCustomContext("openblas_core", openblas_get_corename());
  register_cpu_cases();

  const auto opencl = std::find_if(devices.begin() + 1, devices.end(),
                                   [&](const ops::DeviceInfo& info) { return !wanted || info.id == *wanted; });
  if (opencl != devices.end()) {
    benchmark::AddCustomContext("opencl_device",
                                fmt::format("{} ({} {})", opencl->name, opencl->platform, opencl->version));
    register_opencl_cases(opencl->id);
  } else if (wanted) {
    throw std::runtime_error(fmt::format("there is no OpenCL device '{}'; see `samebits devices`", *wanted));
  } else {
    benchmark::AddCustomContext("opencl_device", "none, so its benchmarks were skipped");
  }
}

int run(int argc, char** argv) {
  std::vector<char*> arguments(argv, argv + argc);
  restart_on_best_openblas(hold_to_simd(take_flag(arguments, "--simd=")), argv);
  const std::optional<std::string> device = take_flag(arguments, "--device=");
  if (std::count(argv, argv + argc, std::string_view("--help")) > 0) fmt::print("{}", kHelp);
  int count = static_cast<int>(arguments.size());
  arguments.push_back(nullptr);
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;
  register_cases(device);
  const std::size_t matched = benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return matched > 0 ? 0 : 2;
}

}  // namespace
}  // namespace samebits::benchmarks

int main(int argc, char** argv) {
  try {
    return samebits::benchmarks::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernel_benchmarks: %s\n", error.what());
    return 2;
  }
}
