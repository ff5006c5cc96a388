#include "audit/report/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "audit/report/source.h"
#include "audit/report/wording.h"

namespace samebits::report {
namespace {

using audit::Severity;

constexpr std::size_t kLabelWidth = 11;

Colour colour_of(Severity severity) {
  if (severity == Severity::error) return Colour::red;
  return severity == Severity::warning ? Colour::yellow : Colour::cyan;
}

using Gaps = std::vector<audit::NotChecked>;

bool lists(const Gaps& gaps, const audit::NotChecked& wanted) {
  return std::ranges::any_of(
      gaps, [&](const audit::NotChecked& gap) { return gap.what == wanted.what && gap.why == wanted.why; });
}

// What went unchecked in every one of several targets. A target with bad input was not audited, and does not count.
Gaps shared_gaps(const Report& report) {
  Gaps shared;
  std::size_t audited = 0;
  for (const TargetReport& target : report.targets) {
    if (target.bad_input) continue;
    if (audited++ == 0) shared = target.not_checked;
    std::erase_if(shared, [&](const audit::NotChecked& gap) { return !lists(target.not_checked, gap); });
  }
  return audited > 1 ? shared : Gaps();
}

void write_gap(std::ostream& out, std::size_t indent, std::string_view label, const audit::NotChecked& gap,
               const Style& style) {
  out << std::string(indent, ' ') << style.paint(Colour::yellow, label) << ' '
      << style.paragraph(fmt::format("{}: {}", gap.what, gap.why), indent + label.size() + 1) << '\n';
}

void write_own_gaps(std::ostream& out, const TargetReport& target, const Gaps& shared, const Style& style) {
  for (const audit::NotChecked& gap : target.not_checked) {
    if (!lists(shared, gap)) write_gap(out, 2, "not checked:", gap, style);
  }
}

std::string verdict_line(const TargetReport& target, Severity fail_on, const Style& style) {
  const Verdict result = verdict(target, fail_on);
  Colour colour = result == Verdict::clean ? Colour::green : Colour::yellow;
  if (result == Verdict::findings) colour = colour_of(target.findings.front().severity);
  return style.paint(Colour::bold, target.target) + ": " + style.paint(colour, outcome(target, fail_on)) +
         (target.bad_input ? ": " + style.paragraph(describe(*target.bad_input), 2) : "");
}

bool fits_one_line(const TargetReport& target, Severity fail_on) {
  return verdict(target, fail_on) == Verdict::clean && target.findings.empty() && runs_agree(target.runs);
}

void write_one_line(std::ostream& out, const TargetReport& target, Severity fail_on, const Style& style) {
  out << verdict_line(target, fail_on, style) << " (" << counted(target.runs.size(), "run")
      << (target.coverage ? "; covered: " + describe(*target.coverage) : "") << ")\n";
}

void write_details(std::ostream& out, const TargetReport& target, Detail detail, const Style& style) {
  for (const audit::Finding& finding : target.findings) {
    write_text(out, finding, style);
    out << '\n';
  }
  std::vector<RunRecord> runs = target.runs;
  // The baseline's traceback has just scrolled by, and its cause is listed below.
  if (!runs.empty() && runs.front().ending == Ending::crashed && !runs.front().failure.location.file.empty()) {
    runs.front().last_output.clear();
  }
  if (detail == Detail::verbose || !runs_agree(runs)) write_runs(out, runs, style);
  if (target.coverage) out << "  covered: " << style.paragraph(describe(*target.coverage), 11) << '\n';
}

}  // namespace

// A line break in `text` can only come from a name, and is escaped.
void write_labelled(std::ostream& out, std::string_view label, std::string_view text, const Style& style) {
  if (text.empty()) return;
  out << style.paint(Colour::bold, fmt::format("{:>{}}", label, kLabelWidth)) << ' '
      << style.paragraph(printable(text), kLabelWidth + 1) << '\n';
}

std::string place(const audit::Location& location) {
  const audit::Location shown{short_path(location.file), location.line, location.cell};
  return shown.file.empty() ? "(unknown place)" : shown.text();
}

void write_runs(std::ostream& out, const std::vector<RunRecord>& runs, const Style& style) {
  if (runs.empty()) return;
  write_table(out, run_table(runs), style);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (runs[i].last_output.empty()) continue;
    out << "  last output of run " << i << ":\n      " << Style{}.paragraph(runs[i].last_output, 6) << '\n';
  }
}

void write_source_line(std::ostream& out, const audit::Location& location, const Style& style) {
  std::optional<std::string> line = shown_line(location);
  if (!line) return;
  line->erase(0, line->find_first_not_of(" \t"));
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
  for (const std::string& line : finding.evidence_lines) {
    write_labelled(out, &line == finding.evidence_lines.data() ? "evidence:" : "", line, style);
  }
  write_labelled(out, "why:", finding.why, style);
  write_labelled(out, "fix:", finding.fix, style);
}

void write_text(std::ostream& out, const Report& report, const Style& style, Detail detail) {
  const bool several = report.targets.size() > 1;
  const Gaps shared = detail == Detail::verbose ? Gaps() : shared_gaps(report);
  bool after_one_line = false;
  for (const TargetReport& target : report.targets) {
    const bool one_line = detail == Detail::brief && fits_one_line(target, report.fail_on);
    if (one_line) {
      write_one_line(out, target, report.fail_on, style);
      write_own_gaps(out, target, shared, style);
    } else {
      if (several) out << (after_one_line ? "\n" : "") << style.paint(Colour::bold, "== " + target.target) << '\n';
      write_details(out, target, detail, style);
      write_own_gaps(out, target, shared, style);
      out << verdict_line(target, report.fail_on, style) << (several ? "\n\n" : "\n");
    }
    after_one_line = one_line;
  }
  if (!several) return;
  if (after_one_line) out << '\n';
  for (const audit::NotChecked& gap : shared) write_gap(out, 0, "not checked in any target:", gap, style);
  out << style.paint(Colour::bold, totals(report)) << '\n';
}

}  // namespace samebits::report
