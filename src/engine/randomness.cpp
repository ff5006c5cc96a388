#include "src/engine/randomness.h"

#include <fmt/format.h>

#include <random>

namespace samebits::engine {
namespace {

using Source = action::Sample::Source;

constexpr const char* kFamily = "philox";
constexpr const char* kTensorflowFamily = "tensorflow.philox";
constexpr std::int64_t kAfterLoop = std::int64_t{1} << 40;
// not a real step, so a host stream that the script seeded overlaps no other
constexpr std::int64_t kSeededHostStep = -2;

std::uint64_t generator_id(std::string_view kind, std::initializer_list<std::uint64_t> parts) {
  trace::Digest id = trace::digest_text(kind);
  for (const std::uint64_t part : parts) id = trace::combine(id, part);
  return id;
}

constexpr int kAttempts = 12;  // a perturbed draw with few outcomes may give the same value several times

std::uint64_t bits(std::int64_t number) { return static_cast<std::uint64_t>(number); }

std::string to_string(rng::SeedPair seeds) { return fmt::format("({}, {})", seeds.seed, seeds.seed2); }

}  // namespace

ops::Tensor key_tensor(rng::Stream key) {
  const std::array words{key.key, key.high};
  return ops::Tensor::from_bytes({ops::DType::int64, {2}}, std::as_bytes(std::span(words)));
}

rng::Stream key_stream(const ops::Tensor& key) { return {bits(key.integer_at(0)), bits(key.integer_at(1))}; }

Randomness::Randomness(Journal& journal, rng::Policy policy, std::optional<std::int64_t> seed,
                       Interventions interventions)
    : journal_(journal), policy_(policy), seed_(seed.value_or(0)), interventions_(std::move(interventions)) {
  if (seed) tensorflow_.set_seed(*seed);
}

void Randomness::set_seed(std::int64_t seed, SiteId site) {
  seed_ = seed;
  tensorflow_.set_seed(seed);
  entropy_seeds_.clear();
  kernel_history_ = 0;
  // Stateless streams need no restart. Each writes its Seed event at its next draw.
  if (policy_ != rng::Policy::tensorflow) return;
  journal_.write(
      trace::Seed{.site = site, .family = kTensorflowFamily, .seed = std::to_string(seed), .owner = "global seed"});
}

void Randomness::begin_step() {
  first_ordinal_ = 0;
  draws_in_step_.clear();
  if (!host_seed_) host_position_ = 0;
}

void Randomness::end_loop() {
  first_ordinal_ += kAfterLoop;
  draws_in_step_.clear();
  if (!host_seed_) host_position_ = bits(first_ordinal_);
}

rng::SeedPair Randomness::entropy() {
  if (interventions_.pinned) {
    const rng::Block words = rng::block(rng::make_key(seed_), entropy_seeds_.size());
    return {words[0] >> 1U, words[1] >> 1U};
  }
  std::random_device source;
  return {source() >> 1U, source() >> 1U};
}

std::uint64_t Randomness::next_handle(SiteId site, SiteId caller) {
  if (!journal_.recording()) return 0;
  const std::uint64_t place = trace::combine(journal_.fingerprint(site), journal_.fingerprint(caller));
  return trace::combine(place, draws_at_[place]++);
}

std::uint64_t Randomness::address(const Node& node, std::span<const Value> inputs, const Context& context,
                                  rng::Draw& draw) {
  const auto& sample = *node.as<action::Sample>();
  trace::Seed seed{.site = node.origin.site, .family = kFamily};
  if (sample.source == Source::named_stream) {
    const std::int64_t ordinal = first_ordinal_ + draws_in_step_[sample.stream]++;
    draw.stream = rng::stateless_stream(seed_, sample.stream, journal_.step(), ordinal);
    seed.generator = generator_id("stream", {trace::digest_text(sample.stream), bits(seed_)});
    if (!is_new(seed.generator)) return seed.generator;
    seed.seed = std::to_string(seed_);
    seed.owner = fmt::format("stream '{}'", sample.stream);
  } else {
    const bool by_key = sample.source == Source::key;
    draw.stream = by_key ? key_stream(inputs[0]->tensor) : rng::tensorflow_stateless_stream(*sample.seeds);
    // A key holds no state, so the place that reads it is used as the generator's id.
    seed.generator =
        generator_id("key", {journal_.fingerprint(node.origin.site), journal_.fingerprint(context.caller)});
    if (!is_new(seed.generator)) return seed.generator;
    seed.source = trace::SeedSource::derived;
    seed.owner = "key";
    seed.kind = trace::GeneratorKind::key;
  }
  journal_.write(seed);
  return seed.generator;
}

std::uint64_t Randomness::address_kernel(const Node& node, const ops::Device& device, const Context& context,
                                         rng::Draw& draw) {
  const auto& sample = *node.as<action::Sample>();
  const bool eager = sample.source == Source::eager_kernel;
  const rng::SeedPair given = sample.seeds.value_or(rng::SeedPair{});
  // TensorFlow caches an eager kernel by op type, dtype, seeds and device.
  const std::uint64_t kernel =
      eager ? generator_id("eager", {static_cast<std::uint64_t>(draw.distribution), std::uint64_t{draw.wide},
                                     bits(given.seed), bits(given.seed2), trace::digest_text(device.info().id)})
            : generator_id("graph", {sample.kernel, context.kernel_salt});
  if (!sample.seeds && !entropy_seeds_.contains(kernel)) entropy_seeds_[kernel] = entropy();
  const rng::SeedPair seeds = sample.seeds ? given : entropy_seeds_[kernel];
  draw.stream = rng::tensorflow_stream(seeds);
  draw.offset = tensorflow_.reserve(kernel, draw);
  kernel_history_ = trace::combine(kernel_history_, draw.stream.high + draw.offset);
  if (is_new(kernel)) {
    journal_.write(trace::Seed{.site = node.origin.site,
                               .generator = kernel,
                               .family = kTensorflowFamily,
                               .seed = to_string(seeds),
                               .source = sample.seeds ? trace::SeedSource::given : trace::SeedSource::entropy,
                               .variant = eager ? "" : std::string(context.variant),
                               .owner = eager ? "eager kernel" : "graph kernel",
                               .kind = trace::GeneratorKind::kernel});
  }
  return kernel;
}

Value Randomness::draw(const Node& node, std::span<const Value> inputs, ops::Device& device, const Context& context) {
  const auto& sample = *node.as<action::Sample>();
  rng::Draw draw = sample.draw;
  const bool by_kernel = sample.source == Source::eager_kernel || sample.source == Source::graph_kernel;
  const std::uint64_t generator =
      by_kernel ? address_kernel(node, device, context, draw) : address(node, inputs, context, draw);
  const std::uint64_t handle = next_handle(node.origin.site, context.caller);
  Value value = make_value(device.draw(draw, node.types[0].shape));
  if (interventions_.perturbed.contains(handle)) {
    const trace::Digest usual = describe(value->tensor).digest;
    rng::Draw other = draw;
    for (int attempt = 0; attempt < kAttempts && describe(value->tensor).digest == usual; ++attempt) {
      other.stream = rng::fold(other.stream, static_cast<std::int64_t>(handle));
      value = make_value(device.draw(other, node.types[0].shape));
    }
  }
  if (journal_.recording()) {
    const std::uint64_t blocks = draw.count == 0 ? 0 : rng::blocks_read(draw);
    trace::Event event = trace::Draw{.site = node.origin.site,
                                     .identity = context.identify(node.origin.identity),
                                     .generator = generator,
                                     .address = {draw.stream.key, draw.stream.high, draw.offset, draw.offset + blocks},
                                     .collision_bits = rng::collision_bits(draw),
                                     .caller = sample.caller != 0 ? sample.caller : context.caller,
                                     .evaluation = sample.evaluation || context.evaluation,
                                     .handle = handle};
    journal_.write_about(event, value);
  }
  return value;
}

std::pair<rng::Block, trace::Draw> Randomness::host_draw(SiteId site) {
  const rng::Stream stream =
      host_seed_ ? rng::host_stream(*host_seed_, kSeededHostStep) : rng::host_stream(seed_, journal_.step());
  const std::uint64_t position = host_position_++;
  const std::uint64_t generator = generator_id("host", {});
  if (is_new(generator)) {
    journal_.write(trace::Seed{.site = site,
                               .generator = generator,
                               .family = kFamily,
                               .seed = std::to_string(seed_),
                               .owner = "math.random"});
  }
  const std::uint64_t handle = next_handle(site, 0);
  const bool perturbed = interventions_.perturbed.contains(handle);
  return {rng::block(perturbed ? rng::fold(stream, static_cast<std::int64_t>(handle)) : stream, position),
          trace::Draw{.site = site,
                      .generator = generator,
                      .address = {stream.key, stream.high, position, position + 1},
                      .host = true,
                      .handle = handle}};
}

void Randomness::set_host_seed(std::int64_t seed, SiteId site) {
  host_seed_ = seed;
  host_position_ = 0;
  const std::uint64_t generator = generator_id("host", {});
  announced_.insert(generator);
  journal_.write(trace::Seed{
      .site = site, .generator = generator, .family = kFamily, .seed = std::to_string(seed), .owner = "math.random"});
}

RandomSnapshot Randomness::snapshot() const {
  if (!host_seed_) return {seed_, 0, 0, 0};
  return {seed_, 1, *host_seed_, static_cast<std::int64_t>(host_position_)};
}

void Randomness::restore(const RandomSnapshot& snapshot) {
  seed_ = snapshot[0];
  if (snapshot[1] == 0) return;
  host_seed_ = snapshot[2];
  host_position_ = bits(snapshot[3]);
}

}  // namespace samebits::engine
