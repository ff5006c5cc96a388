#include "samebits/run.h"

#include <fmt/format.h>

#include <cerrno>
#include <cfenv>
#include <limits>
#include <map>

#include "audit/trace/digest.h"
#include "library/internal.h"
#include "ops/backend.h"
#include "src/engine/state.h"

namespace samebits {
namespace {

constexpr std::int64_t kPreviewLength = 4;

// The caller's process owns these settings, and the CPU kernels would silently give other bits under them.
void require_standard_arithmetic() {
  const volatile float smallest = std::numeric_limits<float>::denorm_min();
  if (smallest + smallest == 0) throw Error("subnormal numbers are flushed to zero; link without -ffast-math");
  if (std::fegetround() != FE_TONEAREST) throw Error("the rounding mode is not to nearest");
}

ops::Attributes internal_attributes(const Attributes& given) {
  return {.axes = given.axes,
          .keepdims = given.keepdims,
          .shape = given.shape,
          .begin = given.begin,
          .step = given.step,
          .dtype = internal_dtype(given.dtype),
          .transpose_a = given.transpose_a,
          .transpose_b = given.transpose_b};
}

std::vector<ops::Tensor> internal_tensors(const std::vector<Tensor>& tensors) {
  std::vector<ops::Tensor> unwrapped;
  unwrapped.reserve(tensors.size());
  for (const Tensor& tensor : tensors) unwrapped.push_back(TensorAccess::unwrap(tensor));
  return unwrapped;
}

bool is_wide(rng::Distribution distribution, DType dtype) {
  const bool whole = distribution == rng::Distribution::integers || distribution == rng::Distribution::permutation;
  if (dtype == (whole ? DType::int32 : DType::float32)) return false;
  if (dtype == (whole ? DType::int64 : DType::float64)) return true;
  throw Error(fmt::format("{}: the dtype must be {}, not {}", rng::name(distribution),
                          whole ? "int32 or int64" : "float32 or float64", ops::name(internal_dtype(dtype))));
}

}  // namespace

struct Run::State {
  std::int64_t seed = 0;
  std::unique_ptr<ops::Device> device;
  engine::Journal journal;
  engine::State results{journal};
  std::map<std::string, std::int64_t> streams_in_step;
  std::map<trace::SiteId, std::uint64_t> executions_in_step;
  bool finished = false;

  template <class Body>
  decltype(auto) act(const Body& body) {
    if (finished) throw Error("the run has finished");
    return with_public_errors(body);
  }

  engine::Origin origin(std::string_view op, Place place) {
    const auto line = static_cast<std::uint32_t>(place.line);
    const trace::Digest where = trace::combine(trace::digest_text(place.file), line);
    const trace::Digest fingerprint = trace::combine(where, trace::digest_text(op));
    const trace::SiteId site = journal.intern(fingerprint, [&] {
      return trace::Site{.op = std::string(op), .frames = {{.file = place.file, .line = line}}};
    });
    return {site, trace::combine(fingerprint, executions_in_step[site]++)};
  }

  void write_op(std::string_view op, Place place, trace::Op event, std::span<const ops::Tensor> operands,
                const ops::Tensor& result) {
    if (!journal.recording()) return;
    const engine::Origin at = origin(op, place);
    event.site = at.site;
    event.identity = at.identity;
    for (const ops::Tensor& operand : operands) event.inputs.push_back(engine::digest_of(operand));
    event.output = engine::describe(result);
    journal.write(event);
  }

  void write_draw(const rng::Draw& request, const ops::Tensor& result, Place place) {
    if (!journal.recording()) return;
    const engine::Origin at = origin(rng::name(request.distribution), place);
    // A stream holds no state, so the place that reads it stands for the generator.
    const std::uint64_t generator = journal.fingerprint(at.site);
    if (journal.first_time(generator)) {
      journal.write(trace::Seed{.site = at.site,
                                .generator = generator,
                                .family = "philox",
                                .source = trace::SeedSource::derived,
                                .owner = "key",
                                .kind = trace::GeneratorKind::key});
    }
    const std::uint64_t blocks = request.count == 0 ? 0 : rng::blocks_read(request);
    journal.write(trace::Draw{.site = at.site,
                              .identity = at.identity,
                              .generator = generator,
                              .address = {request.stream.key, request.stream.high, 0, blocks},
                              .value = engine::describe(result),
                              .collision_bits = rng::collision_bits(request),
                              .preview = engine::leading_values(result, kPreviewLength),
                              .handle = trace::combine(at.identity, journal.step())});
  }

