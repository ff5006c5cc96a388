#include "src/script/scenario.h"

#include "base/text.h"
#include "src/script/binding.h"
#include "src/script/library.h"
#include "src/script/watchdog.h"

namespace samebits::script {
namespace {

constexpr std::size_t kLongestMessage = 16384;  // a compiler's log fits

constexpr const char* kExplainer = "explain_error";

// Nothing that reaches the system: no io, os, package or debug. The library's sandbox.lua trims these further.
void open_standard_libraries(lua_State* lua) {
  static constexpr luaL_Reg kLibraries[] = {{LUA_GNAME, luaopen_base},       {LUA_COLIBNAME, luaopen_coroutine},
                                            {LUA_MATHLIBNAME, luaopen_math}, {LUA_STRLIBNAME, luaopen_string},
                                            {LUA_TABLIBNAME, luaopen_table}, {LUA_UTF8LIBNAME, luaopen_utf8}};
  for (const luaL_Reg& library : kLibraries) {
    luaL_requiref(lua, library.name, library.func, 1);
    lua_pop(lua, 1);
  }
}

void open_sb(lua_State* lua, Host& host) {
  lua_newtable(lua);
  const int sb = lua_gettop(lua);
  lua_newtable(lua);
  for (const auto bind :
       {bind_control, bind_data, bind_ops, bind_random, bind_run, bind_sandbox, bind_tensors, bind_variables}) {
    bind(lua);
  }
  for (const LibraryFile& file : library_files()) {
    const std::string name = "sb/" + std::string(file.name);
    if (!host.sources.load(lua, file.source, name, name, true)) lua_error(lua);
    lua_pushvalue(lua, sb);
    lua_pushvalue(lua, sb + 1);
    lua_call(lua, 2, 0);
  }
  lua_getfield(lua, -1, kExplainer);
  lua_setfield(lua, LUA_REGISTRYINDEX, kExplainer);
  lua_pop(lua, 1);
  lua_setglobal(lua, "sb");
}

void load_and_run(lua_State* lua, Host& host) {
  open_standard_libraries(lua);
  open_sb(lua, host);
  const std::string script = read_script(host.options.file);
  if (base::trimmed(script).empty()) throw ScriptError("the file is empty");
  if (!host.sources.load(lua, script, host.options.file, "", false)) lua_error(lua);
  lua_call(lua, 0, 0);
  host.loop().end_step();
}

int run_script(lua_State* lua, Host& host) {
  try {
    load_and_run(lua, host);
  } catch (...) {
    host.refuse_if_exhausted(lua);  // Lua's stack still shows the line
    throw;
  }
  host.refuse_if_exhausted(lua);
  return 0;
}

// Runs where the error was raised, while the user's line is still on the stack.
int place_error(lua_State* lua) {
  const bool has_text = lua_isstring(lua, 1) != 0 || luaL_getmetafield(lua, 1, "__tostring") != LUA_TNIL;
  std::string message = has_text ? luaL_tolstring(lua, 1, nullptr) : "error with " + describe_argument(lua, 1);
  if (message.size() > kLongestMessage) message.replace(kLongestMessage, std::string::npos, "...");
  lua_getfield(lua, LUA_REGISTRYINDEX, kExplainer);
  if (lua_isfunction(lua, -1)) {
    push_string(lua, message);
    // With its stack overflown, Lua may have no room even for this.
    if (lua_pcall(lua, 1, 1, 0) == LUA_OK) message = to_string(lua, -1);
  }
  push_string(lua, Host::of(lua).sources.locate(lua, message).text());
  return 1;
}

trace::End execute(Host& host) {
  const std::unique_ptr<lua_State, decltype(&lua_close)> state(lua_newstate(&Allocator::reallocate, &host.allocator),
                                                               &lua_close);
  lua_State* lua = state.get();
  if (lua == nullptr) throw std::bad_alloc();
  *static_cast<Host**>(lua_getextraspace(lua)) = &host;
  const Watchdog watchdog(lua, host);
  lua_pushcfunction(lua, place_error);
  lua_pushcfunction(lua, guarded<run_script>);
  const int status = lua_pcall(lua, 0, 0, 1);
  if (host.halt) return *host.halt;
  if (status == LUA_OK) return {};
  Failure failure = host.sources.locate(lua, to_string(lua, -1));
  return {trace::Outcome::script_error, "", std::move(failure.cause), std::move(failure.file), failure.line};
}

MetricRecord record_of(const engine::MetricValue& metric) {
  const ops::Tensor& tensor = metric.tensor;
  return {metric.step,
          metric.name,
          std::string(ops::name(tensor.dtype())),
          tensor.shape(),
          engine::leading_values(tensor, tensor.size()),
          engine::leading_integers(tensor, tensor.size())};
}

}  // namespace

RunResult run_scenario(const RunOptions& options) {
  Host host(options);
  RunResult result{execute(host)};
  if (host.write_failure) throw trace::Error(*host.write_failure);
  trace::End& end = result.end;
  if (host.started()) {
    const engine::State& state = host.session().runtime().state();
    for (const engine::MetricValue& metric : state.metrics()) result.metrics.push_back(record_of(metric));
    if (end.outcome == trace::Outcome::completed && state.metrics().empty() && state.variables().empty()) {
      host.journal.write(
          trace::Gap{"results", "the script has no metric and no variable, so there are none to compare"});
    }
    if (end.outcome == trace::Outcome::completed) host.predicates.write_unread(host.journal);
    try {
      host.journal.flush();
      if (end.outcome == trace::Outcome::completed || end.outcome == trace::Outcome::stopped)
        end.digest = state.digest();
    } catch (const ops::DeviceError& error) {
      end = {trace::Outcome::device_error, "", error.what()};
    }
  }
  host.open_trace();
  host.journal.write(end);
  return result;
}

}  // namespace samebits::script
