#include "src/script/sources.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "audit/trace/digest.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"

namespace samebits::script {
namespace {

// Lua finds a level by walking from the top, so a deep recursion would cost the square of its depth for each op.
constexpr int kMostLevels = 200;

int stack_depth(lua_State* lua) {
  lua_Debug debug;
  int depth = 0;
  for (int stride = 1 << 20; stride > 0; stride /= 2) {
    if (lua_getstack(lua, depth + stride - 1, &debug) != 0) depth += stride;
  }
  return depth;
}

}  // namespace

std::string Failure::text() const { return fmt::format("{}:{}: {}", file, line, cause); }

bool Sources::load(lua_State* lua, std::string_view text, const std::string& file, std::string_view role,
                   bool library) {
  constexpr std::size_t kLongestName = LUA_IDSIZE - 16;
  const std::string name = file.size() <= kLongestName
                               ? file
                               : fmt::format("({})...{}", chunks_.size(), file.substr(file.size() - kLongestName));
  chunks_.push_back({file, name, trace::digest_text(role), library});
  if (luaL_loadbufferx(lua, text.data(), text.size(), ("=" + name).c_str(), "t") != LUA_OK) return false;
  // Kept alive, so that the address of its source name stays its own.
  lua_pushvalue(lua, -1);
  luaL_ref(lua, LUA_REGISTRYINDEX);
  return true;
}

const Sources::Chunk& Sources::chunk_of(const char* source) {
  const Chunk*& chunk = by_source_[source];
  if (chunk == nullptr) {
    const std::string_view name = source + 1;
    chunk = &*std::find_if(chunks_.rbegin(), chunks_.rend(), [&](const Chunk& known) { return known.name == name; });
  }
  return *chunk;
}

int Sources::graph_body(lua_State* lua) {
  lua_call(lua, lua_gettop(lua) - 1, LUA_MULTRET);
  return lua_gettop(lua);
}

template <class Visit>
void Sources::walk(lua_State* lua, Visit&& visit) {
  lua_Debug debug;
  bool past_graph_body = false;
  luaL_checkstack(lua, 1, nullptr);
  for (int level = 0; level < kMostLevels && lua_getstack(lua, level, &debug) != 0; ++level) {
    lua_getinfo(lua, "Slf", &debug);
    past_graph_body |= lua_tocfunction(lua, -1) == &graph_body;
    lua_pop(lua, 1);
    if (debug.currentline >= 0 && !visit(chunk_of(debug.source), debug, past_graph_body)) return;
  }
}

trace::SiteId Sources::here(lua_State* lua, std::string_view op, engine::Journal& journal) {
  trace::Digest fingerprint = trace::digest_text(op);
  walk(lua, [&](const Chunk& chunk, const lua_Debug& debug, bool past_graph_body) {
    if (!past_graph_body) fingerprint = trace::combine(fingerprint, chunk.fingerprint + debug.currentline);
    return !past_graph_body;
  });
  return journal.intern(fingerprint, [&] {
    trace::Site site{.op = std::string(op)};
    bool has_user_frame = false;
    walk(lua, [&](const Chunk& chunk, lua_Debug& debug, bool past_graph_body) {
      // A graph of library code alone is placed at the line that first called it.
      if (past_graph_body && (has_user_frame || chunk.library)) return !has_user_frame;
      lua_getinfo(lua, "n", &debug);
      site.frames.push_back({chunk.file, static_cast<std::uint32_t>(debug.currentline),
                             debug.name != nullptr ? debug.name : "", chunk.library});
      has_user_frame |= !chunk.library;
      return true;
    });
    return site;
  });
}

std::optional<Failure> Sources::parse_position(std::string_view message) const {
  for (const Chunk& chunk : chunks_) {
    for (const std::string& name : {chunk.file, chunk.name}) {
      if (chunk.library || !message.starts_with(name + ":")) continue;
      std::uint32_t line = 0;
      const char* end = message.data() + message.size();
      const auto parsed = std::from_chars(message.data() + name.size() + 1, end, line);
      const std::string_view rest(parsed.ptr, end);
      if (line == 0 || !rest.starts_with(": ")) continue;
      // An error that passes through a coroutine gains a position at each level; the innermost is the cause's.
      return parse_position(rest.substr(2)).value_or(Failure{chunk.file, line, std::string(rest.substr(2))});
    }
  }
  return std::nullopt;
}

Failure Sources::locate(lua_State* lua, std::string_view message) {
  if (auto failure = parse_position(message)) return *failure;
  const Position position = running_position(lua);
  return {std::string(position.file), std::max(position.line, 1U), std::string(message)};
}

Failure Sources::locate(lua_State* lua, const trace::Site& site, std::string_view cause) {
  const std::string text =
      site.backward ? fmt::format("{} (in the gradient of {})", cause, site.forward_op) : std::string(cause);
  for (const trace::Frame& frame : site.frames) {
    if (!frame.library) return {frame.file, frame.line, text};
  }
  return locate(lua, text);
}

Position Sources::running_position(lua_State* lua) const {
  lua_Debug debug;
  for (int level = 0; lua_getstack(lua, level, &debug) != 0; ++level) {
    // The library can recurse without end on a script's tables. The user's line is then near the bottom.
    if (level == kMostLevels) level = std::max(level, stack_depth(lua) - kMostLevels);
    lua_getinfo(lua, "Sl", &debug);
    if (debug.currentline < 0) continue;
    const auto chunk = std::find_if(chunks_.rbegin(), chunks_.rend(),
                                    [&](const Chunk& known) { return known.name == debug.source + 1; });
    if (chunk != chunks_.rend() && !chunk->library) return {chunk->file, static_cast<std::uint32_t>(debug.currentline)};
  }
  return {chunks_.front().file};
}

std::string read_source(const std::filesystem::path& file) {
  try {
    return base::decode_source(base::read_file(file));
  } catch (const base::TextError& error) {
    throw base::Error(fmt::format("{}: {}", file.string(), error.what()));
  }
}

std::string read_script(const std::filesystem::path& file) {
  std::string text = read_source(file);
  if (text.starts_with('#')) text.erase(0, text.find_first_of("\r\n"));
  return text;
}

}  // namespace samebits::script
