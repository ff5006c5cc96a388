// The report of `diff` as a page: each cause with the two programs side by side, and how the runs' distance grows.
#include <fmt/format.h>

#include "audit/report/changes/formats.h"
#include "audit/report/html/frame.h"
#include "audit/report/html/pictures.h"
#include "audit/report/source.h"
#include "audit/report/text.h"

namespace samebits::report {
namespace {

constexpr std::uint32_t kLinesAroundACause = 5;

constexpr std::string_view kSideBySideStyle = R"(main { max-width: 1320px; }
.sides { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 12px; }
)";

void add_program(html::Element parent, const changes::Explanation& explanation, std::size_t side,
                 const audit::Location& location) {
  const html::Element column = parent.add("div");
  column.add("div", "place").text(fmt::format("{}: {}", side == changes::kA ? 'A' : 'B', place(location)));
  html::add_source(column, on_disk(explanation, side, location), kLinesAroundACause);
}

void add_cause(html::Element page, const changes::Explanation& explanation, const changes::Cause& cause) {
  const std::string_view tone = cause.kind == changes::Kind::rounding ? "note" : "error";
  const html::Element card = page.add("article", fmt::format("finding {}", tone));
  const html::Element heading = card.add("h4");
  heading.add("span", fmt::format("badge {}", tone)).text(name(cause.kind));
  heading.add("span").text(cause.message);
  const html::Element sides = card.add("div", "sides message");
  for (const std::size_t side : {changes::kA, changes::kB})
    add_program(sides, explanation, side, cause.locations[side]);
  const html::Element facts = card.add("dl");
  const auto add_fact = [&](std::string_view label, const std::string& text) {
    if (text.empty()) return;
    facts.add("dt").text(label);
    facts.add("dd").text(text);
  };
  add_fact("When", occasion(cause));
  add_fact("Size", size_text(cause));
  for (const audit::Related& related : cause.related)
    add_fact("Related", place(related.location) + ": " + related.note);
}

}  // namespace

void write_html(std::ostream& out, const changes::Explanation& explanation) {
  pugi::xml_document body;
  const html::Element page = html::Element(body).add("main");
  const bool harmless = explanation.verdict == changes::Verdict::same || explanation.only_rounding();
  const html::Element banner =
      page.add("header", harmless                                              ? "verdict clean"
                         : explanation.verdict == changes::Verdict::incomplete ? "verdict warning"
                                                                               : "verdict error");
  banner.add("h1").text(name(explanation.verdict));
  banner.add("p").text(summary(explanation));
  banner.add("p", "tool")
      .text(fmt::format("A is {}; B is {}", explanation.names[changes::kA], explanation.names[changes::kB]));
  for (const std::string& setting : explanation.differing_settings)
    page.add("p", "aside").text("Setting differs: " + setting);
  if (!explanation.causes.empty()) page.add("h3").text("Causes");
  for (const changes::Cause& cause : explanation.causes) add_cause(page, explanation, cause);
  html::draw_course(page, explanation.course);
  for (const audit::Finding& finding : explanation.findings) {
    page.add("p", "aside")
        .text(fmt::format("{}: {}: {}. {}", place(finding.location), finding.rule, finding.message, finding.fix));
  }
  for (const std::string& note : explanation.notes) page.add("p", "aside").text(note);
  for (const audit::NotChecked& gap : explanation.not_checked)
    page.add("p", "aside").text(fmt::format("Not checked: {}: {}", gap.what, gap.why));
  html::write_page(out, name(explanation.verdict), body, kSideBySideStyle);
}

}  // namespace samebits::report
