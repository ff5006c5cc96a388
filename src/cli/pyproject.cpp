#include "src/cli/pyproject.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "base/encoding.h"
#include "base/files.h"
#include "base/spelling.h"
#include "base/text.h"
#include "src/runner/options.h"

// A distribution's pkg-config file asks for its shared library. The "unreleased" features are those of TOML 1.1, which
// other tools' tables in the same file may use.
#undef TOML_HEADER_ONLY
#undef TOML_SHARED_LIB
#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
#define TOML_ENABLE_UNRELEASED_FEATURES 1
#include <toml++/toml.h>

namespace samebits::cli {
namespace {

namespace fs = std::filesystem;
using runner::InputError;

std::string_view kind_of(const toml::node& node) {
  if (node.is_table()) return "a table";
  if (node.is_array()) return "a list";
  if (node.is_string()) return "a string";
  if (node.is_integer()) return "a whole number";
  if (node.is_floating_point()) return "a decimal number";
  return node.is_boolean() ? "true or false" : "a date or a time";
}

// Empty for a node that is no string, number or boolean.
std::optional<std::string> spelt_out(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* truth = node.as_boolean()) return truth->get() ? "true" : "false";
  if (!node.is_floating_point()) return std::nullopt;
  const std::string digits = fmt::format("{}", node.as_floating_point()->get());
  return digits.find_first_not_of("-0123456789") == std::string::npos ? digits + ".0" : digits;
}

// A line of plain words needs no shell, and then has the same key in the lock as those words after `--`.
Arguments words_of_line(const std::string& line) {
  Arguments words;
  std::istringstream stream(line);
  for (std::string word; stream >> word;) words.push_back(word);
  const bool needs_shell = base::trimmed(line).find_first_of("|&;<>()$`\\\"'*?[#~\n") != std::string_view::npos ||
                           (!words.empty() && words.front().find('=') != std::string::npos);
  return needs_shell ? Arguments{"sh", "-c", std::string(base::trimmed(line))} : words;
}

class TableReader {
 public:
  TableReader(fs::path file, const std::vector<Option>& options) : options_(options), result_{std::move(file)} {}

  Pyproject read(const toml::node& table) {
    key_ = "tool.samebits";
    require(table.is_table(), table, "a table");
    // toml++ sorts the keys, and the first fault to report is the first in the file.
    std::vector<std::pair<const toml::key*, const toml::node*>> entries;
    for (const auto& [key, node] : *table.as_table()) entries.emplace_back(&key, &node);
    std::ranges::stable_sort(entries, {}, [](const auto& entry) { return entry.first->source().begin.line; });
    for (const auto& [key, node] : entries) {
      key_ = key->str();
      if (key_ == kTargetsKey) {
        read_strings(*node, R"(a list of paths, such as ["train.py"])");
      } else if (key_ == kCommandsKey) {
        read_commands(*node);
      } else {
        read_option(option_for(*key), *node);
      }
    }
    return std::move(result_);
  }

 private:
  std::string place_of(const auto& part) const {
    return fmt::format("{}:{}", result_.file.string(), part.source().begin.line);
  }

  [[noreturn]] void refuse(const auto& part, std::string_view why) const {
    throw InputError(fmt::format("{}: {}", place_of(part), why));
  }

  void require(bool holds, const toml::node& node, std::string_view expected) const {
    if (!holds) refuse(node, fmt::format("{}: expected {}, and found {}", key_, expected, kind_of(node)));
  }

  Setting& add(const toml::node& node, std::string value) {
    if (value.find('\0') != std::string::npos) refuse(node, key_ + ": a value cannot hold a zero byte");
    return result_.settings.emplace_back(Setting{key_, std::move(value), place_of(node)});
  }

  const Option& option_for(const toml::key& key) const {
    Names known{std::string(kTargetsKey), std::string(kCommandsKey)};
    for (const Option& option : options_) {
      const bool named = std::ranges::count(option.names, key_) > 0;
      if (named && option.in_file != InFile::never) return option;
      if (named) refuse(key, fmt::format("{0} cannot be set in the file; give --{0} on the command line", key_));
      if (option.in_file != InFile::never) known.push_back(option.name());
    }
    const std::optional<std::string> meant = base::closest(key_, known);
    refuse(key, fmt::format("unknown key {} in [tool.samebits]; {}", base::excerpt(key_),
                            meant ? fmt::format("did you mean '{}'?", *meant)
                                  : "the keys are targets, commands and the options in `samebits gate --help`"));
  }

  void read_strings(const toml::node& node, std::string_view expected) {
    require(node.is_array(), node, expected);
    for (const toml::node& item : *node.as_array()) {
      require(item.is_string(), item, "a string in the list");
      add(item, item.as_string()->get());
    }
  }

