// One command's options: declared with what to do with each value, then parsed. Keeps Boost in one translation unit.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>

#include "src/cli/commands.h"

namespace samebits::cli {

// The command's help was printed, and there is nothing more to do.
struct HelpShown : std::exception {};

using Names = std::vector<std::string>;

struct Operands {
  Arguments paths;
  std::optional<Arguments> command;  // what follows "--"
};

class Parser {
 public:
  // A handler refuses a value by throwing runner::InputError; the option's name is put before its message.
  using Handler = std::function<void(const std::string&)>;

  Parser(std::string command, std::string introduction);
  ~Parser();

  void option(const char* name, const char* value_name, const char* help, Handler handler);
  void repeatable(const char* name, const char* value_name, const char* help, Handler handler);
  void flag(const char* name, const char* help, bool& given);

  // Throws runner::InputError or HelpShown.
  Operands parse(const Arguments& arguments);
  // For commands to which "--" only means that no option follows.
  Arguments parse_operands(const Arguments& arguments, std::size_t fewest, std::size_t most, std::string_view expected);

  [[noreturn]] void refuse(std::string_view why) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// These throw runner::InputError.
std::int64_t parse_integer(const std::string& text, std::int64_t least = std::numeric_limits<std::int64_t>::min(),
                           std::int64_t most = std::numeric_limits<std::int64_t>::max());
// The index of `text` in `choices`. `what` names their kind: "format", "rule".
std::size_t parse_choice(const std::string& text, const Names& choices, std::string_view what);

Names split_list(const std::string& text);  // at commas

}  // namespace samebits::cli
