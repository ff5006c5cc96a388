// Tells code from comments in Lua and in Python.
#pragma once

#include <string>
#include <string_view>

namespace samebits::report {

struct SplitLine {
  std::string code;
  std::string comments;
};

// Takes a file's lines in order, since a string or a comment may have begun on an earlier one.
class CommentSplitter {
 public:
  // Lua for a name that ends in .lua, and otherwise Python.
  explicit CommentSplitter(const std::string& file);

  SplitLine split(std::string_view line);

 private:
  // Each consumes the start of `rest`, and gives its length.
  std::size_t read_code(std::string_view rest, SplitLine& parts);
  std::size_t read_enclosed(std::string_view rest, SplitLine& parts);

  bool lua_;
  std::string closer_;  // what ends the open string or comment; empty in code
  bool in_comment_ = false;
};

}  // namespace samebits::report
