#include "src/cli/parser.h"

#include <fmt/format.h>

#include <boost/program_options.hpp>
#include <charconv>
#include <iostream>
#include <sstream>

#include "audit/report/terminal.h"
#include "src/cli/spelling.h"
#include "src/runner/options.h"

namespace samebits::cli {
namespace {

namespace po = boost::program_options;
using runner::InputError;

constexpr unsigned kHelpWidth = 100;

struct Declared {
  Parser::Handler handler;
  bool repeatable = false;
};

}  // namespace

struct Parser::State {
  std::string command;
  std::string introduction;
  po::options_description description{"Options", kHelpWidth};
  std::map<std::string, Declared> declared;

  // `name` may list further spellings after commas.
  void declare(const char* name, const po::value_semantic* value, const char* help, Declared action) {
    description.add_options()(name, value, help);
    declared[split_list(name).front()] = std::move(action);
  }

  std::string unknown_option(const std::string& given) const {
    Names known;
    for (const auto& entry : declared) known.push_back("--" + entry.first);
    const std::string spelt = given.substr(0, given.find('='));
    const std::optional<std::string> meant = closest(spelt, known);
    return fmt::format("unknown option '{}'{}", spelt, meant ? fmt::format("; did you mean '{}'?", *meant) : "");
  }
};

Parser::Parser(std::string command, std::string introduction) : state_(std::make_unique<State>()) {
  state_->command = std::move(command);
  state_->introduction = std::move(introduction);
}

Parser::~Parser() = default;

void Parser::option(const char* name, const char* value_name, const char* help, Handler handler) {
  state_->declare(name, po::value<std::string>()->value_name(value_name), help, {std::move(handler)});
}

void Parser::repeatable(const char* name, const char* value_name, const char* help, Handler handler) {
  state_->declare(name, po::value<std::string>()->value_name(value_name), help, {std::move(handler), true});
}

void Parser::flag(const char* name, const char* help, bool& given) {
  state_->declare(name, po::bool_switch(), help, {[&given](const std::string&) { given = true; }, true});
}

Operands Parser::parse(const Arguments& arguments) {
  Operands operands;
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  if (dashes != arguments.end()) operands.command.emplace(dashes + 1, arguments.end());
  const Arguments own(arguments.begin(), dashes);

  bool help = false;
  flag("help,h", "Show this help.", help);
  std::vector<po::option> options;
  try {
    // An abbreviation that works today would break with the next new option.
    const int style = po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    options = po::command_line_parser(own).options(state_->description).style(style).allow_unregistered().run().options;
  } catch (const po::error& error) {
    refuse(error.what());
  }

  std::map<std::string, int> uses;
  for (const po::option& given : options) {
    if (given.unregistered) refuse(state_->unknown_option(given.original_tokens.front()));
    const std::string value = given.value.empty() ? "" : given.value.front();
    if (given.string_key.empty()) {
      operands.paths.push_back(value);
      continue;
    }
    const Declared& declared = state_->declared.at(given.string_key);
    if (++uses[given.string_key] > 1 && !declared.repeatable)
      refuse(fmt::format("--{} is given twice", given.string_key));
    try {
      declared.handler(value);
    } catch (const InputError& error) {
      refuse(fmt::format("--{}: {}", given.string_key, error.what()));
    }
  }
  if (!help) return operands;
  std::cout << state_->introduction << "\n\n" << state_->description;
  throw HelpShown();
}

Arguments Parser::parse_operands(const Arguments& arguments, std::size_t fewest, std::size_t most,
                                 std::string_view expected) {
  Operands operands = parse(arguments);
  if (operands.command) operands.paths.insert(operands.paths.end(), operands.command->begin(), operands.command->end());
  if (operands.paths.size() < fewest || operands.paths.size() > most) {
    refuse(fmt::format("{} takes {}, and got {}", state_->command, expected,
                       report::counted(operands.paths.size(), "argument")));
  }
  return operands.paths;
}

void Parser::refuse(std::string_view why) const {
  throw InputError(fmt::format("{}\nSee `samebits {} --help`.", why, state_->command));
}

std::int64_t parse_integer(const std::string& text, std::int64_t least, std::int64_t most) {
  std::int64_t number = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, number);
  if (parsed.ec == std::errc::result_out_of_range) throw InputError(fmt::format("{} does not fit in 64 bits", text));
  if (parsed.ec != std::errc() || parsed.ptr != end) throw InputError(fmt::format("'{}' is not a whole number", text));
  if (number < least) throw InputError(fmt::format("{} is too small: the least is {}", number, least));
  if (number > most) throw InputError(fmt::format("{} is too large: the most is {}", number, most));
  return number;
}

std::size_t parse_choice(const std::string& text, const Names& choices, std::string_view what) {
  const auto found = std::find(choices.begin(), choices.end(), text);
  if (found != choices.end()) return found - choices.begin();
  const std::optional<std::string> meant = closest(text, choices);
  throw InputError(
      fmt::format("unknown {} '{}'; {}", what, text,
                  meant ? fmt::format("did you mean '{}'?", *meant) : "choose from " + report::joined(choices)));
}

Names split_list(const std::string& text) {
  Names items;
  std::istringstream list(text + ",");
  for (std::string item; std::getline(list >> std::ws, item, ',');) items.push_back(item);
  return items;
}

}  // namespace samebits::cli
