#include "audit/report/source.h"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "audit/report/comments.h"
#include "audit/report/notebook.h"
#include "base/encoding.h"
#include "base/files.h"

namespace samebits::report {
namespace {

constexpr std::uintmax_t kLargestSource = std::uintmax_t{64} << 20U;
constexpr std::size_t kLongestLine = 240;

// Empty when the file is not here.
std::string text_of(const std::string& file) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(file, error)) return {};
  if (std::filesystem::file_size(file, error) > kLargestSource) return {};
  try {
    return base::decode_source(base::read_file(file));
  } catch (const std::runtime_error&) {
    return {};
  }
}

CellSource cell_at(const audit::Location& location) { return cell_source(text_of(location.file), location.cell); }

// Of its file or its cell, up to and with the line of `location`. None when that is not here, or is shorter.
std::vector<std::string> lines_through(const audit::Location& location) {
  std::istringstream text(location.cell == 0 ? text_of(location.file) : cell_at(location).text);
  std::vector<std::string> lines;
  while (lines.size() < location.line) {
    if (!std::getline(text, lines.emplace_back())) return {};
  }
  return lines;
}

SplitLine split_line(const audit::Location& location) {
  CommentSplitter splitter(location.file);
  SplitLine parts;
  for (const std::string& line : lines_through(location)) parts = splitter.split(line);
  return parts;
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

}  // namespace

std::optional<std::string> source_line(const audit::Location& location) {
  std::vector<std::string> lines = lines_through(location);
  if (lines.empty()) return std::nullopt;
  return std::move(lines.back());
}

std::optional<std::string> shown_line(const audit::Location& location) {
  std::optional<std::string> line = source_line(location);
  if (!line) return line;
  const std::size_t indent = std::min(line->find_first_not_of(" \t"), line->size());
  if (line->size() > indent + kLongestLine) line->replace(indent + kLongestLine, std::string::npos, "...");
  return line;
}

std::uint32_t line_in_file(const audit::Location& location) {
  if (location.cell == 0) return location.line;
  const std::vector<std::uint32_t> lines = cell_at(location).file_lines;
  return location.line >= 1 && location.line <= lines.size() ? lines[location.line - 1] : 0;
}

std::string bare_code(const audit::Location& location) {
  std::string code = split_line(location).code;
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
    if (!comment_allows(split_line(finding.location).comments, finding.rule)) continue;
    finding.severity = audit::Severity::note;
    finding.evidence_lines.emplace_back("a comment on this line allows it");
    finding.evidence.push_back({"allowed", true});
  }
  std::stable_sort(findings.begin(), findings.end(),
                   [](const audit::Finding& a, const audit::Finding& b) { return a.severity > b.severity; });
}

}  // namespace samebits::report
