#include "src/script/kernel_source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "base/text.h"
#include "src/script/host.h"
#include "src/script/readable_path.h"

namespace samebits::script {
namespace {

constexpr std::size_t kMostIncludes = 1000;
constexpr std::array<std::string_view, 4> kReadingDirectives{"include", "import", "embed", "__include_macros"};
constexpr std::string_view kIncludeError = "error a kernel can include only files of the scenario, named in quotes: ";

// The name in a line `#include "NAME"`; empty for any other line.
std::string included_name(std::string_view line) {
  for (const std::string_view token : {"#", "include", "\""}) {
    line = base::trimmed(line);
    if (!line.starts_with(token)) return "";
    line.remove_prefix(token.size());
  }
  return line.find('"') == std::string_view::npos ? "" : std::string(line.substr(0, line.find('"')));
}

class Includer {
 public:
  explicit Includer(const RunOptions& options) : options_(options) {}

  // `name` is the text's path as a script would write it.
  std::string expand(const std::string& text, const std::filesystem::path& name) {
    std::string expanded;
    std::istringstream lines(text);
    std::size_t number = 0;
    for (std::string line; std::getline(lines, line);) {
      ++number;
      const std::string included = included_name(line);
      const std::filesystem::path path = name.parent_path() / included;
      if (included.empty() || !std::filesystem::exists(readable_path(options_, path))) {
        expanded += line + "\n";
      } else {
        expanded += line_marker(1, path) + include(path) + line_marker(number + 1, name);
      }
    }
    return expanded;
  }

  std::string include(const std::filesystem::path& name) {
    if (++includes_ > kMostIncludes) throw ScriptError(fmt::format("kernel: more than {} includes", kMostIncludes));
    // Its guard would leave nothing of a file that includes itself.
    if (!closed_.insert(name.lexically_normal()).second) return "";
    const std::string text = read_source(readable_path(options_, name));
    std::string expanded = expand(text, name);
    if (text.find("#pragma once") == std::string::npos) closed_.erase(name.lexically_normal());
    return expanded;
  }

 private:
  static std::string line_marker(std::size_t line, const std::filesystem::path& name) {
    std::string shown = name.filename();
    std::erase_if(shown, [](char c) { return c == '"' || c == '\\' || c == '\n' || c == '\r'; });
    return fmt::format("#line {} \"{}\"\n", line, shown);
  }

  const RunOptions& options_;
  std::set<std::filesystem::path> closed_;
  std::size_t includes_ = 0;
};

// The text as the preprocessor reads it, without trigraphs and line splices, and where each character came from.
struct Spliced {
  explicit Spliced(std::string_view source) {
    for (std::size_t at = 0; at < source.size(); ++at) {
      const std::size_t start = at;
      char c = source[at];
      if (source.substr(at, 3) == "?\?=" || source.substr(at, 3) == "?\?/") c = source[at += 2] == '=' ? '#' : '\\';
      const std::size_t next = c == '\\' ? source.find_first_not_of(" \t\v\f", at + 1) : std::string_view::npos;
      if (next != std::string_view::npos && (source[next] == '\n' || source[next] == '\r')) {
        at = next + (source.substr(next, 2) == "\r\n" || source.substr(next, 2) == "\n\r" ? 1 : 0);
        continue;
      }
      text += c;
      origins.push_back(start);
    }
  }

  std::string text;
  std::vector<std::size_t> origins;
};

std::string_view without_leading_blanks(std::string_view text) {
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text.front());
    if (text.starts_with("/*")) {
      text.remove_prefix(std::min(text.find("*/", 2), text.size() - 2) + 2);
    } else if (byte != '\n' && (byte <= ' ' || byte >= 0x80)) {
      text.remove_prefix(1);
    } else {
      break;
    }
  }
  return text;
}

std::string without_reading_directives(const std::string& source) {
  const Spliced spliced(source);
  const std::string_view text = spliced.text;
  std::set<std::size_t> words;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t hash = text[at] == '#' ? 1 : text.substr(at, 2) == "%:" ? 2 : 0;
    if (hash == 0) continue;
    const std::string_view rest = without_leading_blanks(text.substr(at + hash));
    const auto begins = [&](std::string_view directive) { return rest.starts_with(directive); };
    const bool pastes = at > 0 && text[at - 1] == '#';  // as in `name ## embedding`
    if (!pastes && std::any_of(kReadingDirectives.begin(), kReadingDirectives.end(), begins)) {
      words.insert(spliced.origins[text.size() - rest.size()]);
    }
  }
  std::string result = source;
  for (auto word = words.rbegin(); word != words.rend(); ++word) result.insert(*word, kIncludeError);
  return result;
}

}  // namespace

std::string kernel_source(const RunOptions& options, const std::string& source, const std::string& file) {
  Includer includer(options);
  return without_reading_directives(file.empty() ? includer.expand(source, "source") : includer.include(file));
}

}  // namespace samebits::script
