#include "src/script/binding.h"

#include <fmt/format.h>

#include "ops/memory_limits.h"
#include "src/engine/error.h"

namespace samebits::script {

void push_current_exception(lua_State* lua, Host& host) {
  Failure failure;
  try {
    throw;
  } catch (const engine::Stop&) {
    host.halt = trace::End{trace::Outcome::stopped};
  } catch (const ops::DeviceError& error) {
    failure = host.sources.locate(lua, error.what());
    host.halt = trace::End{trace::Outcome::device_error, "", failure.cause, failure.file, failure.line};
  } catch (const trace::Error& error) {
    host.halt = trace::End{};
    host.write_failure = error.what();
  } catch (const Refusal& error) {
    host.refuse(host.sources.locate(lua, error.what()));
  } catch (const engine::GraphTooLarge& error) {
    host.refuse(host.sources.locate(lua, host.journal.site(error.site),
                                    fmt::format("{}; --max-graph-size N sets the limit", error.what())));
  } catch (const engine::Error& error) {
    failure = host.sources.locate(lua, host.journal.site(error.site), error.what());
  } catch (const std::bad_alloc&) {
    host.refuse(host.sources.locate(lua, "out of memory: the system gives no more, although --max-memory would"));
  } catch (const std::exception& error) {
    failure = host.sources.locate(lua, error.what());
  }
  if (const ops::Shortage shortage = ops::last_shortage(); shortage != ops::Shortage::none) {
    failure.cause += fmt::format("; {} SIZE sets the limit",
                                 shortage == ops::Shortage::one_tensor ? "--max-tensor-size" : "--max-memory");
    host.refuse(failure);
  }
  push_string(lua, failure.text());
}

void push_tensor(lua_State* lua, engine::Value value) {
  const std::size_t bytes = value->symbolic() ? 0 : value->tensor.size() * ops::size_of(value->tensor.dtype());
  push_box(lua, std::move(value), kTensorType);
  Host::of(lua).account_for(lua, bytes);
}

void push_tensor_list(lua_State* lua, std::span<const engine::Value> values) {
  lua_createtable(lua, static_cast<int>(values.size()), 0);
  lua_Integer position = 0;
  for (const engine::Value& value : values) {
    push_tensor(lua, value);
    lua_rawseti(lua, -2, ++position);
  }
}

engine::Value test_tensor(lua_State* lua, int index) {
  if (const auto* value = test_box<engine::Value>(lua, index, kTensorType)) {
    Host::of(lua).predicates.note_read(**value);
    return *value;
  }
  engine::Variable* variable = test_variable(lua, index);
  if (variable == nullptr) return nullptr;
  Host& host = Host::of(lua);
  return host.session().read(*variable, host.here(lua, "read"));
}

engine::Value check_tensor(lua_State* lua, int index, std::string_view what) {
  if (engine::Value value = test_tensor(lua, index)) return value;
  throw ScriptError(fmt::format("{}: expected a tensor, got {}", what, describe_argument(lua, index)));
}

engine::Values check_tensor_list(lua_State* lua, int index, std::string_view what) {
  if (!lua_istable(lua, index)) {
    throw ScriptError(fmt::format("{}: expected a list of tensors, got {}", what, describe_argument(lua, index)));
  }
  engine::Values values(lua_rawlen(lua, index));
  for (std::size_t i = 0; i < values.size(); ++i) {
    lua_rawgeti(lua, index, static_cast<lua_Integer>(i) + 1);
    values[i] = check_tensor(lua, lua_gettop(lua), what);
    lua_pop(lua, 1);
  }
  return values;
}

std::string describe_argument(lua_State* lua, int index) {
  if (lua_isnoneornil(lua, index)) return "nil";
  if (lua_type(lua, index) == LUA_TNUMBER) return fmt::format("the number {}", lua_tonumber(lua, index));
  if (luaL_getmetafield(lua, index, "__name") == LUA_TNIL) return fmt::format("a {}", luaL_typename(lua, index));
  const std::string name = to_string(lua, -1);
  lua_pop(lua, 1);
  return "a " + name;
}

std::string to_string(lua_State* lua, int index) {
  std::size_t length = 0;
  const char* text = lua_tolstring(lua, index, &length);
  if (text == nullptr) throw ScriptError(fmt::format("expected a string, got {}", describe_argument(lua, index)));
  return {text, length};
}

void push_string(lua_State* lua, std::string_view text) { lua_pushlstring(lua, text.data(), text.size()); }

ops::DType check_dtype(lua_State* lua, int index) {
  const std::string name = to_string(lua, index);
  if (const auto dtype = ops::parse_dtype(name)) return *dtype;
  throw ScriptError(fmt::format(
      "unknown dtype '{}'; the dtypes are bool, int32, int64, float16, bfloat16, float32 and float64", name));
}

std::vector<std::int64_t> check_integers(lua_State* lua, int index, std::string_view what) {
  const auto refuse = [&](int at) {
    return ScriptError(
        fmt::format("{} must be a list of integers, such as {{2, 3}}; found {}", what, describe_argument(lua, at)));
  };
  if (!lua_istable(lua, index)) throw refuse(index);
  std::vector<std::int64_t> integers(lua_rawlen(lua, index));
  for (std::size_t i = 0; i < integers.size(); ++i) {
    int is_integer = 0;
    const int type = lua_rawgeti(lua, index, static_cast<lua_Integer>(i) + 1);
    integers[i] = lua_tointegerx(lua, -1, &is_integer);
    if (type != LUA_TNUMBER || is_integer == 0) throw refuse(lua_gettop(lua));
    lua_pop(lua, 1);
  }
  // A misspelt parameter leaves a hole, which would silently shorten the list.
  std::size_t entries = 0;
  for (lua_pushnil(lua); lua_next(lua, index) != 0; lua_pop(lua, 1)) ++entries;
  if (entries != integers.size()) {
    throw ScriptError(fmt::format("{} must be a list of integers; found a nil or a named entry in it", what));
  }
  return integers;
}

ops::Shape check_shape(lua_State* lua, int index, std::string_view what) {
  ops::Shape shape = check_integers(lua, index, fmt::format("{}: the shape", what));
  for (const std::int64_t length : shape) {
    if (length < 0) throw ScriptError(fmt::format("{}: the shape {} has a negative size", what, ops::to_string(shape)));
  }
  return shape;
}

void push_integers(lua_State* lua, std::span<const std::int64_t> integers) {
  lua_createtable(lua, static_cast<int>(integers.size()), 0);
  lua_Integer position = 0;
  for (const std::int64_t integer : integers) {
    lua_pushinteger(lua, integer);
    lua_rawseti(lua, -2, ++position);
  }
}

}  // namespace samebits::script
