#include "src/engine/placer.h"

#include <fmt/format.h>

#include <algorithm>

#include "src/engine/error.h"

namespace samebits::engine {
namespace {

bool is_cpu(const ops::Device& device) { return device.info().id == "cpu"; }

void install_on(ops::Device& device, const ops::CustomKernel& kernel, SiteId site) {
  if (is_cpu(device)) return;
  try {
    device.install(kernel);
  } catch (const ops::Error& error) {
    throw Error(site, error.what());
  }
}

}  // namespace

ops::Device& Placer::device(const std::string& name) {
  if (name == "opencl") return device(options_.device.starts_with("opencl:") ? options_.device : "opencl:0");
  if (const auto open = devices_.find(name); open != devices_.end()) return *open->second;
  journal_.flush();  // a driver may crash the process
  auto opened = ops::open_device(name, options_.numerics, options_.threads);
  for (const auto& [kernel, site] : custom_kernels_) install_on(*opened, kernel, site);
  return *(devices_[name] = std::move(opened));
}

ops::Device& Placer::requested(const Pin* pin) {
  if (pin != nullptr && pin->device != "default") return device(pin->device);
  if (default_device_ == nullptr) default_device_ = &device(options_.device);
  return *default_device_;
}

bool Placer::has_kernel(const ops::Device& device, const action::Compute& compute) const {
  const auto matches = [&](const Withheld& withheld) {
    return (withheld.op == nullptr || withheld.op == compute.call.op) &&
           (!withheld.dtype || withheld.dtype == compute.data_dtype);
  };
  if (!device.supports(*compute.call.op, compute.data_dtype)) return false;
  return std::none_of(options_.withheld.begin(), options_.withheld.end(), matches) || is_cpu(device);
}

ops::Device& Placer::place(const action::Compute& compute, const Pin* pin, SiteId site) {
  ops::Device& wanted = requested(pin);
  const bool casts_to_missing_type =
      compute.call.op->name == "cast" && !wanted.supports(*compute.call.op, compute.call.attributes.dtype);
  if (casts_to_missing_type) return fall_back(wanted, compute.call.attributes.dtype, pin, site);
  return has_kernel(wanted, compute) ? wanted : fall_back(wanted, compute.data_dtype, pin, site);
}

ops::Device& Placer::place_draw(ops::DType dtype, const Pin* pin, SiteId site) {
  static const ops::Op& cast = ops::op("cast");
  ops::Device& wanted = requested(pin);
  return wanted.supports(cast, dtype) ? wanted : fall_back(wanted, dtype, pin, site);
}

ops::Device& Placer::fall_back(const ops::Device& from, ops::DType dtype, const Pin* pin, SiteId site) {
  const bool strict = pin != nullptr && options_.strict;
  if (fallbacks_.emplace(site, dtype).second || strict) {
    journal_.write(trace::Placement{.site = site,
                                    .dtype = std::string(ops::name(dtype)),
                                    .device = from.info().id,
                                    .fallback = strict ? "" : "cpu",
                                    .variable = pin != nullptr ? pin->variable : "",
                                    .pinned_at = pin != nullptr ? pin->site : 0});
  }
  if (!strict) return cpu();
  const std::string cause =
      pin->variable.empty() ? "a device scope placed it" : fmt::format("variable '{}' is pinned", pin->variable);
  throw Error(site, fmt::format("{}: {} has no kernel for {}, and {} there; run it under sb.device(\"cpu\", ...) or "
                                "set placement = \"soft\" in sb.scenario",
                                journal_.site(site).op, from.info().id, ops::name(dtype), cause));
}

void Placer::install(ops::CustomKernel kernel, SiteId site) {
  for (const auto& [name, open] : devices_) install_on(*open, kernel, site);
  custom_kernels_.emplace_back(std::move(kernel), site);
}

}  // namespace samebits::engine
