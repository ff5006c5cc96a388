// The run as a whole: its header, steps, metrics and batches. The library has checked the arguments.
#include "src/script/binding.h"

namespace samebits::script {
namespace {

std::vector<engine::Withheld> read_withheld(lua_State* lua, int list) {
  std::vector<engine::Withheld> withheld;
  for (lua_Integer i = 1; i <= static_cast<lua_Integer>(lua_rawlen(lua, list)); ++i, lua_pop(lua, 1)) {
    lua_rawgeti(lua, list, i);
    engine::Withheld& kernels = withheld.emplace_back();
    kernels.op = ops::find_op(Field(lua, -1, "op").text());
    if (const Field dtype(lua, -1, "dtype"); dtype) kernels.dtype = check_dtype(lua, dtype.index());
  }
  return withheld;
}

// start{seed, seeding, numerics, placement, withheld}
int start(lua_State* lua, Host& host) {
  if (host.started()) throw ScriptError("sb.scenario must come once, before any other use of sb or math.random");
  Header header{.seed = std::nullopt,
                .seeding = Field(lua, 1, "seeding").text(),
                .numerics = Field(lua, 1, "numerics").text(),
                .strict_placement = Field(lua, 1, "placement").text() == "strict",
                .withheld = read_withheld(lua, Field(lua, 1, "withheld").index())};
  if (const Field seed(lua, 1, "seed"); seed.boolean()) header.seed = seed.integer();
  host.start(std::move(header));
  return 0;
}

// advance(remaining) gives the next step and how many remain after it, or nothing.
int advance(lua_State* lua, Host& host) {
  engine::Session& session = host.session();
  if (!session.context().scopes.empty()) {
    throw ScriptError("steps: the training loop cannot be inside a graph, a gradient or a branch; use sb.loop there");
  }
  std::int64_t remaining = lua_tointeger(lua, 1);
  const auto next = host.loop().advance(remaining);
  if (!next) return 0;
  lua_pushinteger(lua, *next);
  lua_pushinteger(lua, remaining);
  return 2;
}

int step(lua_State* lua, Host& host) {
  lua_pushinteger(lua, host.journal.step());
  return 1;
}

int metric(lua_State* lua, Host& host) {
  const engine::Value value = check_tensor(lua, 2, "metric");
  host.session().metric(to_string(lua, 1), value, host.here(lua, "metric"));
  return 0;
}

// One digest for each row, across the tensors; none when they have no first axis in common.
std::vector<trace::Digest> row_digests(const engine::Values& tensors) {
  const auto rows_of = [](const engine::Value& value) {
    return value->type().shape.empty() ? 0 : value->type().shape[0];
  };
  std::vector<trace::Digest> rows(tensors.empty() ? 0 : rows_of(tensors[0]));
  for (const engine::Value& value : tensors) {
    if (rows.empty() || rows_of(value) != static_cast<std::int64_t>(rows.size())) return {};
    const ops::Tensor canonical = ops::with_canonical_nans(value->tensor);
    const std::size_t stride = canonical.bytes().size() / rows.size();
    for (std::size_t row = 0; row < rows.size(); ++row) {
      rows[row] = trace::combine(rows[row], trace::digest_bytes(canonical.bytes().subspan(row * stride, stride)));
    }
  }
  return rows;
}

// record_batch{loader, source, epoch, index, worker, shuffled, single, tensors}; a single example has no rows
int record_batch(lua_State* lua, Host& host) {
  if (!host.journal.recording()) return 0;
  const engine::Values tensors = check_tensor_list(lua, Field(lua, 1, "tensors").index(), "batch");
  trace::Batch batch{.site = host.here(lua, "batch"),
                     .source = static_cast<trace::SiteId>(Field(lua, 1, "source").integer()),
                     .loader = static_cast<std::uint64_t>(Field(lua, 1, "loader").integer()),
                     .epoch = Field(lua, 1, "epoch").integer(),
                     .index = Field(lua, 1, "index").integer(),
                     .worker = Field(lua, 1, "worker").integer(),
                     .shuffled = Field(lua, 1, "shuffled").boolean(),
                     .evaluation = host.session().context().evaluation};
  for (const engine::Value& value : tensors) {
    if (value->symbolic()) engine::reject_leaked_value(batch.site);
    batch.digest = trace::combine(batch.digest, engine::digest_of(*value));
    value->provenance.per_step = true;
  }
  if (!Field(lua, 1, "single").boolean()) batch.rows = row_digests(tensors);
  host.journal.write(std::move(batch));
  return 0;
}

void push_given_params(lua_State* lua) {
  lua_newtable(lua);
  for (const auto& [name, value] : Host::of(lua).options.params) {
    push_string(lua, name);
    push_string(lua, value);
    lua_rawset(lua, -3);
  }
}

}  // namespace

void bind_run(lua_State* lua) {
  static constexpr luaL_Reg kFunctions[] = {
      {"start", guarded<start>},   {"advance", guarded<advance>},           {"step", guarded<step>},
      {"metric", guarded<metric>}, {"record_batch", guarded<record_batch>}, {nullptr, nullptr}};
  luaL_setfuncs(lua, kFunctions, 0);
  push_given_params(lua);
  lua_setfield(lua, -2, "given_params");
}

}  // namespace samebits::script
