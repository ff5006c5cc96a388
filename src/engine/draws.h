// Turns a script's requests for randomness into nodes, under the run's seeding policy.
#pragma once

#include "src/engine/session.h"

namespace samebits::engine {

struct DrawRequest {
  rng::Draw draw;  // the distribution and its bounds
  ops::Type type;
  Value key;
  std::string stream;                            // under stateless seeding
  std::optional<std::int64_t> op_seed;           // under TensorFlow's
  std::optional<rng::SeedPair> stateless_seeds;  // TensorFlow's stateless ops
};

Value draw(Session& session, const DrawRequest& request, SiteId site);
void set_seed(Session& session, std::int64_t seed, SiteId site);
Value derive_key(Session& session, const Value& key, const Value& data, bool split, SiteId site);

// Host draws, as Lua's math.random makes them. Both ends of the range are included.
double host_uniform(Session& session, SiteId site);
std::int64_t host_integer(Session& session, std::int64_t low, std::int64_t high, SiteId site);

}  // namespace samebits::engine
