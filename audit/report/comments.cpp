#include "audit/report/comments.h"

#include <strings.h>

#include <filesystem>

namespace samebits::report {
namespace {

// "]==]" for a text that starts with "[==["; empty if it starts with none of Lua's long brackets.
std::string long_bracket_closer(std::string_view text) {
  if (!text.starts_with('[')) return "";
  const std::size_t end = text.find_first_not_of('=', 1);
  return end != std::string_view::npos && text[end] == '[' ? "]" + std::string(end - 1, '=') + "]" : "";
}

}  // namespace

CommentSplitter::CommentSplitter(const std::string& file)
    : lua_(strcasecmp(std::filesystem::path(file).extension().c_str(), ".lua") == 0) {}

SplitLine CommentSplitter::split(std::string_view line) {
  SplitLine parts;
  for (std::string_view rest = line; !rest.empty();) {
    rest.remove_prefix(closer_.empty() ? read_code(rest, parts) : read_enclosed(rest, parts));
  }
  const bool continued = line.ends_with('\\') || line.ends_with("\\z");
  if (closer_.size() == 1 && !continued) closer_.clear();
  return parts;
}

std::size_t CommentSplitter::read_code(std::string_view rest, SplitLine& parts) {
  const std::string_view marker = lua_ ? "--" : "#";
  in_comment_ = rest.starts_with(marker);
  if (in_comment_) {
    if (lua_) closer_ = long_bracket_closer(rest.substr(marker.size()));
    const std::size_t length = closer_.empty() ? rest.size() : marker.size() + closer_.size();
    parts.comments += rest.substr(0, length);
    return length;
  }
  if (rest.front() == '"' || rest.front() == '\'') {
    closer_.assign(3, rest.front());
    if (lua_ || !rest.starts_with(closer_)) closer_.resize(1);
  } else if (lua_) {
    closer_ = long_bracket_closer(rest);
  }
  const std::size_t length = closer_.empty() ? 1 : closer_.size();
  parts.code += rest.substr(0, length);
  return length;
}

std::size_t CommentSplitter::read_enclosed(std::string_view rest, SplitLine& parts) {
  std::size_t length = 1;
  if (rest.starts_with(closer_)) {
    length = closer_.size();
    closer_.clear();
  } else if (rest.size() > 1 && rest.front() == '\\' && closer_.front() != ']') {
    length = 2;
  }
  (in_comment_ ? parts.comments : parts.code) += rest.substr(0, length);
  return length;
}

}  // namespace samebits::report
