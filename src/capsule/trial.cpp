#include "src/capsule/trial.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <chrono>

#include "ops/backend.h"
#include "ops/oracle.h"

namespace samebits::capsule {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::int64_t kFewestTries = 20;
constexpr std::int64_t kMostTries = 5000;
constexpr std::int64_t kMostTriesOfRace = 1000000;  // a race on small inputs is rare, but its attempts are short
constexpr std::chrono::seconds kPatience(10);

std::unique_ptr<ops::Device> open(const Capsule& capsule, std::int64_t threads) {
  std::unique_ptr<ops::Device> device = ops::open_device(capsule.device, capsule.numerics, static_cast<int>(threads));
  if (capsule.kernel) device->install(*capsule.kernel);
  return device;
}

std::unique_ptr<ops::Device> open_reference(const Capsule& capsule) {
  switch (capsule.fault) {
    case Fault::wrong:
      return ops::open_device("cpu", ops::Numerics::reproducible, 1);
    case Fault::threads:
      return open(capsule, capsule.reference_threads);
    case Fault::device:
      return ops::open_device("cpu", capsule.numerics, static_cast<int>(capsule.threads));
    case Fault::unstable:
      break;
  }
  return nullptr;
}

}  // namespace

Trial::Trial(const Capsule& capsule)
    : fault_(capsule.fault),
      call_(capsule.call),
      device_(open(capsule, capsule.threads)),
      reference_(open_reference(capsule)) {}

Sighting Trial::attempt(std::span<const ops::Tensor> inputs) {
  Sighting sighting{.tries = 1};
  sighting.reference = ops::evaluate(reference_ ? *reference_ : *device_, call_, inputs);
  sighting.result = ops::evaluate(*device_, call_, inputs);
  sighting.shown = fault_ == Fault::wrong
                       ? ops::judge(*device_, call_, inputs, sighting.result).accuracy == ops::Accuracy::wrong
                       : ops::compare(sighting.result, sighting.reference).count != 0;
  return sighting;
}

Sighting Trial::seek(std::span<const ops::Tensor> inputs) {
  // A driver may race in a kernel that is meant to be ordered, so even those are repeated.
  std::int64_t most = kFewestTries;
  if (device_->unordered(call_, inputs)) most = fault_ == Fault::unstable ? kMostTriesOfRace : kMostTries;
  Sighting sighting = attempt(inputs);
  const Clock::time_point deadline = Clock::now() + kPatience;
  for (std::int64_t tries = 2; !sighting.shown && tries <= most && Clock::now() < deadline; ++tries) {
    sighting = attempt(inputs);
    sighting.tries = tries;
  }
  return sighting;
}

std::map<std::string, std::string> Trial::environment() const {
  const ops::DeviceInfo& info = device_->info();
  utsname system{};
  uname(&system);
  std::map<std::string, std::string> environment{
      {"samebits", SAMEBITS_VERSION},
      {"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
      {"device name", info.name},
      {"platform", info.platform},
      {"driver", info.version},
      {"compute units", std::to_string(info.compute_units)}};
  std::erase_if(environment, [](const auto& entry) { return entry.second.empty(); });
  return environment;
}

}  // namespace samebits::capsule
