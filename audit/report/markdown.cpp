#include "audit/report/markdown.h"

#include <fmt/format.h>

#include <algorithm>

#include "audit/report/formats.h"
#include "audit/report/source.h"
#include "audit/report/text.h"
#include "audit/report/wording.h"

namespace samebits::report {
namespace {

using markdown::code_block;
using markdown::escaped;
using markdown::item;
using markdown::table;

// GitHub drops a job summary of more than 1 MiB.
constexpr std::size_t kMostBytes = 1'000'000;

bool is_markup(std::string_view line, std::size_t i) {
  const auto in_word = [&](std::size_t at) {
    return at < line.size() && std::isalnum(static_cast<unsigned char>(line[at])) != 0;
  };
  if (line[i] == '_') return i == 0 || !in_word(i - 1) || !in_word(i + 1);
  const bool starts_link = line.substr(i).starts_with("://") || line.substr(0, i + 1).ends_with("www.");
  return starts_link || std::string_view("\\`*[]<>|&#~$").find(line[i]) != std::string_view::npos;
}

std::string section(const TargetReport& target, audit::Severity fail_on) {
  std::string text = fmt::format("## {}: {}\n\n", escaped(target.target), outcome(target, fail_on));
  if (target.bad_input) text += item("Bad input", describe(*target.bad_input));
  if (target.coverage) text += item("Covered", describe(*target.coverage));
  for (const audit::NotChecked& gap : target.not_checked) text += item("Not checked", gap.what + ": " + gap.why);
  if (!text.ends_with("\n\n")) text += '\n';
  if (!target.runs.empty()) {
    text += fmt::format("<details><summary>{}</summary>\n\n{}", counted(target.runs.size(), "run"),
                        table(run_table(target.runs)));
    for (std::size_t row = 0; row < target.runs.size(); ++row) {
      const std::string& output = target.runs[row].last_output;
      if (output.empty()) continue;
      text += fmt::format("Last output of run {}:\n\n{}", row, code_block(Style{}.paragraph(output, 0)));
    }
    text += "</details>\n\n";
  }
  for (const audit::Finding& finding : target.findings) text += markdown::section(finding);
  return text;
}

}  // namespace

// The fence is longer than any run of backticks in it.
std::string markdown::code_block(const std::string& text) {
  std::string fence = "```";
  while (text.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}text\n{1}\n{0}\n\n", fence, text);
}

std::string markdown::item(std::string_view label, std::string_view text) {
  return text.empty() ? "" : fmt::format("- **{}:** {}\n", label, escaped(text));
}

std::string markdown::section(const audit::Finding& finding) {
  std::string text = fmt::format("### {}: {} at {}\n\n", name(finding.severity), escaped(finding.rule),
                                 escaped(place(finding.location)));
  if (const std::optional<std::string> line = shown_line(finding.location)) {
    text += code_block(fmt::format("{} | {}", finding.location.line, printable(*line)));
  }
  text += item("What", finding.message) + item("When", occasion(finding));
  for (const audit::Related& related : finding.related) {
    text += item("Related", place(related.location) + ": " + related.note);
  }
  for (const std::string& line : finding.evidence_lines) text += item("Evidence", line);
  return text + item("Why", finding.why) + item("Fix", finding.fix) + '\n';
}

// Mail addresses and mentions are found after parsing, so only a comment breaks them up.
std::string markdown::escaped(std::string_view text) {
  const std::string line = printable(text);
  std::string result;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (is_markup(line, i)) result += '\\';
    result += line[i];
    if (line[i] == '@') result += "<!-- -->";
  }
  return result;
}

std::string markdown::table(const Table& rows) {
  std::string text;
  for (const auto& row : rows) {
    for (const std::string& cell : row) text += "| " + escaped(cell) + " ";
    text += "|\n";
    if (&row != rows.data()) continue;
    for (std::size_t i = 0; i < row.size(); ++i) text += "|---";
    text += "|\n";
  }
  return text + '\n';
}

void write_markdown(std::ostream& out, const Report& report) {
  std::string text = fmt::format("# samebits: {}\n\n{}\n\n", headline(status(report)), totals(report));
  // What needs attention comes first, so that it is the last to be left out.
  std::vector<const TargetReport*> targets;
  targets.reserve(report.targets.size());
  for (const TargetReport& target : report.targets) targets.push_back(&target);
  std::stable_partition(targets.begin(), targets.end(),
                        [&](const TargetReport* target) { return verdict(*target, report.fail_on) != Verdict::clean; });

  std::size_t left_out = 0;
  const auto add = [&](const std::string& part) {
    const bool fits = text.size() + part.size() <= kMostBytes;
    if (fits) text += part;
    return fits;
  };
  Table overview{{"target", "verdict"}};
  for (const TargetReport* target : targets) overview.push_back({target->target, outcome(*target, report.fail_on)});
  if (targets.size() > 1) add(table(overview));
  for (const TargetReport* target : targets) left_out += add(section(*target, report.fail_on)) ? 0 : 1;
  out << text;
  if (left_out > 0) out << "**No room for " << counted(left_out, "target") << ".** The other formats hold them all.\n";
}

}  // namespace samebits::report
