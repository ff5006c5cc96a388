// Opens devices when they are first needed, and decides which of them runs an op.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "ops/device.h"
#include "src/engine/graph.h"
#include "src/engine/journal.h"

namespace samebits::engine {

// Kernels that a scenario takes away from its OpenCL devices. An empty part matches everything.
struct Withheld {
  const ops::Op* op = nullptr;
  std::optional<ops::DType> dtype;
};

struct PlacementOptions {
  std::string device = "cpu";
  ops::Numerics numerics = ops::Numerics::native;
  int threads = 1;
  bool strict = true;
  std::vector<Withheld> withheld;
};

class Placer {
 public:
  Placer(Journal& journal, PlacementOptions options) : journal_(journal), options_(std::move(options)) {}

  ops::Device& cpu() { return device("cpu"); }
  // The device that `pin` asks for; without a pin, the run's own.
  ops::Device& requested(const Pin* pin);
  bool has_kernel(const ops::Device& device, const action::Compute& compute) const;
  // The requested device, or the CPU where that lacks the kernel and placement allows a fallback.
  ops::Device& place(const action::Compute& compute, const Pin* pin, SiteId site);
  // The same for a draw, whose dtype a device may lack.
  ops::Device& place_draw(ops::DType dtype, const Pin* pin, SiteId site);

  // Applies to every OpenCL device of the run, whenever it is opened.
  void install(ops::CustomKernel kernel, SiteId site);
  // In the order of their installation, each with its place in the script.
  const std::vector<std::pair<ops::CustomKernel, SiteId>>& custom_kernels() const { return custom_kernels_; }

 private:
  ops::Device& device(const std::string& name);
  ops::Device& fall_back(const ops::Device& from, ops::DType dtype, const Pin* pin, SiteId site);

  Journal& journal_;
  PlacementOptions options_;
  std::map<std::string, std::unique_ptr<ops::Device>> devices_;
  ops::Device* default_device_ = nullptr;
  std::vector<std::pair<ops::CustomKernel, SiteId>> custom_kernels_;
  std::set<std::pair<SiteId, ops::DType>> fallbacks_;
};

}  // namespace samebits::engine
