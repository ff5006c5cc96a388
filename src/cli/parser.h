// One command's options: declared with what to do with each value, then parsed. Keeps Boost in one translation unit.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>

#include "src/cli/commands.h"

namespace samebits::cli {

using Names = std::vector<std::string>;

// Whether pyproject.toml may set an option. `if_trusted`: not under --untrusted.
enum class InFile : std::uint8_t { never, if_trusted, always };

struct Option {
  Names names;             // without dashes; the first is the usual one
  std::string short_name;  // "-o", or empty
  // Empty for a switch. FILE, DIR and PATH are completed and resolved as paths; N, STEP and SECONDS are numbers.
  std::string value_name;
  std::string help;
  Names choices;
  bool repeatable = false;
  InFile in_file = InFile::if_trusted;

  const std::string& name() const { return names.front(); }
};

struct Usage {
  Names forms;  // what may follow "samebits COMMAND"
  std::string description;
  Names operand_choices;
};

struct Help {
  Usage usage;
  std::vector<Option> options;
  std::string text;  // as --help prints it
};

// Ends a command that was given --help.
struct HelpRequested : std::exception {
  explicit HelpRequested(Help described) : help(std::make_shared<Help>(std::move(described))) {}
  std::shared_ptr<const Help> help;
};

struct Operands {
  Arguments paths;
  std::optional<Arguments> command;  // what follows "--"
};

struct Given {
  std::string name;
  std::string value;
};

struct CommandLine {
  std::vector<Given> options;
  Names ignored_keys;  // from --no-KEY
  Operands operands;
};

class Parser {
 public:
  // A handler refuses a value by throwing runner::InputError; the option's name is put before its message.
  using Handler = std::function<void(const std::string&)>;

  // What is known of an option beyond its description in Boost.
  class Declaration {
   public:
    Declaration& offering(Names choices);  // for completion
    Declaration& in_file(InFile when);
    // Makes it a limit, which an untrusted file may lower but not raise. `current` gives the value in force.
    Declaration& limit(std::function<double()> current);

   private:
    friend class Parser;
    Handler handler_;
    bool repeatable_ = false;
    Names choices_;
    InFile in_file_ = InFile::if_trusted;
    std::function<double()> limit_;
  };

  Parser(std::string command, Usage usage);
  ~Parser();

  // `name` may list further spellings after commas.
  Declaration& option(const char* name, const char* value_name, const char* help, Handler handler);
  Declaration& repeatable(const char* name, const char* value_name, const char* help, Handler handler);
  Declaration& flag(const char* name, const char* help, Handler handler);
  Declaration& flag(const char* name, const char* help, bool& given);
  // The handler gets the index of the value in `choices`. `what` names their kind in an error.
  Declaration& choice(const char* name, const char* value_name, const char* help, const Names& choices,
                      std::string_view what, const std::function<void(std::size_t)>& handler);

  std::vector<Option> options() const;

  // `read`, then `apply`. All three throw runner::InputError, and the first two HelpRequested.
  Operands parse(const Arguments& arguments);
  // Calls no handler. Accepts --no-KEY for each of `ignorable_keys`.
  CommandLine read(const Arguments& arguments, const Names& ignorable_keys = {});
  void apply(const std::vector<Given>& options) const;
  // For commands to which "--" only means that no option follows.
  Arguments parse_operands(const Arguments& arguments, std::size_t fewest, std::size_t most, std::string_view expected);

  // Calls one handler, and passes its error on as it is.
  void set(const std::string& name, const std::string& value) const;
  // The value in force, if the option is a limit.
  std::optional<double> limit(const std::string& name) const;

  [[noreturn]] void refuse(std::string_view why) const;

 private:
  Help help() const;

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
