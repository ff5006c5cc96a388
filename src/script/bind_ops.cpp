// Every op of the table, with operands promoted to one dtype.
#include <fmt/format.h>

#include <algorithm>

#include "src/script/binding.h"
#include "src/script/kernel_source.h"

namespace samebits::script {
namespace {

using ops::DType;

DType promote(DType left, DType right) {
  const bool both_narrow = std::min(left, right) == DType::float16 && std::max(left, right) == DType::bfloat16;
  return both_narrow ? DType::float32 : std::max(left, right);
}

// Masks and indices keep their own dtype.
bool is_data(const ops::Op& op, std::size_t operand) {
  if (op.kind == ops::Kind::indexing) return operand != 1;
  return op.name != "where" || operand != 0;
}

class Operands {
 public:
  // They stand on the stack from `first` to the top.
  Operands(lua_State* lua, Host& host, const ops::Op& op, int first)
      : lua_(lua), host_(host), op_(op), first_(first), values_(lua_gettop(lua) - first + 1) {
    if (op.arity >= 0 && values_.size() != static_cast<std::size_t>(op.arity)) {
      throw ScriptError(
          fmt::format("{}: takes {} operand{}, got {}", op.name, op.arity, op.arity == 1 ? "" : "s", values_.size()));
    }
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const int type = lua_type(lua, index(i));
      if (type != LUA_TNUMBER && type != LUA_TBOOLEAN) values_[i] = check_tensor(lua, index(i), op.name);
    }
  }

  engine::Values promoted() && {
    const DType dtype = common_dtype();
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (!values_[i]) {
        values_[i] = scalar(index(i), is_data(op_, i) ? dtype : own_dtype(index(i)));
      } else if (is_data(op_, i) && values_[i]->type().dtype != dtype) {
        static const ops::Op& cast = ops::op("cast");
        values_[i] = host_.session().apply({&cast, {.dtype = dtype}}, {&values_[i], 1}, host_.here(lua_, "cast"));
      }
    }
    return std::move(values_);
  }

 private:
  int index(std::size_t operand) const { return first_ + static_cast<int>(operand); }

  DType own_dtype(int at) const {
    if (lua_isboolean(lua_, at)) return DType::boolean;
    return lua_isinteger(lua_, at) != 0 ? DType::int32 : DType::float32;
  }

  // A Lua number adopts the tensors' dtype, unless it is of a higher kind: a float among integers, say.
  DType common_dtype() const {
    std::optional<DType> of_tensors;
    DType of_numbers = DType::boolean;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (!is_data(op_, i)) continue;
      if (values_[i]) {
        of_tensors = promote(of_tensors.value_or(DType::boolean), values_[i]->type().dtype);
      } else {
        of_numbers = std::max(of_numbers, own_dtype(index(i)));
      }
    }
    if (!of_tensors && of_numbers != DType::boolean) return DType::float32;
    if (of_tensors && ops::is_float(*of_tensors)) return *of_tensors;
    return op_.floats_only ? DType::float32 : std::max(of_tensors.value_or(DType::boolean), of_numbers);
  }

  engine::Value scalar(int at, DType dtype) const {
    if (lua_isboolean(lua_, at)) return host_.session().scalar(lua_toboolean(lua_, at), dtype);
    if (dtype != DType::int64) return host_.session().scalar(lua_tonumber(lua_, at), dtype);
    const std::int64_t integer = lua_tointeger(lua_, at);
    return engine::make_value(ops::Tensor::from_integers({dtype, {}}, {&integer, 1}));
  }

  lua_State* lua_;
  Host& host_;
  const ops::Op& op_;
  int first_;
  engine::Values values_;
};

int apply_call(lua_State* lua, Host& host, const ops::Call& call, int first_operand) {
  const engine::Values operands = Operands(lua, host, *call.op, first_operand).promoted();
  const trace::SiteId site = host.here(lua, call.op->name);
  engine::Value result = host.session().apply(call, operands, site);
  host.predicates.note_result(*result, site, host.journal.step());
  push_tensor(lua, std::move(result));
  return 1;
}

// An op without attributes; the upvalue is its row in the table.
int plain_op(lua_State* lua, Host& host) {
  return apply_call(lua, host, {ops::all_ops()[lua_tointeger(lua, lua_upvalueindex(1))]}, 1);
}

// apply(name, attributes, operands...)
int apply(lua_State* lua, Host& host) {
  ops::Call call{&ops::op(to_string(lua, 1))};
  ops::Attributes& attributes = call.attributes;
  const auto read_list = [&](const char* name, std::vector<std::int64_t>& list) {
    if (const Field field(lua, 2, name); field) {
      list = check_integers(lua, field.index(), fmt::format("{}: the {}", call.op->name, name));
    }
  };
  read_list("axes", attributes.axes);
  read_list("shape", attributes.shape);
  read_list("begin", attributes.begin);
  read_list("step", attributes.step);
  attributes.keepdims = Field(lua, 2, "keepdims").boolean();
  attributes.transpose_a = Field(lua, 2, "transpose_a").boolean();
  attributes.transpose_b = Field(lua, 2, "transpose_b").boolean();
  if (const Field dtype(lua, 2, "dtype"); dtype) attributes.dtype = check_dtype(lua, dtype.index());
  return apply_call(lua, host, call, 3);
}

int stop_gradient(lua_State* lua, Host& host) {
  const engine::Value value = check_tensor(lua, 1, "stop_gradient");
  push_tensor(lua, host.session().alias(value, false, host.here(lua, "stop_gradient")));
  return 1;
}

// install_kernel{op, dtype, source or file, entry, local_size}
int install_kernel(lua_State* lua, Host& host) {
  if (host.options.limits.untrusted) {
    throw Refusal(
        "kernel: --untrusted refuses custom OpenCL source, which is native code on a CPU device; read it, and if you "
        "trust it, leave the option out");
  }
  const std::string source = Field(lua, 1, "source").text();
  const std::string file = Field(lua, 1, "file").text();
  ops::CustomKernel kernel{.op = &ops::op(Field(lua, 1, "op").text()),
                           .dtype = check_dtype(lua, Field(lua, 1, "dtype").index()),
                           .source = kernel_source(host.options, source, file),
                           .entry = Field(lua, 1, "entry").text(),
                           .local_size = Field(lua, 1, "local_size").integer()};
  host.session().runtime().placer().install(std::move(kernel), host.here(lua, "kernel"));
  return 0;
}

}  // namespace

void bind_ops(lua_State* lua) {
  static constexpr luaL_Reg kFunctions[] = {{"apply", guarded<apply>},
                                            {"stop_gradient", guarded<stop_gradient>},
                                            {"install_kernel", guarded<install_kernel>},
                                            {nullptr, nullptr}};
  luaL_setfuncs(lua, kFunctions, 0);
  lua_newtable(lua);
  lua_Integer row = 0;
  for (const ops::Op* op : ops::all_ops()) {
    push_string(lua, op->name);
    lua_pushinteger(lua, row++);
    lua_pushcclosure(lua, guarded<plain_op>, 1);
    lua_rawset(lua, -3);
  }
  lua_setfield(lua, -2, "ops");
}

}  // namespace samebits::script
