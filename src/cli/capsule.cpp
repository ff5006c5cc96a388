// `samebits capsule`
#include "src/capsule/capsule.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "audit/findings/wording.h"
#include "audit/report/json.h"
#include "base/error.h"
#include "base/files.h"
#include "ops/oracle.h"
#include "src/cli/capsule.h"
#include "src/cli/options.h"
#include "src/runner/program_run.h"
#include "src/runner/workspace.h"

namespace samebits::cli {
namespace {

namespace fs = std::filesystem;
using capsule::Capsule;
using report::Json;

const Usage kCapsuleUsage{
    {"[OPTIONS] FILE"},
    "Replays a one-op reproducer from `samebits audit --capsules DIR`: a .sbcapsule file, or the .npz of a PyTorch op. "
    "Exits 1 if the fault shows, 0 if it does not, and 3 if the op was not run."};

constexpr std::int64_t kTimeout = 300;
constexpr std::size_t kFieldIndent = 12;

// Indexed by capsule::Fault.
constexpr std::array kFaultMeanings{"repeats give other bits", "the result is further off than rounding can explain",
                                    "two thread counts give other bits", "the device gives other bits than the CPU"};

struct CapsuleRequest {
  fs::path file;
  std::optional<std::string> device;
  std::string python = "python3";
  std::int64_t timeout = kTimeout;
  bool run_kernel = false;
};

Capsule read_capsule(const fs::path& file) {
  try {
    return capsule::read(file);
  } catch (const base::Error& error) {
    throw runner::InputError(error.what());
  }
}

Json conflict_of(const capsule::Sighting& sighting) {
  const ops::Difference difference = ops::compare(sighting.result, sighting.reference);
  if (!sighting.shown || difference.count == 0) return nullptr;
  const std::string_view dtype = ops::name(sighting.result.dtype());
  return {{"differing_elements", difference.count},
          {"elements", sighting.result.size()},
          {"index", difference.index},
          {"result", audit::number_text(difference.left, dtype)},
          {"reference", audit::number_text(difference.right, dtype)}};
}

Json observation_of(const Capsule& capsule) {
  return {{"device", capsule.device},
          {"tries", capsule.sighting.tries},
          {"conflict", conflict_of(capsule.sighting)},
          {"environment", capsule.environment}};
}

Json contents_of(const Capsule& capsule) {
  Json inputs = Json::array();
  for (std::size_t i = 0; i < capsule.inputs.tensors.size(); ++i) {
    const ops::Tensor& tensor = capsule.inputs.tensors[i];
    inputs.push_back({{"dtype", ops::name(tensor.dtype())},
                      {"shape", tensor.shape()},
                      {"synthetic", static_cast<bool>(capsule.inputs.synthetic[i])}});
  }
  return {{"op", capsule.call.op->name},
          {"fault", name(capsule.fault)},
          {"inputs", inputs},
          {"kernel", capsule.kernel ? Json(capsule.kernel->source) : Json()},
          {"recorded", observation_of(capsule)},
          {"replayed", nullptr},
          {"verdict", "not-run"},
          {"why", nullptr}};
}

std::string failure_of(const runner::Exit& exit) {
  return fmt::format("the op's process {}\n{}", describe(exit), exit.last_output);
}

Json replay_own_op(const CapsuleRequest& request) {
  const Capsule stored = read_capsule(request.file);
  Json outcome = contents_of(stored);
  const std::string device = parse_device(request.device.value_or(stored.device));
  if (stored.kernel && device == "cpu") {
    outcome["why"] = "the CPU runs its own kernel, not the OpenCL kernel in the capsule";
  } else if (stored.kernel && !request.run_kernel) {
    outcome["why"] =
        "the capsule holds the source of an OpenCL kernel, which runs only on request, since on some devices it can "
        "do all that you can. Read it, and if you trust it, add --run-kernel";
    return outcome;
  }
  runner::Workspace workspace;
  const fs::path replayed_file = workspace.new_folder("capsule") / "replayed";
  const runner::Exit exit = runner::run_command(
      {.arguments = {runner::own_executable(), std::string(kTryCapsuleCommand), request.file, replayed_file, device,
                     request.run_kernel && device != "cpu" ? "with-kernel" : "without-kernel"},
       .timeout = request.timeout});
  if (!exit.succeeded()) {
    outcome["why"] = failure_of(exit);
    return outcome;
  }
  const Capsule replayed = capsule::read(replayed_file);
  outcome["replayed"] = observation_of(replayed);
  outcome["verdict"] = replayed.sighting.shown ? "shown" : "not-shown";
  return outcome;
}

// The script beside the .npz came with it and is never run: samebits has its own copy.
Json replay_torch_op(const CapsuleRequest& request) {
  fs::path archive = request.file;
  if (!base::has_extension(archive, ".npz")) archive.replace_extension(".npz");
  if (std::error_code error; !fs::is_regular_file(archive, error)) {
    throw runner::InputError(
        fmt::format("{}: {}", archive.string(), error ? error.message() : "it is no regular file"));
  }
  runner::Workspace workspace;
  const fs::path outcome_file = workspace.new_folder("capsule") / "outcome";
  runner::Command command{
      .arguments = {request.python, runner::recorder_sources() / "samebits" / "capsules" / "replay.py", "--json",
                    outcome_file, fs::absolute(archive)},
      .timeout = request.timeout};
  if (request.device) command.arguments.push_back("--device=" + *request.device);
  const runner::Exit exit = runner::run_command(command);
  if (fs::exists(outcome_file)) return Json::parse(base::read_file(outcome_file));
  if (exit.kind == runner::Exit::Kind::exited && exit.code == kExitBadInput) throw runner::InputError(exit.last_output);
  throw std::runtime_error(failure_of(exit) + "\n--python PATH names an interpreter with PyTorch and NumPy");
}

std::string describe_observation(const Json& observation) {
  const auto text = [](const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); };
  const Json& conflict = observation.at("conflict");
  std::string lines = fmt::format("on {}, ", text(observation.at("device")));
  if (conflict.is_null()) {
    lines += "no conflict in " + report::counted(observation.at("tries").get<std::size_t>(), "attempt");
  } else {
    lines += fmt::format("{} of {} elements conflict; element {} is {}, against {}",
                         text(conflict.at("differing_elements")), text(conflict.at("elements")),
                         text(conflict.at("index")), text(conflict.at("result")), text(conflict.at("reference")));
  }
  for (const auto& entry : observation.at("environment").items()) {
    lines += fmt::format("\n  {}: {}", entry.key(), text(entry.value()));
  }
  return lines;
}

void write_text(std::ostream& out, const Json& outcome, const report::Style& style) {
  const auto row = [&](std::string_view label, const std::string& text) {
    out << fmt::format("{:>{}}: ", label, kFieldIndent - 2) << style.paragraph(text, kFieldIndent) << '\n';
  };
  const Names faults(capsule::kFaultNames.begin(), capsule::kFaultNames.end());
  row("op", outcome.at("op"));
  row("fault", kFaultMeanings.at(parse_choice(outcome.at("fault"), faults, "fault")));
  Names inputs;
  for (const Json& input : outcome.at("inputs")) {
    inputs.push_back(fmt::format("{}: {} {}, {}", inputs.size(), input.at("dtype").get<std::string>(),
                                 ops::to_string(input.at("shape").get<ops::Shape>()),
                                 input.at("synthetic").get<bool>() ? "synthetic" : "the audited run's own values"));
  }
  row("inputs", report::joined(inputs, "\n"));
  if (!outcome.at("kernel").is_null()) row("kernel", outcome.at("kernel"));
  row("recorded", describe_observation(outcome.at("recorded")));
  if (!outcome.at("replayed").is_null()) row("replayed", describe_observation(outcome.at("replayed")));
  const std::string verdict = outcome.at("verdict");
  std::string conclusion = verdict == "shown"       ? "the fault shows"
                           : verdict == "not-shown" ? "the fault does not show"
                                                    : "the op was not run";
  if (!outcome.at("why").is_null()) conclusion += ": " + outcome.at("why").get<std::string>();
  row("verdict", conclusion);
}

}  // namespace

