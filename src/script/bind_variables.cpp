// Variables, and the checkpoints that store them.
#include <fmt/format.h>

#include "base/error.h"
#include "src/script/binding.h"

namespace samebits::script {
namespace {

using engine::Variable;

Variable& check_variable(lua_State* lua, int index, std::string_view what) {
  if (Variable* variable = test_variable(lua, index)) return *variable;
  throw ScriptError(fmt::format("{}: expected a variable, got {}", what, describe_argument(lua, index)));
}

void initialise(lua_State* lua, Variable& variable, int initial) {
  Host& host = Host::of(lua);
  const engine::Value value = check_tensor(lua, initial, fmt::format("the first value of '{}'", variable.name));
  host.session().assign(variable, value, true, host.here(lua, "variable"));
}

// variable(name, tensor or function)
int variable(lua_State* lua, Host& host) {
  engine::Session& session = host.session();
  Variable& created =
      session.runtime().state().create_variable(to_string(lua, 1), session.device_scope(), host.here(lua, "variable"));
  push_box(lua, &created, kVariableType, 1);
  if (lua_isfunction(lua, 2)) {
    lua_pushvalue(lua, 2);
    lua_setiuservalue(lua, -2, 1);
  } else {
    initialise(lua, created, 2);
  }
  return 1;
}

int assign(lua_State* lua, Host& host) {
  Variable& target = check_variable(lua, 1, "assign");
  const engine::Value value = check_tensor(lua, 2, "assign");
  host.session().assign(target, value, false, host.here(lua, "assign"));
  return 0;
}

int value(lua_State* lua, Host& /*host*/) {
  push_tensor(lua, check_tensor(lua, 1, "value"));
  return 1;
}

// Unlike any other use, asking for the name leaves a lazy variable uncreated.
int name(lua_State* lua, Host& /*host*/) {
  auto* const* known = test_box<Variable*>(lua, 1, kVariableType);
  push_string(lua, (known != nullptr ? **known : check_variable(lua, 1, "name")).name);
  return 1;
}

// save_checkpoint(name, variables)
int save_checkpoint(lua_State* lua, Host& host) {
  std::vector<const Variable*> variables;
  for (lua_Integer i = 1; lua_rawgeti(lua, 2, i) != LUA_TNIL; ++i, lua_pop(lua, 1)) {
    variables.push_back(*test_box<Variable*>(lua, -1, kVariableType));
  }
  try {
    host.loop().save(to_string(lua, 1), variables, host.here(lua, "save"));
  } catch (const base::Error& error) {
    throw trace::Error(error.what());  // a full disk is no fault of the script
  }
  return 0;
}

int restore_checkpoint(lua_State* lua, Host& host) {
  const auto step = host.loop().restore(to_string(lua, 1), host.here(lua, "restore"));
  if (step) lua_pushinteger(lua, *step);
  return step ? 1 : 0;
}

}  // namespace

Variable* test_variable(lua_State* lua, int index) {
  auto* const* boxed = test_box<Variable*>(lua, index, kVariableType);
  if (boxed == nullptr) return nullptr;
  Variable& found = **boxed;
  if (found.declared) return &found;
  index = lua_absindex(lua, index);
  if (lua_getiuservalue(lua, index, 1) != LUA_TFUNCTION) {
    throw ScriptError(fmt::format("variable '{}' is used by the function that gives its first value", found.name));
  }
  lua_pushnil(lua);
  lua_setiuservalue(lua, index, 1);
  lua_call(lua, 0, 1);
  initialise(lua, found, lua_gettop(lua));
  lua_pop(lua, 1);
  return &found;
}

void bind_variables(lua_State* lua) {
  static constexpr luaL_Reg kFunctions[] = {{"variable", guarded<variable>},
                                            {"assign", guarded<assign>},
                                            {"value", guarded<value>},
                                            {"name", guarded<name>},
                                            {"save_checkpoint", guarded<save_checkpoint>},
                                            {"restore_checkpoint", guarded<restore_checkpoint>},
                                            {nullptr, nullptr}};
  luaL_setfuncs(lua, kFunctions, 0);
  new_box_metatable<Variable*>(lua, kVariableType);
  lua_setfield(lua, -2, "variable_metatable");
}

}  // namespace samebits::script
