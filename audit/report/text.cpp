#include "audit/report/text.h"

#include <fmt/core.h>

#include <algorithm>

#include "audit/report/source.h"

namespace samebits::report {
namespace {

using audit::Severity;

constexpr std::size_t kLabelWidth = 11;
constexpr std::size_t kShortDigest = 16;
constexpr std::size_t kLongestSourceLine = 240;

Colour colour_of(Severity severity) {
  if (severity == Severity::error) return Colour::red;
  return severity == Severity::warning ? Colour::yellow : Colour::cyan;
}

void write_labelled(std::ostream& out, std::string_view label, std::string_view text, const Style& style) {
  if (text.empty()) return;
  out << style.paint(Colour::bold, fmt::format("{:>{}}", label, kLabelWidth)) << ' '
      << style.paragraph(text, kLabelWidth + 1) << '\n';
}

std::string occasion(const audit::Finding& finding) {
  std::string text = finding.step ? fmt::format("step {}", *finding.step) : "outside any step";
  if (finding.factor) text += fmt::format(", in the '{}' run", *finding.factor);
  return text;
}

std::string comparison(const RunRecord& run, const std::vector<RunRecord>& runs) {
  if (!run.succeeded()) return std::string(name(run.ending));
  if (!run.reference || !runs.at(*run.reference).succeeded()) return "";
  if (run.factor == "resume") return "covers only the steps after the restore";
  return fmt::format("{} run {}", run.digest == runs.at(*run.reference).digest ? "same as" : "differs from",
                     *run.reference);
}

void write_runs(std::ostream& out, const std::vector<RunRecord>& runs, const Style& style) {
  if (runs.empty()) return;
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
  std::vector<std::vector<std::string>> rows{{"run", "factor", "mode", "device", "threads", "digest", "results"}};
  for (const RunRecord& run : runs) {
    rows.push_back({std::to_string(rows.size() - 1), run.factor, or_dash(run.mode), or_dash(run.device),
                    run.threads ? std::to_string(*run.threads) : "-", or_dash(run.digest.substr(0, kShortDigest)),
                    comparison(run, runs)});
  }
  write_table(out, rows, style);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (runs[i].last_output.empty()) continue;
    out << "  last output of run " << i << ":\n      " << Style{}.paragraph(runs[i].last_output, 6) << '\n';
  }
}

std::string tally(const std::vector<audit::Finding>& findings) {
  std::vector<std::string> parts;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    const auto count = std::count_if(findings.begin(), findings.end(),
                                     [&](const audit::Finding& finding) { return finding.severity == severity; });
    if (count > 0) parts.push_back(counted(count, name(severity)));
  }
  return joined(parts);
}

void write_verdict(std::ostream& out, const TargetReport& target, Severity fail_on, const Style& style) {
  const Verdict outcome = verdict(target, fail_on);
  out << style.paint(Colour::bold, target.target) << ": ";
  if (outcome == Verdict::findings) {
    out << style.paint(colour_of(target.findings.front().severity), tally(target.findings));
    if (target.incomplete) out << ", and not every run finished";
  } else {
    out << style.paint(outcome == Verdict::clean ? Colour::green : Colour::yellow, name(outcome));
    if (!target.findings.empty()) out << ", " << tally(target.findings);
  }
  if (target.bad_input) out << ": " << style.paragraph(describe(*target.bad_input), 2);
  out << '\n';
}

void write_target(std::ostream& out, const TargetReport& target, Severity fail_on, const Style& style) {
  for (const audit::Finding& finding : target.findings) {
    write_text(out, finding, style);
    out << '\n';
  }
  write_runs(out, target.runs, style);
  for (const audit::NotChecked& gap : target.not_checked) {
    out << "  " << style.paint(Colour::yellow, "not checked:") << ' '
        << style.paragraph(fmt::format("{}: {}", gap.what, gap.why), 15) << '\n';
  }
  write_verdict(out, target, fail_on, style);
}

void write_totals(std::ostream& out, const Report& report, const Style& style) {
  std::vector<std::string> parts;
  for (const Verdict outcome : {Verdict::clean, Verdict::findings, Verdict::incomplete}) {
    const auto count = std::count_if(report.targets.begin(), report.targets.end(), [&](const TargetReport& target) {
      return verdict(target, report.fail_on) == outcome;
    });
    if (count > 0)
      parts.push_back(fmt::format("{} {}{}", count, outcome == Verdict::findings ? "with " : "", name(outcome)));
  }
  out << style.paint(Colour::bold, fmt::format("{}: {}", counted(report.targets.size(), "target"), joined(parts)))
      << '\n';
}

}  // namespace

std::string place(const audit::Location& location) {
  std::string text = short_path(location.file);
  if (text.empty()) return "(unknown place)";
  return location.line == 0 ? text : fmt::format("{}:{}", text, location.line);
}

void write_source_line(std::ostream& out, const audit::Location& location, const Style& style) {
  std::optional<std::string> line = source_line(location);
  if (!line) return;
  line->erase(0, line->find_first_not_of(" \t"));
  if (line->size() > kLongestSourceLine) line->replace(kLongestSourceLine, std::string::npos, "...");
  out << style.paint(Colour::dim, fmt::format("{:>{}} |", location.line, kLabelWidth - 2)) << ' ' << printable(*line)
      << '\n';
}

void write_text(std::ostream& out, const audit::Finding& finding, const Style& style) {
  out << style.paint(Colour::bold, place(finding.location) + ":") << ' '
      << style.paint(colour_of(finding.severity), fmt::format("{}: {}", name(finding.severity), finding.rule)) << '\n';
  write_source_line(out, finding.location, style);
  write_labelled(out, "what:", finding.message, style);
  write_labelled(out, "when:", occasion(finding), style);
  for (const audit::Related& related : finding.related) {
    write_labelled(out, "related:", fmt::format("{}: {}", place(related.location), related.note), style);
    if (related.location != finding.location) write_source_line(out, related.location, style);
  }
  write_labelled(out, "evidence:", joined(finding.evidence_lines, "\n"), style);
  write_labelled(out, "why:", finding.why, style);
  write_labelled(out, "fix:", finding.fix, style);
}

void write_text(std::ostream& out, const Report& report, const Style& style) {
  const bool several = report.targets.size() > 1;
  for (const TargetReport& target : report.targets) {
    if (several) out << style.paint(Colour::bold, "== " + target.target) << '\n';
    write_target(out, target, report.fail_on, style);
    if (several) out << '\n';
  }
  if (several) write_totals(out, report, style);
}

}  // namespace samebits::report
