#include "audit/report/source.h"

#include <strings.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace samebits::report {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::size_t kLongestLine = 240;

// From the first comment marker outside quotes to the end of the line.
std::string_view comment(std::string_view line, const std::string& file) {
  const std::string_view marker = strcasecmp(std::filesystem::path(file).extension().c_str(), ".lua") == 0 ? "--" : "#";
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (quote == 0 && line.substr(i).starts_with(marker)) return line.substr(i);
    if (quote == 0 && (line[i] == '"' || line[i] == '\'')) {
      quote = line[i];
    } else if (quote != 0 && line[i] == '\\') {
      ++i;
    } else if (line[i] == quote) {
      quote = 0;
    }
  }
  return {};
}

// Every rule's name has a hyphen, so the list ends at the first word without one. A reason may follow.
bool comment_allows(std::string_view text, std::string_view rule) {
  constexpr std::string_view kPrefix = "samebits:";
  const std::size_t start = text.find(kPrefix);
  if (start == std::string_view::npos) return false;
  std::string list(text.substr(start + kPrefix.size()));
  std::replace_if(
      list.begin(), list.end(), [](unsigned char c) { return std::ispunct(c) != 0 && c != '-' && c != '_'; }, ' ');
  std::istringstream words(list);
  std::string word;
  if (!(words >> word) || word != "allow") return false;
  while (words >> word && word.find('-') != std::string::npos && word.front() != '-') {
    if (word == rule) return true;
  }
  return false;
}

bool is_allowed(const audit::Finding& finding) {
  const std::optional<std::string> line = source_line(finding.location);
  return line && comment_allows(comment(*line, finding.location.file), finding.rule);
}

}  // namespace

std::optional<std::string> source_line(const audit::Location& location) {
  std::error_code error;
  if (location.line == 0 || !std::filesystem::is_regular_file(location.file, error)) return std::nullopt;
  std::ifstream file(location.file, std::ios::binary);
  std::string line;
  for (std::uint32_t number = 0; number < location.line; ++number) {
    if (!std::getline(file, line)) return std::nullopt;
  }
  if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
  if (line.ends_with('\r')) line.pop_back();
  return line;
}

std::optional<std::string> shown_line(const audit::Location& location) {
  std::optional<std::string> line = source_line(location);
  if (!line) return line;
  const std::size_t indent = std::min(line->find_first_not_of(" \t"), line->size());
  if (line->size() > indent + kLongestLine) line->replace(indent + kLongestLine, std::string::npos, "...");
  return line;
}

std::string bare_code(const audit::Location& location) {
  std::string code = source_line(location).value_or("");
  code.resize(code.size() - comment(code, location.file).size());
  std::erase_if(code, [](unsigned char c) { return std::isspace(c) != 0; });
  return code;
}

std::string short_path(const std::string& file) {
  std::error_code error;
  const std::string here = std::filesystem::current_path(error).string() + "/";
  std::string_view path = file;
  if (!error && path.starts_with(here)) path.remove_prefix(here.size());
  while (path.starts_with("./")) path.remove_prefix(std::min(path.find_first_not_of('/', 1), path.size()));
  return std::string(path);
}

void apply_allow_comments(std::vector<audit::Finding>& findings) {
  for (audit::Finding& finding : findings) {
    if (!is_allowed(finding)) continue;
    finding.severity = audit::Severity::note;
    finding.evidence_lines.emplace_back("a comment on this line allows it");
    finding.evidence.push_back({"allowed", true});
  }
  std::stable_sort(findings.begin(), findings.end(),
                   [](const audit::Finding& a, const audit::Finding& b) { return a.severity > b.severity; });
}

}  // namespace samebits::report
