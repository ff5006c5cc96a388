#include "src/engine/draws.h"

#include <fmt/format.h>

#include <cmath>

#include "src/engine/error.h"

namespace samebits::engine {
namespace {

using Source = action::Sample::Source;
__extension__ using Wide = unsigned __int128;

std::uint64_t join(std::uint32_t low, std::uint32_t high) { return std::uint64_t{high} << 32U | low; }

void record_host_draw(Session& session, trace::Draw event, const ops::Tensor& value, double collision_bits) {
  if (!session.journal().recording()) return;
  event.value = describe(value);
  event.collision_bits = collision_bits;
  event.preview = {value.double_at(0)};
  event.frozen = session.tracing();
  event.evaluation = session.context().evaluation;
  const Origin origin = session.next_origin(event.site);
  session.emit({action::HostDraw{std::move(event)}, origin}, {});
}

}  // namespace

Value draw(Session& session, const DrawRequest& request, SiteId site) {
  Randomness& randomness = session.runtime().randomness();
  action::Sample sample{.draw = request.draw, .evaluation = session.context().evaluation};
  sample.draw.count = ops::element_count(request.type.shape);
  sample.draw.wide = ops::size_of(request.type.dtype) == 8;
  sample.draw.policy = rng::Policy::tensorflow;
  if (request.key) {
    sample.source = Source::key;
    sample.draw.policy = rng::Policy::stateless;
  } else if (request.stateless_seeds) {
    sample.source = Source::stateless_seeds;
    sample.seeds = request.stateless_seeds;
  } else if (randomness.policy() == rng::Policy::stateless) {
    sample.stream = request.stream;
    sample.draw.policy = rng::Policy::stateless;
  } else if (session.tracing()) {
    sample.source = Source::graph_kernel;
    sample.seeds = randomness.tensorflow().traced_seeds(request.op_seed, session.builder()->automatic_seed);
    sample.kernel = session.unique_id();
  } else {
    sample.source = Source::eager_kernel;
    sample.seeds = randomness.tensorflow().eager_seeds(request.op_seed);
  }
  return session.emit({std::move(sample), session.next_origin(site), session.device_scope(), {request.type}},
                      {&request.key, request.key ? 1U : 0U});
}

void set_seed(Session& session, std::int64_t seed, SiteId site) {
  Randomness& randomness = session.runtime().randomness();
  if (randomness.policy() == rng::Policy::tensorflow) {
    randomness.set_seed(seed,
                        // TensorFlow freezes seeds while tracing, so this cannot wait for the graph to run.
                        site);
  } else {
    session.emit({action::Reseed{seed}, session.next_origin(site)}, {});
  }
}

Value derive_key(Session& session, const Value& key, const Value& data, bool split, SiteId site) {
  const ops::Type& type = data->type();
  if (ops::is_float(type.dtype) || ops::element_count(type.shape) != 1) {
    throw Error(site, fmt::format("fold: expected one integer, got {}; make the tensor with dtype = \"int32\"",
                                  ops::to_string(type)));
  }
  return session.emit({action::DeriveKey{split}, session.next_origin(site), nullptr, {key->type()}}, Values{key, data});
}

double host_uniform(Session& session, SiteId site) {
  constexpr int kBits = 53;
  auto [block, event] = session.runtime().randomness().host_draw(site);
  const double value = std::ldexp(static_cast<double>(join(block[0], block[1]) >> (64 - kBits)), -kBits);
  record_host_draw(session, std::move(event), ops::Tensor::full({ops::DType::float64, {}}, value), kBits);
  return value;
}

std::int64_t host_integer(Session& session, std::int64_t low, std::int64_t high, SiteId site) {
  auto [block, event] = session.runtime().randomness().host_draw(site);
  // 128 random bits over a range of at most 2^64 leave a bias below 2^-64.
  const Wide range = Wide{static_cast<std::uint64_t>(high) - static_cast<std::uint64_t>(low)} + 1;
  const Wide word = Wide{join(block[2], block[3])} << 64U | join(block[0], block[1]);
  const auto value =
      static_cast<std::int64_t>(static_cast<std::uint64_t>(word % range) + static_cast<std::uint64_t>(low));
  record_host_draw(session, std::move(event), ops::Tensor::from_integers({ops::DType::int64, {}}, {&value, 1}),
                   std::log2(static_cast<double>(range)));
  return value;
}

}  // namespace samebits::engine
