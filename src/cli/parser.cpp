#include "src/cli/parser.h"

#include <fmt/format.h>

#include <boost/program_options.hpp>
#include <charconv>
#include <sstream>

#include "audit/report/terminal.h"
#include "base/spelling.h"
#include "src/runner/options.h"

namespace samebits::cli {
namespace {

namespace po = boost::program_options;
using runner::InputError;

constexpr unsigned kHelpWidth = 100;

}  // namespace

struct Parser::State {
  std::string command;
  Usage usage;
  po::options_description description{"Options", kHelpWidth};
  std::map<std::string, Declaration> declared;

  Declaration& declare(const char* name, const po::value_semantic* value, const char* help, Handler handler,
                       bool repeatable) {
    description.add_options()(name, value, help);
    Declaration& declaration = declared[split_list(name).front()];
    declaration.handler_ = std::move(handler);
    declaration.repeatable_ = repeatable;
    return declaration;
  }

  std::string unknown_option(const std::string& given, const Names& ignorable_keys) const {
    Names known;
    for (const auto& entry : declared) known.push_back("--" + entry.first);
    for (const std::string& key : ignorable_keys) {
      if (given.starts_with("--no")) known.push_back("--no-" + key);
    }
    const std::string spelt = given.substr(0, given.find('='));
    const std::optional<std::string> meant = base::closest(spelt, known);
    if (meant == spelt) return spelt + " takes no value";
    return fmt::format("unknown option '{}'{}", spelt, meant ? fmt::format("; did you mean '{}'?", *meant) : "");
  }
};

Parser::Declaration& Parser::Declaration::offering(Names choices) {
  choices_ = std::move(choices);
  return *this;
}

Parser::Declaration& Parser::Declaration::in_file(InFile when) {
  in_file_ = when;
  return *this;
}

Parser::Declaration& Parser::Declaration::limit(std::function<double()> current) {
  limit_ = std::move(current);
  return in_file(InFile::always);
}

Parser::Parser(std::string command, Usage usage) : state_(std::make_unique<State>()) {
  state_->command = std::move(command);
  state_->usage = std::move(usage);
}

Parser::~Parser() = default;

Parser::Declaration& Parser::option(const char* name, const char* value_name, const char* help, Handler handler) {
  return state_->declare(name, po::value<std::string>()->value_name(value_name), help, std::move(handler), false);
}

Parser::Declaration& Parser::repeatable(const char* name, const char* value_name, const char* help, Handler handler) {
  return state_->declare(name, po::value<std::string>()->value_name(value_name), help, std::move(handler), true);
}

Parser::Declaration& Parser::flag(const char* name, const char* help, Handler handler) {
  return state_->declare(name, po::bool_switch(), help, std::move(handler), true);
}

Parser::Declaration& Parser::flag(const char* name, const char* help, bool& given) {
  return flag(name, help, [&given](const std::string&) { given = true; });
}

Parser::Declaration& Parser::choice(const char* name, const char* value_name, const char* help, const Names& choices,
                                    std::string_view what, const std::function<void(std::size_t)>& handler) {
  const auto choose = [=](const std::string& value) { handler(parse_choice(value, choices, what)); };
  return option(name, value_name, help, choose).offering(choices);
}

std::vector<Option> Parser::options() const {
  std::vector<Option> all;
  for (const auto& described : state_->description.options()) {
    const auto [names, count] = described->long_names();
    const Declaration& declaration = state_->declared.at(described->long_name());
    const std::string letter = described->canonical_display_name(po::command_line_style::allow_dash_for_short);
    all.push_back({Names(names, names + count), letter.starts_with('-') ? letter : "", described->format_parameter(),
                   described->description(), declaration.choices_, declaration.repeatable_, declaration.in_file_});
  }
  return all;
}

Help Parser::help() const {
  std::ostringstream text;
  for (const std::string& form : state_->usage.forms) {
    text << fmt::format("{:7}samebits {} {}\n", text.tellp() == 0 ? "Usage:" : "", state_->command, form);
  }
  text << '\n'
       << report::Style{.width = kHelpWidth}.paragraph(state_->usage.description, 0) << "\n\n"
       << state_->description;
  return {state_->usage, options(), text.str()};
}

CommandLine Parser::read(const Arguments& arguments, const Names& ignorable_keys) {
  CommandLine line;
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  if (dashes != arguments.end()) line.operands.command.emplace(dashes + 1, arguments.end());
  const Arguments own(arguments.begin(), dashes);

  flag("help,h", "Show this help.", Handler()).in_file(InFile::never);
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
    const std::string value = given.value.empty() ? "" : given.value.front();
    if (given.unregistered) {
      const std::string& word = given.original_tokens.front();
      const auto key =
          std::ranges::find_if(ignorable_keys, [&](const std::string& one) { return word == "--no-" + one; });
      if (key == ignorable_keys.end()) refuse(state_->unknown_option(word, ignorable_keys));
      line.ignored_keys.push_back(*key);
    } else if (given.string_key.empty()) {
      line.operands.paths.push_back(value);
    } else if (++uses[given.string_key] > 1 && !state_->declared.at(given.string_key).repeatable_) {
      refuse(fmt::format("--{} is given twice", given.string_key));
    } else {
      line.options.push_back({given.string_key, value});
    }
  }
  if (uses.contains("help")) throw HelpRequested(help());
  return line;
}

void Parser::set(const std::string& name, const std::string& value) const { state_->declared.at(name).handler_(value); }

std::optional<double> Parser::limit(const std::string& name) const {
  const std::function<double()>& current = state_->declared.at(name).limit_;
  return current ? std::optional(current()) : std::nullopt;
}

void Parser::apply(const std::vector<Given>& options) const {
  for (const Given& given : options) {
    try {
      set(given.name, given.value);
    } catch (const InputError& error) {
      refuse(fmt::format("--{}: {}", given.name, error.what()));
    }
  }
}

Operands Parser::parse(const Arguments& arguments) {
  CommandLine line = read(arguments);
  apply(line.options);
  return std::move(line.operands);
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
  const std::optional<std::string> meant = base::closest(text, choices);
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
