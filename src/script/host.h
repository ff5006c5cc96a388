// What the bindings of one run share.
#pragma once

#include <memory>

#include "src/engine/training_loop.h"
#include "src/script/allocator.h"
#include "src/script/predicates.h"
#include "src/script/scenario.h"
#include "src/script/sources.h"

namespace samebits::script {

// A fault of the script, to be placed at its running line.
struct ScriptError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// One that ends the run whatever the script does, since a run that went on would depend on the limits.
struct Refusal : ScriptError {
  using ScriptError::ScriptError;
};

// What `sb.scenario` settles, before the command line overrides it.
struct Header {
  std::optional<std::int64_t> seed = 0;
  std::string seeding = "stateless";
  std::string numerics = "native";
  bool strict_placement = true;
  std::vector<engine::Withheld> withheld;
};

class Host {
 public:
  explicit Host(const RunOptions& run_options);

  static Host& of(lua_State* lua) { return **static_cast<Host**>(lua_getextraspace(lua)); }

  bool started() const { return session_ != nullptr; }
  void start(Header header);
  // Opens the trace, if the script ended before it could start.
  void open_trace(const Header& header = {});

  // A script without a header starts at its first use of these.
  engine::Session& session();
  engine::TrainingLoop& loop();

  // A tensor of the script's own data.
  engine::Value data(lua_State* lua, ops::Tensor tensor) {
    engine::Value value = engine::make_value(std::move(tensor));
    if (!options.flow_steps.empty()) value->flow.made_at = sources.here(lua, "data", journal);
    return value;
  }
  trace::SiteId here(lua_State* lua, std::string_view op) { return sources.here(lua, op, session().journal()); }

  std::size_t most_memory() const;
  void refuse(Failure failure);
  // Call it where an error of Lua's may be passing: Lua tells no message handler that its memory has run out.
  void refuse_if_exhausted(lua_State* lua);

  // Lua cannot see the size of a tensor, so it is told when to collect.
  void account_for(lua_State* lua, std::size_t tensor_bytes);

  const RunOptions& options;
  Allocator allocator;
  Sources sources;
  engine::Journal journal;
  Predicates predicates;
  // Set by what ends the run whatever the script does: pcall cannot undo it.
  std::optional<trace::End> halt;
  std::optional<std::string> write_failure;
  std::size_t nesting = 0;

 private:
  std::unique_ptr<engine::Session> session_;
  std::unique_ptr<engine::TrainingLoop> loop_;
  std::size_t uncollected_bytes_ = 0;
};

}  // namespace samebits::script
