// The Lua files of a run, and the places in them that sites and errors point to.
#pragma once

#include <lua.hpp>

#include <deque>
#include <optional>
#include <string>
#include <unordered_map>

#include "src/engine/journal.h"

namespace samebits::script {

struct Failure {
  std::string file;
  std::uint32_t line = 0;
  std::string cause;

  std::string text() const;  // "file:line: cause"
};

struct Position {
  std::string_view file;
  std::uint32_t line = 0;  // 0 before the script's first line
};

class Sources {
 public:
  // Errors that belong to no line are placed in `script`, even when it cannot be read.
  explicit Sources(const std::string& script) : chunks_{{script, script}} {}

  // Pushes the compiled chunk, or returns false and pushes the error. `role` names the file in a way that does not
  // depend on where it lies, so that traces from two machines align.
  bool load(lua_State* lua, std::string_view text, const std::string& file, std::string_view role, bool library);

  // The site of `op` at the running call path, which ends at the innermost call of `graph_body`.
  trace::SiteId here(lua_State* lua, std::string_view op, engine::Journal& journal);
  static int graph_body(lua_State* lua);  // calls its first argument with the others

  // Places a message at the user's file and line that it starts with, or else at the user's innermost running line.
  Failure locate(lua_State* lua, std::string_view message);
  Failure locate(lua_State* lua, const trace::Site& site, std::string_view cause);
  // The user's innermost running line. Allocates nothing, for when memory has run out or a signal has come.
  Position running_position(lua_State* lua) const;

 private:
  struct Chunk {
    std::string file;
    std::string name;  // as Lua knows it: short enough never to be cut in Lua's own messages
    trace::Digest fingerprint = 0;
    bool library = false;
  };

  const Chunk& chunk_of(const char* source);
  // Calls visit(chunk, debug, past_graph_body) for each Lua frame, innermost first, while it returns true.
  template <class Visit>
  void walk(lua_State* lua, Visit&& visit);
  std::optional<Failure> parse_position(std::string_view message) const;

  std::deque<Chunk> chunks_;
  std::unordered_map<const char*, const Chunk*> by_source_;
};

// A source file's text, however it was saved; for a script, without its #! line. Both throw base::Error.
std::string read_source(const std::filesystem::path& file);
std::string read_script(const std::filesystem::path& file);

}  // namespace samebits::script
