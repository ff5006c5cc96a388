// A one-op reproducer, and its file. docs/capsules.md describes the bytes.
#pragma once

#include <array>
#include <filesystem>
#include <map>

#include "ops/device.h"

namespace samebits::capsule {

constexpr std::uint32_t kFormatVersion = 1;
constexpr std::string_view kExtension = ".sbcapsule";

enum class Fault : std::uint8_t {
  unstable,  // repeats give other bits
  wrong,     // further from the exact result than rounding can explain
  threads,   // two thread counts give other bits
  device,    // other bits than the CPU gives
};

constexpr std::array<std::string_view, 4> kFaultNames{"unstable", "wrong", "threads", "device"};

inline std::string_view name(Fault fault) { return kFaultNames.at(static_cast<std::size_t>(fault)); }

struct Inputs {
  std::vector<ops::Tensor> tensors;
  std::vector<bool> synthetic;  // for each tensor; the others hold values of the audited run
};

// The outcome of a search for the fault.
struct Sighting {
  bool shown = false;
  std::int64_t tries = 0;
  ops::Tensor result;
  // what `result` conflicts with: an earlier repeat, or the result on the CPU or another thread count
  ops::Tensor reference;
};

struct Capsule {
  Fault fault = Fault::unstable;
  ops::Call call;
  ops::Numerics numerics = ops::Numerics::native;
  std::string device = "cpu";
  std::int64_t threads = 1;
  std::int64_t reference_threads = 1;
  std::optional<ops::CustomKernel> kernel;
  Inputs inputs;
  Sighting sighting;
  std::map<std::string, std::string> environment;
};

// The file to which a replay writes the op with this identity, before shrinking.
std::filesystem::path captured_file(const std::filesystem::path& folder, std::uint64_t identity);

// Both throw base::Error. `read` validates the call, so a malformed file cannot yield an invalid one.
Capsule read(const std::filesystem::path& file);
void write(const std::filesystem::path& file, const Capsule& capsule);

}  // namespace samebits::capsule
