// The report of `diff` as text, JSON and Markdown.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "audit/findings/wording.h"
#include "audit/report/changes/formats.h"
#include "audit/report/json.h"
#include "audit/report/markdown.h"
#include "audit/report/source.h"
#include "audit/report/text.h"

namespace samebits::report {
namespace {

using changes::kA;
using changes::kB;

Json step_json(const changes::Cause& cause) { return cause.moment.first < 0 ? Json() : Json(cause.moment.first); }

Json cause_json(const changes::Cause& cause) {
  Json related = Json::array();
  for (const audit::Related& one : cause.related) related.push_back(json_of(one));
  return {{"kind", name(cause.kind)},
          {"op", cause.op},
          {"step", step_json(cause)},
          {"message", cause.message},
          {"location", json_of(cause.locations[kB])},
          {"reference_location", json_of(cause.locations[kA])},
          {"module", cause.module.empty() ? Json() : Json(cause.module)},
          {"size", cause.size ? json_of(*cause.size) : Json()},
          {"related", std::move(related)}};
}

}  // namespace

std::string_view name(changes::Kind kind) {
  return std::array{"rounding", "computation", "draws", "data"}.at(static_cast<std::size_t>(kind));
}

std::string_view name(changes::Verdict verdict) {
  return std::array{"same", "different", "incomplete"}.at(static_cast<std::size_t>(verdict));
}

std::string summary(const changes::Explanation& explanation) {
  if (explanation.verdict == changes::Verdict::same) return "the runs agree";
  if (explanation.verdict == changes::Verdict::incomplete) {
    return explanation.cut_short ? "a trace is cut short; up to there the runs agree"
                                 : "the runs could not be compared in full";
  }
  if (explanation.only_rounding())
    return fmt::format("the same within rounding ({})", counted(explanation.causes.size(), "cause"));
  const std::size_t rounding = std::ranges::count(explanation.causes, changes::Kind::rounding, &changes::Cause::kind);
  if (!explanation.searched_all) return counted(explanation.causes.size(), "cause") + " found, and there may be more";
  const std::string real = counted(explanation.causes.size() - rounding, "cause") + " beyond rounding";
  return rounding == 0 ? real : fmt::format("{}, and {} of rounding", real, rounding);
}

std::string occasion(const changes::Cause& cause) {
  const std::string when = cause.moment.first < 0 ? "in the set-up" : fmt::format("from step {}", cause.moment.first);
  return cause.module.empty() ? when : fmt::format("{}, in the module {}", when, cause.module);
}

std::string size_text(const changes::Cause& cause) {
  if (!cause.size || *cause.size == 0) return "";
  return fmt::format(
      "{} about {:.1e} of their norm",
      cause.kind == changes::Kind::rounding ? "the values have rounding errors of" : "the values differ by",
      *cause.size);
}

audit::Location on_disk(const changes::Explanation& explanation, std::size_t side, const audit::Location& location) {
  return {location.file.empty() ? "" : (explanation.folders[side] / location.file).string(), location.line,
          location.cell};
}

void write_text(std::ostream& out, const changes::Explanation& explanation, const Style& style) {
  out << style.paint(Colour::dim, fmt::format("A is {}; B is {}", explanation.names[kA], explanation.names[kB]))
      << '\n';
  for (const std::string& setting : explanation.differing_settings)
    out << style.paint(Colour::dim, "setting differs:") << ' ' << printable(setting) << '\n';
  out << '\n';
  for (const changes::Cause& cause : explanation.causes) {
    out << style.paint(Colour::bold, place(cause.locations[kB]) + ":") << ' '
        << style.paint(cause.kind == changes::Kind::rounding ? Colour::cyan : Colour::red, name(cause.kind)) << '\n';
    write_source_line(out, on_disk(explanation, kB, cause.locations[kB]), style);
    write_labelled(out, "what:", cause.message, style);
    write_labelled(out, "when:", occasion(cause), style);
    write_labelled(out, "size:", size_text(cause), style);
    if (!cause.locations[kA].file.empty()) write_labelled(out, "in A:", place(cause.locations[kA]), style);
    write_source_line(out, on_disk(explanation, kA, cause.locations[kA]), style);
    for (const audit::Related& related : cause.related)
      write_labelled(out, "related:", fmt::format("{}: {}", place(related.location), related.note), style);
    out << '\n';
  }
  for (const audit::Finding& finding : explanation.findings) {
    write_text(out, finding, style);
    out << '\n';
  }
  for (const std::string& note : explanation.notes) out << "  " << style.paragraph(note, 2) << '\n';
  for (const audit::NotChecked& gap : explanation.not_checked) {
    out << "  " << style.paint(Colour::yellow, "not checked:") << ' '
        << style.paragraph(fmt::format("{}: {}", gap.what, gap.why), 15) << '\n';
  }
  const bool harmless = explanation.verdict == changes::Verdict::same || explanation.only_rounding();
  const Colour colour = harmless                                              ? Colour::green
                        : explanation.verdict == changes::Verdict::incomplete ? Colour::yellow
                                                                              : Colour::red;
  out << style.paint(colour, name(explanation.verdict)) << ": " << summary(explanation) << '\n';
}

void write_json(std::ostream& out, const changes::Explanation& explanation) {
  Json causes = Json::array();
  Json findings = Json::array();
  Json gaps = Json::array();
  Json distances = Json::array();
  for (const changes::Cause& cause : explanation.causes) causes.push_back(cause_json(cause));
  for (const audit::Finding& finding : explanation.findings) findings.push_back(json_of(finding));
  for (const audit::NotChecked& gap : explanation.not_checked) gaps.push_back({{"what", gap.what}, {"why", gap.why}});
  for (const changes::Course::Point& point : explanation.course.points) {
    if (point.distance) distances.push_back({{"step", point.step}, {"distance", json_of(*point.distance)}});
  }
  const bool found = !causes.empty();
  write_document(out, {{"verdict", name(explanation.verdict)},
                       {"causes", causes},
                       {"only_rounding", explanation.only_rounding()},
                       {"cut_short", explanation.cut_short},
                       {"differing_settings", explanation.differing_settings},
                       {"step", found ? causes[0]["step"] : Json()},
                       {"location", found ? causes[0]["location"] : Json()},
                       {"summary", found ? explanation.causes[0].message : summary(explanation)},
                       {"findings", findings},
                       {"notes", explanation.notes},
                       {"not_checked", gaps},
                       {"distances", distances}});
}

void write_markdown(std::ostream& out, const changes::Explanation& explanation) {
  using markdown::escaped;
  using markdown::item;
  out << fmt::format("# samebits diff: {}: {}\n\n", name(explanation.verdict), summary(explanation))
      << item("A", explanation.names[kA]) << item("B", explanation.names[kB]);
  for (const std::string& setting : explanation.differing_settings) out << item("Setting differs", setting);
  for (const std::string& note : explanation.notes) out << item("Note", note);
  for (const audit::NotChecked& gap : explanation.not_checked) out << item("Not checked", gap.what + ": " + gap.why);
  for (const changes::Cause& cause : explanation.causes) {
    out << fmt::format("\n## {} at {}\n\n", name(cause.kind), escaped(place(cause.locations[kB])));
    std::vector<std::string> lines;
    for (const std::size_t side : {kA, kB}) {
      if (const std::optional<std::string> line = shown_line(on_disk(explanation, side, cause.locations[side]))) {
        lines.push_back(
            fmt::format("{} {:>4} | {}", side == kA ? 'A' : 'B', cause.locations[side].line, printable(*line)));
      }
    }
    if (!lines.empty()) out << markdown::code_block(joined(lines, "\n"));
    out << item("What", cause.message) << item("When", occasion(cause)) << item("Size", size_text(cause));
    if (!cause.locations[kA].file.empty()) out << item("In A", place(cause.locations[kA]));
    for (const audit::Related& related : cause.related)
      out << item("Related", place(related.location) + ": " + related.note);
  }
  for (const audit::Finding& finding : explanation.findings) out << '\n' << markdown::section(finding);
}

}  // namespace samebits::report
