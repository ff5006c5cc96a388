// Functions that run Lua code on the engine's terms: graphs, tapes, conditionals, loops and scopes.
//
// Bodies take one list of tensors and return one; the library maps the user's own structures onto these.
#include <fmt/format.h>

#include "src/engine/autodiff.h"
#include "src/engine/control_flow.h"
#include "src/engine/graph_function.h"
#include "src/script/binding.h"

namespace samebits::script {
namespace {

using engine::Values;

struct Trace {
  std::unique_ptr<engine::GraphFunction> function;
  std::vector<trace::SiteId> predicate_sites;  // of each result
};

constexpr const char* kTraceType = "trace";

void call_body(lua_State* lua, int index, std::span<const engine::Value> arguments) {
  lua_pushvalue(lua, index);
  push_tensor_list(lua, arguments);
  lua_call(lua, 1, 1);
}

Values pop_results(lua_State* lua, std::string_view what) {
  Values results = check_tensor_list(lua, lua_gettop(lua), what);
  lua_pop(lua, 1);
  return results;
}

engine::Body body_at(lua_State* lua, int index, std::string_view what) {
  return [=](std::span<const engine::Value> arguments) {
    call_body(lua, index, arguments);
    return pop_results(lua, what);
  };
}

trace::SiteId site_at(lua_State* lua, int index) { return static_cast<trace::SiteId>(lua_tointeger(lua, index)); }

// Calls the function at `index` with all that follows it, and returns its results.
int call_rest(lua_State* lua, int index) {
  lua_call(lua, lua_gettop(lua) - index, LUA_MULTRET);
  return lua_gettop(lua) - index + 1;
}

// One more level of the functions that nest.
template <int (*Function)(lua_State*, Host&)>
int nested(lua_State* lua, Host& host) {
  const engine::Override<std::size_t> deeper(host.nesting, host.nesting + 1);
  if (host.nesting <= host.options.limits.nesting) return Function(lua, host);
  throw Refusal(fmt::format(
      "graphs, gradients, branches, loops and scopes are nested more than {} deep; --max-nesting N sets the limit",
      host.options.limits.nesting));
}

// call_eagerly(site, fn, arguments...)
int call_eagerly(lua_State* lua, Host& host) {
  const engine::GraphCall call(host.session(), site_at(lua, 1));
  lua_pushcfunction(lua, &Sources::graph_body);
  lua_insert(lua, 2);
  return call_rest(lua, 2);
}

// call_graph(site, trace or nil, body, arguments) gives the results, and the trace if it can be used again.
int call_graph(lua_State* lua, Host& host) {
  engine::Session& session = host.session();
  const trace::SiteId site = site_at(lua, 1);
  const Values arguments = check_tensor_list(lua, 4, "graph");
  const engine::GraphCall call(session, site);
  if (lua_isnil(lua, 2)) {
    Trace made;
    const auto body = [&](std::span<const engine::Value> symbols) {
      call_body(lua, 3, symbols);
      const engine::Override<bool> returning(host.predicates.returning, true);
      Values results = pop_results(lua, "graph");
      made.predicate_sites.clear();
      for (const engine::Value& result : results) made.predicate_sites.push_back(result->predicate_site);
      return results;
    };
    made.function = std::make_unique<engine::GraphFunction>(session, body, arguments, site);
    push_box(lua, std::move(made), kTraceType);
    lua_replace(lua, 2);
  }
  const Trace& traced = *test_box<Trace>(lua, 2, kTraceType);
  const Values results = traced.function->call(session, arguments, site);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i]) results[i]->predicate_site = traced.predicate_sites.at(i);
  }
  push_tensor_list(lua, results);
  if (!traced.function->reusable()) return 1;
  lua_pushvalue(lua, 2);
  return 2;
}

