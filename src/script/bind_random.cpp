// Draws, keys and the host's own generator. The library has checked the arguments.
#include "src/engine/draws.h"
#include "src/script/binding.h"

namespace samebits::script {
namespace {

rng::Distribution distribution_named(std::string_view name) {
  using rng::Distribution;
  for (const Distribution known :
       {Distribution::normal, Distribution::truncated_normal, Distribution::integers, Distribution::permutation}) {
    if (rng::name(known) == name) return known;
  }
  return Distribution::uniform;  // dropout too
}

// A script can put any tensor into a key's field.
engine::Value check_key(lua_State* lua, int index, const std::string& what) {
  engine::Value key = check_tensor(lua, index, what);
  if (key->type() != ops::Type{ops::DType::int64, {2}}) throw ScriptError(what + ": the key does not come from sb.key");
  return key;
}

// draw(name, shape, dtype, {key, stream, seed, stateless_seed}, low, high)
int draw(lua_State* lua, Host& host) {
  const std::string name = to_string(lua, 1);
  engine::DrawRequest request{.type = {check_dtype(lua, 3), check_shape(lua, 2, name)}};
  request.draw = {
      .distribution = distribution_named(name), .low = lua_tointeger(lua, 5), .high = lua_tointeger(lua, 6)};
  request.stream = Field(lua, 4, "stream").text();
  if (const Field key(lua, 4, "key"); key) request.key = check_key(lua, key.index(), name);
  if (const Field seed(lua, 4, "seed"); seed) request.op_seed = seed.integer();
  if (const Field seeds(lua, 4, "stateless_seed"); seeds) {
    const auto pair = check_integers(lua, seeds.index(), name + ": stateless_seed");
    if (pair.size() != 2) throw ScriptError(name + ": stateless_seed must hold two integers");
    request.stateless_seeds = {pair[0], pair[1]};
  }
  push_tensor(lua, engine::draw(host.session(), request, host.here(lua, name)));
  return 1;
}

int set_seed(lua_State* lua, Host& host) {
  engine::set_seed(host.session(), lua_tointeger(lua, 1), host.here(lua, "set_seed"));
  return 0;
}

int make_key(lua_State* lua, Host& /*host*/) {
  push_tensor(lua, engine::make_value(engine::key_tensor(rng::make_key(lua_tointeger(lua, 1)))));
  return 1;
}

// derive_key(key, data, "fold" or "split")
int derive_key(lua_State* lua, Host& host) {
  const std::string how = to_string(lua, 3);
  const engine::Value key = check_key(lua, 1, how);
  const engine::Value data = check_tensor(lua, 2, how);
  push_tensor(lua, engine::derive_key(host.session(), key, data, how == "split", host.here(lua, how)));
  return 1;
}

// host_draw() or host_draw(low, high)
int host_draw(lua_State* lua, Host& host) {
  const trace::SiteId site = host.here(lua, "math.random");
  if (lua_isnone(lua, 1)) {
    lua_pushnumber(lua, engine::host_uniform(host.session(), site));
  } else {
    lua_pushinteger(lua, engine::host_integer(host.session(), lua_tointeger(lua, 1), lua_tointeger(lua, 2), site));
  }
  return 1;
}

int set_host_seed(lua_State* lua, Host& host) {
  host.session().runtime().randomness().set_host_seed(lua_tointeger(lua, 1), host.here(lua, "math.randomseed"));
  return 0;
}

}  // namespace

void bind_random(lua_State* lua) {
  static constexpr luaL_Reg kFunctions[] = {{"draw", guarded<draw>},
                                            {"set_seed", guarded<set_seed>},
                                            {"make_key", guarded<make_key>},
                                            {"derive_key", guarded<derive_key>},
                                            {"host_draw", guarded<host_draw>},
                                            {"set_host_seed", guarded<set_host_seed>},
                                            {nullptr, nullptr}};
  luaL_setfuncs(lua, kFunctions, 0);
}

}  // namespace samebits::script