int capsule_command(const Arguments& arguments) {
  CapsuleRequest request;
  Output output;
  Parser parser("capsule", kCapsuleUsage);
  add_output_options(parser, output);
  parser
      .option("device", "DEVICE",
              "cpu or opencl[:N], or for a PyTorch op a PyTorch device such as cuda. Default: the recorded one.",
              store(request.device))
      .offering({"cpu", "opencl"});
  parser.flag("run-kernel", "Build and run the OpenCL source inside the capsule.", request.run_kernel);
  parser.option("python", "PATH", "The interpreter for a PyTorch op. Default: python3.", store(request.python));
  parser.option("timeout", "SECONDS", "Kill a replay that takes longer. Default: 300.",
                [&](const std::string& value) { request.timeout = parse_integer(value, 1); });
  request.file = parser.parse_operands(arguments, 1, 1, "one capsule").front();

  const bool torch = base::has_extension(request.file, ".npz") || base::has_extension(request.file, ".py");
  const Json outcome = torch ? replay_torch_op(request) : replay_own_op(request);
  output.write([&](std::ostream& out, const report::Style& style) {
    if (output.format == Format::json) {
      report::write_document(out, outcome);
    } else {
      write_text(out, outcome, style);
    }
  });
  const std::string verdict = outcome.at("verdict");
  return verdict == "shown" ? kExitFindings : verdict == "not-shown" ? kExitSuccess : kExitIncomplete;
}

}  // namespace samebits::cli
