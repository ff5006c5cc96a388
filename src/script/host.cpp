#include "src/script/host.h"

#include <fmt/format.h>

#include <algorithm>

#include "ops/memory_limits.h"
#include "src/capsule/capsule.h"

namespace samebits::script {
namespace {

constexpr std::size_t kBytesBetweenCollections = std::size_t{8} << 20U;
constexpr std::size_t kDefaultMemory = std::size_t{8} << 30U;

// Leaves each requested op in the folder for captures, with all that is needed to run it again.
auto capturer(Host& host, ops::Numerics numerics) {
  return [&host, numerics](engine::Identity identity, const ops::Device& device, const engine::action::Compute& compute,
                           std::span<const ops::Tensor> inputs, const ops::Tensor& output) {
    capsule::Capsule captured{.call = compute.call,
                              .numerics = numerics,
                              .device = device.info().id,
                              .threads = host.options.threads,
                              .inputs = {{inputs.begin(), inputs.end()}, std::vector<bool>(inputs.size())},
                              .sighting = {.result = output, .reference = output}};
    for (const auto& [kernel, site] : host.session().runtime().placer().custom_kernels()) {
      const bool fits = kernel.op == compute.call.op && kernel.dtype == compute.data_dtype;
      if (fits && device.is_custom(*kernel.op, kernel.dtype)) captured.kernel = kernel;
    }
    capsule::write(capsule::captured_file(*host.options.capture_dir, identity), captured);
  };
}

}  // namespace

Host::Host(const RunOptions& run_options)
    : options(run_options), allocator(options.limits.script_memory), sources(options.file) {
  ops::limit_tensors(options.limits.tensor_size, most_memory());
}

void Host::open_trace(const Header& header) {
  if (!options.trace_file || journal.recording()) return;
  const std::optional<std::int64_t> seed = options.seed ? options.seed : header.seed;
  trace::Settings settings{{"mode", options.mode},
                           {"device", options.device == "opencl" ? "opencl:0" : options.device},
                           {"threads", std::to_string(options.threads)},
                           {"numerics", options.numerics.value_or(header.numerics)},
                           {"seed", seed ? std::to_string(*seed) : "none"},
                           {"seeding", header.seeding}};
  if (options.max_steps) settings["max-steps"] = std::to_string(*options.max_steps);
  for (const auto& [name, value] : options.params) settings["param." + name] = value;
  journal.open(*options.trace_file, {"scenario", SAMEBITS_VERSION, options.file, std::move(settings)});
}

void Host::start(Header header) {
  open_trace(header);
  const bool reproducible = options.numerics.value_or(header.numerics) == "reproducible";
  engine::RuntimeOptions runtime{
      .placement = {options.device, reproducible ? ops::Numerics::reproducible : ops::Numerics::native, options.threads,
                    header.strict_placement, std::move(header.withheld)},
      .probes = {options.probe, {options.probe_at.begin(), options.probe_at.end()}},
      .seeding = header.seeding == "tensorflow" ? rng::Policy::tensorflow : rng::Policy::stateless,
      .seed = options.seed ? options.seed : header.seed,
      .interventions = {.perturbed = {options.perturbed.begin(), options.perturbed.end()}, .pinned = options.pin},
      .dataflow = {options.flow_steps, options.flow_values, options.flow_saves, options.flow_splices}};
  if (options.capture_dir) runtime.probes.capture = capturer(*this, runtime.placement.numerics);
  session_ = std::make_unique<engine::Session>(journal, std::move(runtime));
  session_->limit_graph_size(options.limits.graph_size);
  loop_ = std::make_unique<engine::TrainingLoop>(
      *session_, engine::LoopOptions{options.max_steps, options.stop_after_step, options.checkpoint_dir});
  session_->runtime().placer().requested(nullptr);  // a missing device ends even a run that would not use it
}

engine::Session& Host::session() {
  if (started()) return *session_;
  if (!options.params.empty()) {
    throw ScriptError(fmt::format("unknown parameter '{}': the script declares none in sb.scenario{{params = ...}}",
                                  options.params[0].first));
  }
  start({});
  return *session_;
}

engine::TrainingLoop& Host::loop() {
  session();
  return *loop_;
}

std::size_t memory_limit(const Limits& limits) {
  return limits.memory.value_or(std::min(kDefaultMemory, ops::usable_memory() / 2));
}

std::size_t Host::most_memory() const { return memory_limit(options.limits); }

void Host::refuse(Failure failure) {
  if (!halt) halt = {trace::Outcome::script_error, "", std::move(failure.cause), std::move(failure.file), failure.line};
}

void Host::refuse_if_exhausted(lua_State* lua) {
  if (!allocator.exhausted()) return;
  const Position position = sources.running_position(lua);
  refuse({std::string(position.file), position.line,
          allocator.over_limit()
              ? fmt::format("out of memory: the script's own values need more than {}; --max-script-memory SIZE sets "
                            "the limit",
                            ops::size_text(options.limits.script_memory))
              : fmt::format("out of memory: the script's own values take {}, and the system gives no more, although "
                            "--max-script-memory would",
                            ops::size_text(allocator.used()))});
}

void Host::account_for(lua_State* lua, std::size_t tensor_bytes) {
  uncollected_bytes_ += tensor_bytes;
  if (uncollected_bytes_ < std::max(kBytesBetweenCollections, 8 * allocator.used())) return;
  uncollected_bytes_ = 0;
  lua_gc(lua, LUA_GCCOLLECT);
}

}  // namespace samebits::script