// grad(targets, body), where the body returns the loss alone.
int grad(lua_State* lua, Host& host) {
  std::vector<engine::Target> targets;
  for (lua_Integer i = 1; lua_rawgeti(lua, 1, i) != LUA_TNIL; ++i, lua_pop(lua, 1)) {
    if (engine::Variable* variable = test_variable(lua, -1)) {
      targets.emplace_back(variable);
    } else {
      targets.emplace_back(check_tensor(lua, -1, "grad"));
    }
  }
  const engine::Body loss = body_at(lua, 2, "grad");
  push_tensor_list(lua, engine::gradients(
                            host.session(), targets, [&] { return loss({})[0]; }, host.here(lua, "grad")));
  return 1;
}

// cond(predicate, then_body, else_body)
int cond(lua_State* lua, Host& host) {
  const engine::Value predicate = check_tensor(lua, 1, "cond");
  push_tensor_list(lua, engine::cond(host.session(), predicate, body_at(lua, 2, "cond"), body_at(lua, 3, "cond"),
                                     host.here(lua, "cond")));
  return 1;
}

// loop(count, body, state)
int loop(lua_State* lua, Host& host) {
  Values state = check_tensor_list(lua, 3, "loop");
  push_tensor_list(lua, engine::counted_loop(host.session(), lua_tointeger(lua, 1), body_at(lua, 2, "loop"),
                                             std::move(state), host.here(lua, "loop")));
  return 1;
}

// while_loop(condition, body, state)
int while_loop(lua_State* lua, Host& host) {
  Values state = check_tensor_list(lua, 3, "while_loop");
  push_tensor_list(lua, engine::while_loop(host.session(), body_at(lua, 1, "while_loop"), body_at(lua, 2, "while_loop"),
                                           std::move(state), host.here(lua, "while_loop")));
  return 1;
}

// on_device(name, fn, arguments...)
int on_device(lua_State* lua, Host& host) {
  engine::Session& session = host.session();
  const engine::Pin* pin = session.make_pin(to_string(lua, 1), host.here(lua, "device"));
  const engine::Override<const engine::Pin*> scope(session.device_scope(), pin);
  return call_rest(lua, 2);
}

int device_scope(lua_State* lua, Host& host) {
  const engine::Pin* pin = host.session().device_scope();
  push_string(lua, pin != nullptr ? pin->device : "");
  return 1;
}

// evaluate(fn, arguments...)
int evaluate(lua_State* lua, Host& host) {
  const engine::Override<bool> evaluation(host.session().context().evaluation, true);
  return call_rest(lua, 1);
}

int tracing(lua_State* lua, Host& host) {
  lua_pushboolean(lua, static_cast<int>(host.session().tracing()));
  return 1;
}

int here(lua_State* lua, Host& host) {
  lua_pushinteger(lua, host.here(lua, to_string(lua, 1)));
  return 1;
}

}  // namespace

void bind_control(lua_State* lua) {
  static constexpr luaL_Reg kFunctions[] = {{"call_eagerly", guarded<nested<call_eagerly>>},
                                            {"call_graph", guarded<nested<call_graph>>},
                                            {"graph_body", &Sources::graph_body},
                                            {"grad", guarded<nested<grad>>},
                                            {"cond", guarded<nested<cond>>},
                                            {"loop", guarded<nested<loop>>},
                                            {"while_loop", guarded<nested<while_loop>>},
                                            {"on_device", guarded<nested<on_device>>},
                                            {"device_scope", guarded<device_scope>},
                                            {"evaluate", guarded<nested<evaluate>>},
                                            {"tracing", guarded<tracing>},
                                            {"here", guarded<here>},
                                            {nullptr, nullptr}};
  luaL_setfuncs(lua, kFunctions, 0);
  push_string(lua, Host::of(lua).options.mode);
  lua_setfield(lua, -2, "mode");
  new_box_metatable<Trace>(lua, kTraceType);
  lua_pop(lua, 1);
}

}  // namespace samebits::script
