#include <fmt/format.h>

#include <algorithm>

#include "audit/report/formats.h"
#include "audit/report/html/frame.h"
#include "audit/report/html/pictures.h"
#include "audit/report/source.h"
#include "audit/report/text.h"
#include "audit/report/wording.h"

namespace samebits::report {
namespace {

using audit::Severity;
using html::add_source;
using html::Element;

constexpr std::uint32_t kContextLines = 2;
constexpr std::size_t kMostMetrics = 24;

// The class that colours it.
std::string_view tone(const TargetReport& target, Severity fail_on) {
  if (target.bad_input) return "error";
  const Verdict result = verdict(target, fail_on);
  if (result == Verdict::findings) return name(target.findings.front().severity);
  return result == Verdict::clean ? "clean" : "warning";
}

void add_badge(Element parent, std::string_view tone, std::string_view text) {
  parent.add("span", fmt::format("badge {}", tone)).text(text);
}

void add_verdict(Element page, const Report& report) {
  const Status result = status(report);
  const bool all_clean = std::all_of(report.targets.begin(), report.targets.end(), [&](const TargetReport& target) {
    return verdict(target, report.fail_on) == Verdict::clean;
  });
  const Element banner = page.add(
      "header", result >= Status::failed ? "verdict error" : (all_clean ? "verdict clean" : "verdict warning"));
  banner.add("h1").text(headline(result));
  banner.add("p").text(totals(report));
  banner.add("p", "tool").text(fmt::format("samebits {}, failing on {}s", SAMEBITS_VERSION, name(report.fail_on)));
}

Element add_table(Element parent, std::string_view classes, const std::vector<std::string>& headings) {
  const Element table = parent.add("div", "scroll").add("table", classes);
  const Element row = table.add("thead").add("tr");
  for (const std::string& heading : headings) row.add("th").text(heading);
  return table.add("tbody");
}

void add_overview(Element page, const Report& report) {
  const Element body = add_table(page, "targets", {"target", "verdict", "rules", "runs", "not checked"});
  for (std::size_t i = 0; i < report.targets.size(); ++i) {
    const TargetReport& target = report.targets[i];
    std::vector<std::string> rules;
    for (const audit::Finding& finding : target.findings) {
      if (std::find(rules.begin(), rules.end(), finding.rule) == rules.end()) rules.push_back(finding.rule);
    }
    const Element row = body.add("tr");
    row.add("td").add("a").set("href", fmt::format("#target-{}", i)).text(target.target);
    add_badge(row.add("td"), tone(target, report.fail_on), outcome(target, report.fail_on));
    row.add("td").text(joined(rules));
    row.add("td").text(std::to_string(target.runs.size()));
    row.add("td").text(std::to_string(target.not_checked.size()));
  }
}

std::string_view run_class(const RunRecord& run, const std::vector<RunRecord>& runs) {
  if (!run.succeeded()) return "failed";
  if (!run.reference || run.factor == "resume") return "";
  return run.digest == runs.at(*run.reference).digest ? "same" : "differs";
}

void add_runs(Element section, const std::vector<RunRecord>& runs) {
  if (runs.empty()) return;
  const Table rows = run_table(runs);
  const Element body = add_table(section, "runs", rows.front());
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const Element row = body.add("tr", run_class(runs[i], runs));
    for (const std::string& cell : rows[i + 1]) row.add("td").text(cell);
  }
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (runs[i].last_output.empty()) continue;
    const Element details = section.add("details");
    details.add("summary").text(fmt::format("Last output of run {}", i));
    details.add("pre", "output").lines(runs[i].last_output);
  }
}

void add_finding(Element section, const audit::Finding& finding) {
  const Element card = section.add("article", fmt::format("finding {}", name(finding.severity)));
  const Element title = card.add("h4");
  add_badge(title, name(finding.severity), name(finding.severity));
  title.add("span").text(finding.rule);
  title.add("span", "place").text(place(finding.location));
  card.add("p", "message").text(finding.message);
  add_source(card, finding.location, kContextLines);

  const Element list = card.add("dl");
  const auto entry = [&](const char* label) {
    list.add("dt").text(label);
    return list.add("dd");
  };
  entry("When").text(occasion(finding));
  for (const audit::Related& related : finding.related) {
    const Element item = entry("Related");
    item.text(related.note + " ").add("span", "place").text(place(related.location));
    if (related.location != finding.location) add_source(item, related.location, 0);
  }
  if (!finding.evidence_lines.empty()) {
    const Element evidence = entry("Evidence");
    for (const std::string& line : finding.evidence_lines) evidence.add("div").text(line);
  }
  if (!finding.why.empty()) entry("Why").text(finding.why);
  if (!finding.fix.empty()) entry("Fix").set("class", "fix").text(finding.fix);
  html::draw_overlap(card, finding);
}

void add_metrics(Element section, const TargetReport& target) {
  if (target.metrics.empty()) return;
  section.add("h3").text("Metrics");
  const Element grid = section.add("div", "metrics");
  const std::size_t shown = std::min(target.metrics.size(), kMostMetrics);
  for (std::size_t i = 0; i < shown; ++i) html::draw_metric(grid, target.metrics[i], target.runs);
  if (shown == target.metrics.size()) return;
  section.add("p", "aside")
      .text(fmt::format("Not drawn: {}, in which the runs part no earlier or not at all.",
                        counted(target.metrics.size() - shown, "more metric")));
}

void add_target(Element section, const TargetReport& target, Severity fail_on) {
  const Element title = section.add("h2");
  title.add("span").text(target.target);
  add_badge(title, tone(target, fail_on), outcome(target, fail_on));
  if (target.bad_input) section.add("pre", "output").lines(describe(*target.bad_input));
  add_runs(section, target.runs);
  if (target.coverage) {
    const Element line = section.add("p", "aside");
    line.add("strong").text("Covered: ");
    line.text(describe(*target.coverage));
  }
  for (const audit::NotChecked& gap : target.not_checked) {
    const Element line = section.add("p", "aside");
    line.add("strong").text("Not checked: ");
    line.text(gap.what + ": " + gap.why);
  }
  if (!target.findings.empty()) section.add("h3").text("Findings");
  for (const audit::Finding& finding : target.findings) add_finding(section, finding);
  add_metrics(section, target);
}

}  // namespace

void write_html(std::ostream& out, const Report& report) {
  pugi::xml_document document;
  const Element page = Element(document).add("main");
  add_verdict(page, report);
  if (report.targets.size() > 1) add_overview(page, report);
  for (std::size_t i = 0; i < report.targets.size(); ++i) {
    add_target(page.add("section").set("id", fmt::format("target-{}", i)), report.targets[i], report.fail_on);
  }
  html::write_page(out, headline(status(report)), document);
}

}  // namespace samebits::report
