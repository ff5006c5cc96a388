// What the Lua half of the sandbox needs from outside: output, files, errors and an order for objects.
#include "base/spelling.h"
#include "src/script/binding.h"
#include "src/script/readable_path.h"

namespace samebits::script {
namespace {

int write(lua_State* lua, Host& host) {
  if (host.options.print) host.options.print(to_string(lua, 1));
  return 0;
}

int fail(lua_State* lua, Host& /*host*/) { throw ScriptError(to_string(lua, 1)); }

// Passes its arguments on, unless the run has ended: `guarded` then raises again what a pcall has just caught.
int unless_halted(lua_State* lua, Host& host) {
  host.refuse_if_exhausted(lua);
  return host.halt ? luaL_error(lua, "the run has ended") : lua_gettop(lua);
}

// Chunks that are loaded from now on have this table for their globals.
int replace_globals(lua_State* lua) {
  lua_settop(lua, 1);
  lua_rawseti(lua, LUA_REGISTRYINDEX, LUA_RIDX_GLOBALS);
  return 0;
}

int load_module(lua_State* lua, Host& host) {
  const std::string name = to_string(lua, 1);
  const std::filesystem::path file = readable_path(host.options, name);
  return host.sources.load(lua, read_script(file), file.string(), name, false) ? 1 : lua_error(lua);
}

// A tail call removes the caller's frame, and with it the user's line, unless the callee is a C function.
int export_function(lua_State* lua) {
  lua_settop(lua, 1);
  const lua_CFunction forward = [](lua_State* state) {
    lua_pushvalue(state, lua_upvalueindex(1));
    lua_insert(state, 1);
    lua_call(state, lua_gettop(state) - 1, LUA_MULTRET);
    return lua_gettop(state);
  };
  lua_pushcclosure(lua, forward, 1);
  return 1;
}

// Orders objects by their creation.
int serial(lua_State* lua) {
  lua_Integer rank = 0;
  if (lua_type(lua, 1) == LUA_TUSERDATA) {
    rank = static_cast<lua_Integer>(*static_cast<const std::uint64_t*>(lua_touserdata(lua, 1)));
  } else if (lua_isthread(lua, 1)) {
    rank = static_cast<lua_Integer>(Allocator::serial_of(lua_getextraspace(lua_tothread(lua, 1))));
  } else if (lua_iscfunction(lua, 1) != 0 && lua_getupvalue(lua, 1, 1) == nullptr) {
    // A bare C function is never allocated. Loading moves a library's functions together, so their order holds.
    rank = -static_cast<lua_Integer>(reinterpret_cast<std::uintptr_t>(lua_topointer(lua, 1)));
  } else {
    rank = static_cast<lua_Integer>(Allocator::serial_of(lua_topointer(lua, 1)));
  }
  lua_pushinteger(lua, rank);
  return 1;
}

int edit_distance(lua_State* lua, Host& /*host*/) {
  lua_pushinteger(lua, static_cast<lua_Integer>(base::edit_distance(to_string(lua, 1), to_string(lua, 2))));
  return 1;
}

}  // namespace

void bind_sandbox(lua_State* lua) {
  static constexpr luaL_Reg kFunctions[] = {{"write", guarded<write>},
                                            {"raise", guarded<fail>},
                                            {"unless_halted", guarded<unless_halted>},
                                            {"replace_globals", replace_globals},
                                            {"load_module", guarded<load_module>},
                                            {"export", export_function},
                                            {"serial", serial},
                                            {"edit_distance", guarded<edit_distance>},
                                            {nullptr, nullptr}};
  luaL_setfuncs(lua, kFunctions, 0);
}

}  // namespace samebits::script
