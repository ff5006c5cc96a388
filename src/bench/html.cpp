// Each table has its chart as a last column, so that a bar stands beside its figures at any width.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "audit/report/html/frame.h"
#include "src/bench/charts_style.h"
#include "src/bench/formats.h"
#include "src/bench/sections.h"

namespace samebits::bench {
namespace {

using report::html::Element;

constexpr std::size_t kMostDots = 100;
constexpr double kNarrowestSpan = 1.05;

// Logarithmic, so that half and double are equally far from 1.
class RatioScale {
 public:
  explicit RatioScale(const std::vector<Mark>& marks) {
    for (const Mark& mark : marks) {
      for (const double dot : mark.dots) cover(dot);
      if (!mark.bar) continue;
      cover(*mark.bar * (1 + std::min(mark.whisker, 1.0)));
      cover(*mark.bar / (1 + std::min(mark.whisker, 1.0)));
    }
  }

  bool empty() const { return empty_; }
  double percent_at(double ratio) const { return std::clamp(100 * std::log(ratio / low_) / span(), 0.0, 100.0); }

  // Round ratios, outward from 1, with room for their labels.
  std::vector<double> ticks() const {
    std::vector<double> above{1.02, 1.05, 1.1, 1.2, 1.5};
    std::vector<double> below{0.98, 0.95, 0.9, 0.8, 0.7};
    for (double power = 1; power < std::max(high_, 1 / low_); power *= 10) {
      for (const double factor : {2, 5, 10}) {
        above.push_back(factor * power);
        below.push_back(1 / (factor * power));
      }
    }
    std::vector<double> ticks{1};
    for (const std::vector<double>* side : {&above, &below}) {
      double last = 1;
      for (const double tick : *side) {
        if (tick < low_ || tick > high_ || std::abs(std::log(tick / last)) < span() / 6.5) continue;
        ticks.push_back(last = tick);
      }
    }
    return ticks;
  }

 private:
  double span() const { return std::log(high_ / low_); }
  void cover(double ratio) {
    empty_ = false;
    low_ = std::min(low_, ratio);
    high_ = std::max(high_, ratio);
  }

  double low_ = 1 / kNarrowestSpan;
  double high_ = kNarrowestSpan;
  bool empty_ = true;
};

std::string in_percent(double percent) { return fmt::format("{:.2f}%", percent); }

void add_stroke(Element svg, std::string_view classes, double x1, double y1, double x2, double y2) {
  svg.add("line", classes)
      .set("x1", in_percent(x1))
      .set("y1", in_percent(y1))
      .set("x2", in_percent(x2))
      .set("y2", in_percent(y2));
}

void draw_ticks(Element cell, const RatioScale& scale) {
  const Element svg = cell.add("svg").set("aria-hidden", "true");
  for (const double tick : scale.ticks()) {
    svg.add("text", "middle")
        .set("x", in_percent(scale.percent_at(tick)))
        .set("y", 19)
        .text(fmt::format("{:g}×", tick));
  }
}

// The figures beside it say the same to a screen reader.
void draw_mark(Element cell, const Mark& mark, const RatioScale& scale) {
  const Element svg = cell.add("svg").set("aria-hidden", "true");
  for (const double tick : scale.ticks()) {
    add_stroke(svg, tick == 1 ? "axis" : "grid", scale.percent_at(tick), 0, scale.percent_at(tick), 100);
  }
  for (std::size_t i = 0; i < mark.dots.size(); i += 1 + mark.dots.size() / kMostDots) {
    svg.add("circle").set("cx", in_percent(scale.percent_at(mark.dots[i]))).set("cy", "50%").set("r", 3);
  }
  if (!mark.bar) return;
  const double start = scale.percent_at(1);
  const double end = scale.percent_at(*mark.bar);
  svg.add("rect")
      .set("x", in_percent(std::min(start, end)))
      .set("width", in_percent(std::abs(end - start)))
      .set("y", "25%")
      .set("height", "50%");
  add_stroke(svg, "whisker", scale.percent_at(*mark.bar / (1 + mark.whisker)), 50,
             scale.percent_at(*mark.bar * (1 + mark.whisker)), 50);
}

void add_section(Element page, const Section& section) {
  const RatioScale scale(section.marks);
  const bool has_dots =
      std::any_of(section.marks.begin(), section.marks.end(), [](const Mark& mark) { return !mark.dots.empty(); });
  page.add("h2").text(section.title);
  page.add("p", "caption").text(section.caption + (has_dots ? " Each dot is one of them, over the median." : ""));
  const Element table = page.add("div", "scroll").add("table", "bench");
  const auto add_cells = [&](Element row, const char* tag, const std::vector<std::string>& cells) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      row.add(tag, i >= section.first_figure && i <= section.last_figure ? "figure" : "").text(cells[i]);
    }
  };
  const Element headings = table.add("thead").add("tr");
  add_cells(headings, "th", section.table.front());
  if (!scale.empty()) draw_ticks(headings.add("th", "chart"), scale);
  const Element body = table.add("tbody");
  for (std::size_t i = 0; i < section.marks.size(); ++i) {
    const Mark& mark = section.marks[i];
    const Element row = body.add("tr", std::array{"", "clean", "error"}.at(static_cast<std::size_t>(mark.tone)));
    add_cells(row, "td", section.table[i + 1]);
    if (!scale.empty()) draw_mark(row.add("td", "chart"), mark, scale);
  }
}

void add_machine(Element page, const report::Table& machine) {
  if (machine.empty()) return;
  page.add("h2").text("Machine");
  const Element list = page.add("article").add("dl", "machine");
  for (const std::vector<std::string>& row : machine) {
    list.add("dt").text(row[0]);
    list.add("dd").text(row[1]);
  }
}

}  // namespace

void write_html(std::ostream& out, const Report& report) {
  pugi::xml_document document;
  const Element page = Element(document).add("main");
  const char* tone = report.earlier_files.empty()
                         ? "note"
                         : std::array{"clean", "error", "warning"}.at(static_cast<std::size_t>(report.status()));
  const Element banner = page.add("header", fmt::format("verdict {}", tone));
  banner.add("h1").text(headline_of(report));
  banner.add("p").text(summary_of(report));
  banner.add("p", "tool").text("samebits " SAMEBITS_VERSION);
  for (const std::string& note : report.notes) page.add("p", "aside").text(note);
  for (const Section& section : sections_of(report)) add_section(page, section);
  add_machine(page, machine_of(report));
  report::html::write_page(out, headline_of(report), document, kChartsStyle);
}

}  // namespace samebits::bench
