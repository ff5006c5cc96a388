// Tensors to and from Lua values.
#include <fmt/format.h>

#include <cmath>

#include "src/script/binding.h"

namespace samebits::script {
namespace {

constexpr std::size_t kMostRank = 16;

// A fraction becomes an integer or a bool as it does in a cast.
double converted(double number, ops::DType dtype) {
  if (dtype == ops::DType::boolean) return number != 0 ? 1 : 0;
  return ops::is_float(dtype) ? number : std::trunc(number);
}

ops::Tensor from_numbers(const ops::Type& type, std::vector<double> numbers) {
  for (double& number : numbers) number = converted(number, type.dtype);
  return ops::Tensor::from_doubles(type, numbers);
}

// Flattens nested lists, whose first items give the shape.
class NestedReader {
 public:
  NestedReader(lua_State* lua, int index) : lua_(lua) {
    luaL_checkstack(lua, kMostRank + 4, nullptr);
    const int top = lua_gettop(lua);
    lua_pushvalue(lua, index);
    while (lua_istable(lua, -1)) {
      if (shape_.size() == kMostRank) throw ScriptError(fmt::format("tensor: more than {} levels of lists", kMostRank));
      shape_.push_back(static_cast<std::int64_t>(lua_rawlen(lua, -1)));
      lua_rawgeti(lua, -1, 1);
    }
    only_booleans_ = lua_isboolean(lua, -1);
    lua_settop(lua, top);
    ops::element_count(shape_);  // refuses a few shared lists that stand for an absurd number of values
    read(index, 0);
  }

  ops::DType default_dtype() const { return only_booleans_ ? ops::DType::boolean : ops::DType::float32; }

  ops::Tensor tensor(ops::DType dtype) const {
    const ops::Type type{dtype, shape_};
    if (integers_.size() == numbers_.size()) return ops::Tensor::from_integers(type, integers_);
    return from_numbers(type, numbers_);
  }

 private:
  void read(int index, std::size_t depth) {
    if (depth == shape_.size()) return read_number(index);
    if (!lua_istable(lua_, index) || static_cast<std::int64_t>(lua_rawlen(lua_, index)) != shape_[depth]) {
      const std::string found =
          lua_istable(lua_, index) ? fmt::format("one of {}", lua_rawlen(lua_, index)) : describe_argument(lua_, index);
      throw ScriptError(fmt::format("tensor: the lists are ragged: expected a list of {} at depth {}, found {}",
                                    shape_[depth], depth, found));
    }
    for (lua_Integer i = 1; i <= shape_[depth]; ++i) {
      lua_rawgeti(lua_, index, i);
      read(lua_gettop(lua_), depth + 1);
      lua_pop(lua_, 1);
    }
  }

  void read_number(int index) {
    if (lua_isboolean(lua_, index)) {
      integers_.push_back(lua_toboolean(lua_, index));
      numbers_.push_back(lua_toboolean(lua_, index));
      return;
    }
    if (lua_type(lua_, index) != LUA_TNUMBER) {
      throw ScriptError(fmt::format("tensor: expected a number, found {}", describe_argument(lua_, index)));
    }
    only_booleans_ = false;
    if (lua_isinteger(lua_, index) != 0) integers_.push_back(lua_tointeger(lua_, index));
    numbers_.push_back(lua_tonumber(lua_, index));
  }

