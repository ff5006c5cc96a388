// `samebits devices`
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "audit/report/json.h"
#include "base/files.h"
#include "ops/device.h"
#include "src/cli/options.h"
#include "src/runner/devices.h"
#include "src/runner/workspace.h"

namespace samebits::cli {
namespace {

using report::Json;

const Usage kDevicesUsage{
    {"[OPTIONS]"}, "Lists the devices that scenarios can run on, with the ops and types that each has kernels for."};

constexpr std::size_t kIndent = 4;
constexpr std::size_t kPlainWidth = 100;
constexpr std::int64_t kExaminationSeconds = 120;

struct Capabilities {
  ops::DeviceInfo info;
  std::map<std::string, Names> types_of_op;
  std::string problem;           // why it cannot be opened
  std::string not_reproducible;  // why it refuses reproducible numerics
};

Names supported_types(const ops::Device& device, const ops::Op& op) {
  Names types;
  for (int index = 0; index <= static_cast<int>(ops::DType::float64); ++index) {
    const auto dtype = static_cast<ops::DType>(index);
    if ((!op.floats_only || ops::is_float(dtype)) && device.supports(op, dtype)) types.emplace_back(ops::name(dtype));
  }
  return types;
}

Capabilities examine(const ops::DeviceInfo& info) {
  Capabilities result{info};
  try {
    const std::unique_ptr<ops::Device> device = ops::open_device(info.id, ops::Numerics::native, 1);
    for (const ops::Op* op : ops::all_ops()) result.types_of_op[std::string(op->name)] = supported_types(*device, *op);
    ops::open_device(info.id, ops::Numerics::reproducible, 1);
  } catch (const ops::DeviceError& error) {
    (result.types_of_op.empty() ? result.problem : result.not_reproducible) = error.what();
  }
  return result;
}

void write_text(std::ostream& out, const Capabilities& device, report::Style style) {
  if (style.width == 0) style.width = kPlainWidth;
  const ops::DeviceInfo& info = device.info;
  Names details{info.kind, info.platform, info.version, report::counted(info.compute_units, "compute unit")};
  std::erase(details, "");
  out << style.paint(report::Colour::bold, info.id) << ": " << report::printable(info.name) << "\n  "
      << style.paragraph(report::joined(details), 2) << '\n';
  if (!device.problem.empty()) {
    out << "  unusable: " << style.paragraph(device.problem, kIndent) << '\n';
    return;
  }
  out << "  numerics: native"
      << (device.not_reproducible.empty() ? ", reproducible"
                                          : " only: " + style.paragraph(device.not_reproducible, kIndent))
      << '\n';
  std::map<Names, Names> ops_with_types;
  for (const auto& [op, types] : device.types_of_op) ops_with_types[types].push_back(op);
  for (const auto& [types, names] : ops_with_types) {
    out << "  " << (types.empty() ? "no kernel" : "for " + report::joined(types)) << ":\n"
        << std::string(kIndent, ' ') << style.paragraph(report::joined(names, " "), kIndent) << '\n';
  }
}

Json json_of(const Capabilities& device) {
  const ops::DeviceInfo& info = device.info;
  const std::string& problem = device.problem.empty() ? device.not_reproducible : device.problem;
  return {{"id", info.id},
          {"name", info.name},
          {"kind", info.kind},
          {"platform", info.platform},
          {"version", info.version},
          {"compute_units", info.compute_units},
          {"usable", device.problem.empty()},
          {"reproducible", problem.empty()},
          {"problem", problem.empty() ? Json() : Json(problem)},
          {"ops", device.types_of_op}};
}

Capabilities capabilities_from(const Json& json) {
  Capabilities device{{json.at("id"), json.at("name"), json.at("platform"), json.at("version"), json.at("kind"),
                       json.at("compute_units")},
                      json.at("ops").get<std::map<std::string, Names>>()};
  if (!json.at("problem").is_null()) {
    (json.at("usable").get<bool>() ? device.not_reproducible : device.problem) = json.at("problem");
  }
  return device;
}

std::vector<Capabilities> examine_in_child(std::int64_t timeout) {
  runner::Workspace workspace;
  const std::string file = workspace.new_folder("devices") / "capabilities";
  const runner::Exit exit =
      runner::run_command({.arguments = {runner::own_executable(), kExamineDevicesCommand, file}, .timeout = timeout});
  if (!exit.succeeded() || !std::filesystem::exists(file)) throw std::runtime_error(runner::driver_failure(exit));
  std::vector<Capabilities> devices;
  for (const Json& device : Json::parse(base::read_file(file))) devices.push_back(capabilities_from(device));
  return devices;
}

}  // namespace

int devices_command(const Arguments& arguments) {
  Output output;
  std::int64_t timeout = kExaminationSeconds;
  Parser parser("devices", kDevicesUsage);
  add_output_options(parser, output);
  parser.option("timeout", "SECONDS", "Give up on drivers that take longer. Default: 120.",
                [&](const std::string& value) { timeout = parse_integer(value, 1); });
  parser.parse_operands(arguments, 0, 0, "no arguments");

  const std::vector<Capabilities> devices = examine_in_child(timeout);
  output.write([&](std::ostream& out, const report::Style& style) {
    if (output.format == Format::json) {
      Json list = Json::array();
      for (const Capabilities& device : devices) list.push_back(json_of(device));
      report::write_document(out, {{"devices", list}});
      return;
    }
    for (const Capabilities& device : devices) {
      if (&device != devices.data()) out << '\n';
      write_text(out, device, style);
    }
    if (devices.size() == 1) out << '\n' << runner::kNoOpenCl << '\n';
  });
  return kExitSuccess;
}

int examine_devices_command(const Arguments& arguments) {
  Json list = Json::array();
  for (const ops::DeviceInfo& info : ops::list_devices()) list.push_back(json_of(examine(info)));
  base::write_file_atomically(arguments.at(0), report::json_line(list));
  return kExitSuccess;
}

int list_devices_command(const Arguments& arguments) {
  std::string ids;
  for (const ops::DeviceInfo& info : ops::list_devices()) {
    if (info.id != "cpu") ids += info.id + '\n';
  }
  base::write_file_atomically(arguments.at(0), ids);
  return kExitSuccess;
}

}  // namespace samebits::cli