  void read_commands(const toml::node& node) {
    require(node.is_array(), node, R"(a list of commands, such as ["python3 -m train"])");
    for (const toml::node& item : *node.as_array()) {
      require(item.is_string() || item.is_array(), item, "a command, as a string or a list of strings");
      Arguments words;
      if (item.is_string()) {
        words = words_of_line(item.as_string()->get());
      } else {
        for (const toml::node& word : *item.as_array()) {
          require(word.is_string(), word, "a string as a word of the command");
          words.push_back(word.as_string()->get());
        }
      }
      if (words.empty()) refuse(item, "commands: a command is empty");
      // ["python3", "train.py"] would be two commands, of which the first reads its program from standard input.
      const std::string& program = words.front();
      if (program.starts_with('-') || (program.ends_with(".py") && program.find('/') == std::string::npos)) {
        refuse(item,
               fmt::format(R"(commands: {} is no program; each item is a whole command, as in ["python3 train.py"])",
                           base::excerpt(program)));
      }
      add(item, "").command = std::move(words);
    }
  }

  void read_named_values(const toml::node& node) {
    if (!node.is_table()) return read_strings(node, "a table, such as { lr = 0.1 }");
    for (const auto& [name, value] : *node.as_table()) {
      const std::optional<std::string> text = spelt_out(value);
      require(text.has_value(), value, "a string, a number, true or false for " + base::excerpt(name.str()));
      add(value, fmt::format("{}={}", name.str(), *text));
    }
  }

  // The name of an option's value in its help says which type the key takes.
  void read_option(const Option& option, const toml::node& node) {
    key_ = option.name();
    const std::string& value = option.value_name;
    if (value.empty()) {
      require(node.is_boolean(), node, "true or false");
      if (node.as_boolean()->get()) add(node, "");
    } else if (value == "NAME=VALUE") {
      read_named_values(node);
    } else if (option.repeatable && !node.is_string()) {
      read_strings(node, "a list of strings");
      if (node.as_array()->empty() && std::ranges::count(option.choices, "none") > 0) add(node, "none");
    } else {
      if (value == "N" || value == "STEP") {
        require(node.is_integer(), node, "a whole number");
      } else if (value == "SECONDS") {
        require(node.is_number() || node.value<std::string>() == "inf", node, "a number of seconds");
      } else {
        require(node.is_string(), node, value == "SIZE" ? R"(a size with a unit, such as "4G")" : "a string");
      }
      add(node, spelt_out(node).value_or(""));
    }
  }

  const std::vector<Option>& options_;
  Pyproject result_;
  std::string key_;  // the one being read
};

std::string text_of(const fs::path& file) {
  try {
    return base::decode_source(base::read_file(file));
  } catch (const base::TextError& error) {
    throw InputError(fmt::format("{}:{}: {}", file.string(), std::max<std::size_t>(error.line, 1), error.what()));
  } catch (const std::runtime_error& error) {
    throw InputError(error.what());
  }
}

toml::table parse_toml(const fs::path& file, const std::string& text) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw InputError(
        fmt::format("{}:{}: invalid TOML: {}", file.string(), error.source().begin.line, error.description()));
  }
}

std::optional<Pyproject> table_in(const toml::table& document, const fs::path& file,
                                  const std::vector<Option>& options) {
  const toml::node* table = document["tool"]["samebits"].node();
  return table == nullptr ? std::nullopt : std::optional(TableReader(file, options).read(*table));
}

// For a text that is not TOML. Comments and the values of other keys do not count.
bool shows_table_name(std::string text) {
  std::erase_if(text, [](char c) { return std::string_view(" \t\"'[").find(c) != std::string_view::npos; });
  return ("\n" + text).find("\ntool.samebits") != std::string::npos;
}

// Anyone could have put such a file into /tmp, and it could name a program to run.
bool is_planted(const fs::path& file) {
  struct stat own {};
  struct stat folder {};
  return lstat(file.c_str(), &own) == 0 && stat((file.parent_path() / ".").c_str(), &folder) == 0 &&
         (folder.st_mode & S_ISVTX) != 0 && own.st_uid != geteuid() && own.st_uid != folder.st_uid;
}

}  // namespace

Pyproject read_pyproject(const fs::path& file, const std::vector<Option>& options) {
  if (std::optional<Pyproject> found = table_in(parse_toml(file, text_of(file)), file, options)) return *found;
  throw InputError(file.string() + ": the file has no table [tool.samebits]");
}

std::optional<Pyproject> find_pyproject(const std::vector<Option>& options, bool needed) {
  std::error_code error;
  fs::path up;
  for (fs::path folder = fs::current_path(error); !folder.empty(); folder = folder.parent_path(), up /= "..") {
    if (const fs::path file = up / "pyproject.toml"; fs::is_regular_file(file, error) && !is_planted(file)) {
      std::string text;
      toml::table document;
      try {
        text = text_of(file);
        document = parse_toml(file, text);
      } catch (const InputError&) {
        if (needed || shows_table_name(text)) throw;
      }
      if (std::optional<Pyproject> found = table_in(document, file, options)) return found;
    }
    if (!folder.has_relative_path() || fs::exists(up / ".git", error)) break;
  }
  return std::nullopt;
}

}  // namespace samebits::cli
