// The tools that bindings are written with. The bindings fill `core`; the Lua library builds `sb` from it.
//
// Lua is compiled as C++, so its errors unwind like exceptions. Ours must not reach Lua, which would swallow their
// message: every binding is wrapped in `guarded`.
#pragma once

#include <span>

#include "src/script/host.h"

namespace samebits::script {

// Inside a catch block: pushes the error's message, placed at the user's line.
void push_current_exception(lua_State* lua, Host& host);

template <int (*Function)(lua_State*, Host&)>
int guarded(lua_State* lua) {
  Host& host = Host::of(lua);
  if (host.halt) return luaL_error(lua, "the run has ended");
  try {
    return Function(lua, host);
  } catch (const std::exception&) {
    push_current_exception(lua, host);
  }
  return lua_error(lua);
}

// Each adds its functions to the table on top of the stack.
void bind_control(lua_State* lua);
void bind_data(lua_State* lua);
void bind_ops(lua_State* lua);
void bind_random(lua_State* lua);
void bind_run(lua_State* lua);
void bind_sandbox(lua_State* lua);
void bind_tensors(lua_State* lua);
void bind_variables(lua_State* lua);

// Userdata. The serial comes first in each, so that `pairs` can order any of them.
template <class T>
struct Box {
  std::uint64_t serial;
  T item;
};

template <class T>
void push_box(lua_State* lua, T item, const char* metatable, int user_values = 0) {
  new (lua_newuserdatauv(lua, sizeof(Box<T>), user_values))
      Box<T>{Host::of(lua).allocator.next_serial(), std::move(item)};
  luaL_setmetatable(lua, metatable);
}

template <class T>
T* test_box(lua_State* lua, int index, const char* metatable) {
  auto* box = static_cast<Box<T>*>(luaL_testudata(lua, index, metatable));
  return box != nullptr ? &box->item : nullptr;
}

// Pushes a new metatable for boxes of T, hidden from scripts.
template <class T>
void new_box_metatable(lua_State* lua, const char* name) {
  luaL_newmetatable(lua, name);
  lua_pushcfunction(lua, [](lua_State* state) {
    std::destroy_at(static_cast<Box<T>*>(lua_touserdata(state, 1)));
    return 0;
  });
  lua_setfield(lua, -2, "__gc");
  lua_pushstring(lua, name);
  lua_setfield(lua, -2, "__metatable");
}

constexpr const char* kTensorType = "tensor";
constexpr const char* kVariableType = "variable";

void push_tensor(lua_State* lua, engine::Value value);
void push_tensor_list(lua_State* lua, std::span<const engine::Value> values);
// A tensor, or a variable's present value; null for anything else.
engine::Value test_tensor(lua_State* lua, int index);
engine::Value check_tensor(lua_State* lua, int index, std::string_view what);
engine::Values check_tensor_list(lua_State* lua, int index, std::string_view what);
// Null for anything else. A variable whose first value is a function gets that value now.
engine::Variable* test_variable(lua_State* lua, int index);

// "a string", "nil", "a table"...
std::string describe_argument(lua_State* lua, int index);
std::string to_string(lua_State* lua, int index);
void push_string(lua_State* lua, std::string_view text);
ops::DType check_dtype(lua_State* lua, int index);
std::vector<std::int64_t> check_integers(lua_State* lua, int index, std::string_view what);
ops::Shape check_shape(lua_State* lua, int index, std::string_view what);
void push_integers(lua_State* lua, std::span<const std::int64_t> integers);

// Pushes table[name] for the length of a block.
class Field {
 public:
  Field(lua_State* lua, int table, const char* name)
      : lua_(lua), present_(lua_getfield(lua, table, name) != LUA_TNIL), index_(lua_gettop(lua)) {}
  // While an error unwinds, its message is on top of the stack and must stay there.
  ~Field() {
    if (std::uncaught_exceptions() == 0) lua_remove(lua_, index_);
  }
  Field(const Field&) = delete;
  Field& operator=(const Field&) = delete;

  explicit operator bool() const { return present_; }
  int index() const { return index_; }
  bool boolean() const { return lua_toboolean(lua_, index_) != 0; }
  std::int64_t integer() const { return lua_tointeger(lua_, index_); }
  std::string text() const { return present_ ? to_string(lua_, index_) : ""; }

 private:
  lua_State* lua_;
  bool present_;
  int index_;
};

}  // namespace samebits::script