  lua_State* lua_;
  ops::Shape shape_;
  std::vector<double> numbers_;
  std::vector<std::int64_t> integers_;  // exact; as many as `numbers_` only when all are integers
  bool only_booleans_ = false;
};

// tensor(nested, dtype or nil)
int tensor(lua_State* lua, Host& host) {
  const NestedReader reader(lua, 1);
  const ops::DType dtype = lua_isnoneornil(lua, 2) ? reader.default_dtype() : check_dtype(lua, 2);
  push_tensor(lua, host.data(lua, reader.tensor(dtype)));
  return 1;
}

// full(what, shape, value, dtype)
int full(lua_State* lua, Host& host) {
  const ops::Type type{check_dtype(lua, 4), check_shape(lua, 2, to_string(lua, 1))};
  push_tensor(lua, host.data(lua, ops::Tensor::full(type, converted(lua_tonumber(lua, 3), type.dtype))));
  return 1;
}

// arange(start, count, step, dtype)
int arange(lua_State* lua, Host& host) {
  const ops::Type type{check_dtype(lua, 4), {lua_tointeger(lua, 2)}};
  std::vector<double> values(ops::Tensor::full(type, 0).size());  // the tensor's own check refuses an absurd size
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = lua_tonumber(lua, 1) + static_cast<double>(i) * lua_tonumber(lua, 3);
  }
  push_tensor(lua, host.data(lua, from_numbers(type, std::move(values))));
  return 1;
}

// Without reading the value: that would be an effect on a variable, and a use of a predicate.
ops::Type type_of(lua_State* lua, std::string_view what) {
  if (const engine::Variable* variable = test_variable(lua, 1)) return variable->type();
  if (const auto* value = test_box<engine::Value>(lua, 1, kTensorType)) return (*value)->type();
  return check_tensor(lua, 1, what)->type();
}

int shape(lua_State* lua, Host& /*host*/) {
  push_integers(lua, type_of(lua, "shape").shape);
  return 1;
}

int dtype(lua_State* lua, Host& /*host*/) {
  push_string(lua, ops::name(type_of(lua, "dtype").dtype));
  return 1;
}

int size(lua_State* lua, Host& /*host*/) {
  lua_pushinteger(lua, ops::element_count(type_of(lua, "size").shape));
  return 1;
}

engine::Value check_concrete(lua_State* lua, Host& host, std::string_view what) {
  engine::Value value = check_tensor(lua, 1, what);
  if (!value->symbolic()) return value;
  if (!host.session().tracing()) engine::reject_leaked_value(host.here(lua, what));
  throw ScriptError(
      fmt::format("{}: a tensor has no value while its graph is traced; return it from the graph, or "
                  "choose with sb.cond or sb.where",
                  what));
}

void push_element(lua_State* lua, const ops::Tensor& tensor, std::int64_t index) {
  if (ops::is_float(tensor.dtype())) {
    lua_pushnumber(lua, tensor.double_at(index));
  } else if (tensor.dtype() == ops::DType::boolean) {
    lua_pushboolean(lua, static_cast<int>(tensor.integer_at(index)));
  } else {
    lua_pushinteger(lua, tensor.integer_at(index));
  }
}

int item(lua_State* lua, Host& host) {
  const engine::Value value = check_concrete(lua, host, "item");
  if (value->tensor.size() != 1) {
    throw ScriptError(fmt::format("item: the tensor is {}, not one value; use tolist", ops::to_string(value->type())));
  }
  if (value->tensor.dtype() == ops::DType::boolean) {
    engine::Session& session = host.session();
    session.runtime().steer(*value, session.next_origin(host.here(lua, "item")), session.context());
  }
  push_element(lua, value->tensor, 0);
  return 1;
}

void push_nested(lua_State* lua, const ops::Tensor& tensor, std::size_t depth, std::int64_t& next) {
  if (depth == tensor.shape().size()) return push_element(lua, tensor, next++);
  luaL_checkstack(lua, 2, nullptr);
  lua_createtable(lua, static_cast<int>(tensor.shape()[depth]), 0);
  for (lua_Integer i = 1; i <= tensor.shape()[depth]; ++i) {
    push_nested(lua, tensor, depth + 1, next);
    lua_rawseti(lua, -2, i);
  }
}

int tolist(lua_State* lua, Host& host) {
  std::int64_t next = 0;
  push_nested(lua, check_concrete(lua, host, "tolist")->tensor, 0, next);
  return 1;
}

int has_value(lua_State* lua, Host& /*host*/) {
  lua_pushboolean(lua, static_cast<int>(!check_tensor(lua, 1, "tostring")->symbolic()));
  return 1;
}

// "tensor", "variable" or Lua's type. The library adds keys.
int native_kind(lua_State* lua) {
  if (lua_type(lua, 1) != LUA_TUSERDATA || luaL_getmetafield(lua, 1, "__name") == LUA_TNIL) {
    lua_pushstring(lua, lua_isnone(lua, 1) ? "nil" : luaL_typename(lua, 1));
  }
  return 1;
}

}  // namespace

void bind_tensors(lua_State* lua) {
  static constexpr luaL_Reg kFunctions[] = {
      {"tensor", guarded<tensor>},  {"full", guarded<full>},     {"arange", guarded<arange>},
      {"shape", guarded<shape>},    {"dtype", guarded<dtype>},   {"size", guarded<size>},
      {"item", guarded<item>},      {"tolist", guarded<tolist>}, {"has_value", guarded<has_value>},
      {"native_kind", native_kind}, {nullptr, nullptr}};
  luaL_setfuncs(lua, kFunctions, 0);
  new_box_metatable<engine::Value>(lua, kTensorType);
  lua_setfield(lua, -2, "tensor_metatable");
}

}  // namespace samebits::script