  Tensor draw(rng::Draw request, Stream stream, const Shape& shape, DType dtype, Place place) {
    return act([&] {
      require_standard_arithmetic();
      request.wide = is_wide(request.distribution, dtype);
      request.count = ops::element_count(shape);
      request.stream = {stream.key, stream.high};
      ops::Tensor result = device->draw(request, shape);
      write_draw(request, result, place);
      return TensorAccess::wrap(std::move(result));
    });
  }
};

Run::Run(const Options& options) : state_(std::make_unique<State>()) {
  state_->act([&] {
    state_->seed = options.seed;
    state_->device = ops::open_device(options.device, ops::Numerics::reproducible, options.threads);
    if (options.trace.empty()) return;
    std::filesystem::create_directories(options.trace);
    state_->journal.open(std::filesystem::path(options.trace) / fmt::format("main{}", trace::kExtension),
                         {.producer = "library",
                          .version = SAMEBITS_VERSION,
                          .target = options.name.empty() ? program_invocation_short_name : options.name,
                          .settings = {{"device", state_->device->info().id},
                                       {"mode", "eager"},
                                       {"numerics", "reproducible"},
                                       {"seed", std::to_string(options.seed)},
                                       {"threads", std::to_string(options.threads)}}});
  });
}

Run::~Run() = default;

void Run::step() {
  state_->act([&] {
    state_->streams_in_step.clear();
    state_->executions_in_step.clear();
    state_->journal.begin_step(state_->journal.step() + 1);
  });
}

Stream Run::stream(const std::string& name) {
  const std::int64_t ordinal = state_->streams_in_step[name]++;
  const rng::Stream stream = rng::stateless_stream(state_->seed, name, state_->journal.step(), ordinal);
  return {stream.key, stream.high};
}

Tensor Run::uniform(Stream stream, const Shape& shape, DType dtype, Place place) {
  return state_->draw({.distribution = rng::Distribution::uniform}, stream, shape, dtype, place);
}

Tensor Run::normal(Stream stream, const Shape& shape, DType dtype, Place place) {
  return state_->draw({.distribution = rng::Distribution::normal}, stream, shape, dtype, place);
}

Tensor Run::truncated_normal(Stream stream, const Shape& shape, DType dtype, Place place) {
  return state_->draw({.distribution = rng::Distribution::truncated_normal}, stream, shape, dtype, place);
}

Tensor Run::integers(Stream stream, std::int64_t low, std::int64_t high, const Shape& shape, DType dtype, Place place) {
  return state_->draw({.distribution = rng::Distribution::integers, .low = low, .high = high}, stream, shape, dtype,
                      place);
}

Tensor Run::permutation(Stream stream, std::int64_t count, DType dtype, Place place) {
  return state_->draw({.distribution = rng::Distribution::permutation}, stream, {count}, dtype, place);
}

Tensor Run::apply(const std::string& op, const std::vector<Tensor>& operands, const Attributes& attributes,
                  Place place) {
  return state_->act([&] {
    require_standard_arithmetic();
    const ops::Call call{ops::find_op(op), internal_attributes(attributes)};
    if (call.op == nullptr) throw Error(fmt::format("there is no op '{}'; `samebits devices` lists them", op));
    const std::vector<ops::Tensor> inputs = internal_tensors(operands);
    ops::Tensor result = ops::evaluate(*state_->device, call, inputs);
    state_->write_op(op, place,
                     {.device = state_->device->info().id,
                      .accumulates = call.op->accumulates,
                      .host_inputs = engine::digest_of(call.attributes)},
                     inputs, result);
    return TensorAccess::wrap(std::move(result));
  });
}

void Run::record(const std::string& op, const std::vector<Tensor>& operands, const Tensor& result, Place place) {
  state_->act([&] {
    state_->write_op(op, place,
                     {.device = "cpu", .kind = operands.empty() ? trace::OpKind::host_data : trace::OpKind::kernel},
                     internal_tensors(operands), TensorAccess::unwrap(result));
  });
}

void Run::metric(const std::string& name, const Tensor& value, Place place) {
  state_->act([&] {
    state_->results.add_metric(name, *engine::make_value(TensorAccess::unwrap(value)), state_->origin("metric", place));
  });
}

std::string Run::finish() {
  return state_->act([&] {
    state_->finished = true;
    std::string digest = state_->results.digest();
    state_->journal.write(trace::End{.digest = digest});
    return digest;
  });
}

}  // namespace samebits
