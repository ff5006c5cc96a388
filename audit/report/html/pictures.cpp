#include "audit/report/html/pictures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

namespace samebits::report::html {
namespace {

// The plot inside a chart, in the units of its view box.
constexpr double kWidth = 480;
constexpr double kHeight = 230;
constexpr double kLeft = 62;
constexpr double kRight = 462;
constexpr double kTop = 22;
constexpr double kBottom = 194;
constexpr double kZeroRow = 18;  // below a logarithmic axis, for a distance of 0

constexpr std::size_t kColours = 6;  // as in page.css
constexpr std::size_t kMostDots = 30;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Extent {
  double low = kInfinity;
  double high = -kInfinity;

  void cover(double value) {
    if (!std::isfinite(value)) return;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  bool empty() const { return low > high; }
};

// Maps values to coordinates. Long doubles hold the span of any two doubles.
class Axis {
 public:
  static Axis linear(Extent extent, double from, double to, long double least_span) {
    if (extent.empty()) extent = {0, 1};
    Axis axis(extent.low, extent.high, from, to);
    const long double missing = least_span - (axis.high_ - axis.low_);
    if (missing > 0) axis = Axis(axis.low_ - missing / 2, axis.high_ + missing / 2, from, to);
    const long double rough = (axis.high_ - axis.low_) / 5;
    axis.tick_ = std::pow(10.0L, std::floor(std::log10(rough)));
    for (const long double factor : {2.0L, 2.5L, 2.0L}) axis.tick_ *= axis.tick_ < rough ? factor : 1;
    return axis;
  }

  static Axis counting(Extent extent, double from, double to) {
    Axis axis = linear(extent, from, to, 1);
    axis.tick_ = std::max(axis.tick_, 1.0L);
    axis.whole_ = true;
    return axis;
  }

  static Axis logarithmic(Extent extent, double from, double to) {
    const double low = std::floor(std::log10(extent.low));
    Axis axis(low, std::max(std::ceil(std::log10(extent.high)), low + 1), from, to);
    axis.tick_ = std::ceil((axis.high_ - axis.low_) / 5);
    axis.logarithmic_ = true;
    return axis;
  }

  double at(double value) const {
    if (!logarithmic_) return position(value);
    return value > 0 ? position(std::log10(value)) : from_ + kZeroRow;
  }

  std::vector<std::pair<double, std::string>> ticks() const {
    std::vector<std::pair<double, std::string>> ticks;
    const long double first = std::ceil(low_ / tick_);
    for (int i = 0; i <= 5 && (first + i) * tick_ <= high_ + tick_ * 1e-6L; ++i) {
      const auto value = static_cast<double>((first + i) * tick_) + 0.0;  // never -0
      ticks.emplace_back(position(value), logarithmic_ ? fmt::format("1e{:.0f}", value)
                                          : whole_     ? fmt::format("{:.0f}", value)
                                                       : fmt::format("{:.5g}", value));
    }
    return ticks;
  }

 private:
  Axis(long double low, long double high, double from, double to) : low_(low), high_(high), from_(from), to_(to) {}
  double position(double value) const {
    return from_ + (to_ - from_) * static_cast<double>((value - low_) / (high_ - low_));
  }

  long double low_;
  long double high_;
  long double tick_ = 1;
  double from_;
  double to_;
  bool logarithmic_ = false;
  bool whole_ = false;
};

Element add_svg(Element figure, double width, double height, std::string_view description) {
  return figure.add("svg")
      .set("viewBox", fmt::format("0 0 {} {}", width, height))
      .set("role", "img")
      .set("aria-label", description);
}

void add_label(Element svg, std::string_view classes, double x, double y, std::string_view text) {
  svg.add("text", classes).set("x", x).set("y", y).text(text);
}

void add_line(Element svg, std::string_view classes, double x1, double y1, double x2, double y2) {
  svg.add("line", classes).set("x1", x1).set("y1", y1).set("x2", x2).set("y2", y2);
}

std::string step_name(std::int64_t step) { return step < 0 ? "the set-up" : fmt::format("step {}", step); }
std::string colour(std::size_t curve) { return fmt::format("c{}", curve % kColours); }

class Chart {
 public:
  Chart(Element parent, std::string_view classes, std::string_view caption, const Axis& x, const Axis& y)
      : svg_(framed(parent.add("figure", classes), caption)), x_(x), y_(y) {
    for (const auto& [position, label] : y.ticks()) add_level(position, label);
    for (const auto& [position, label] : x.ticks()) {
      add_line(svg_, "axis", position, kBottom, position, kBottom + 4);
      add_label(svg_, "middle", position, kBottom + 16, label);
    }
    add_line(svg_, "axis", kLeft, kBottom, kRight, kBottom);
    add_label(svg_, "middle", (kLeft + kRight) / 2, kHeight - 4, "step");
  }

  void add_level(double y, std::string_view label) const {
    add_line(svg_, "grid", kLeft, y, kRight, y);
    add_label(svg_, "end", kLeft - 6, y + 3.5, label);
  }

  // Each column of the plot keeps its lowest and its highest point, so the size is bounded and no spike is lost.
  void plot(const std::vector<Point>& points, const std::string& classes) const {
    std::string line;
    std::string not_finite;
    bool pen_down = false;
    for (auto point = points.begin(); point != points.end();) {
      const double x = std::round(x_.at(point->step));
      const Point* lowest = nullptr;
      const Point* highest = nullptr;
      bool broken = false;
      for (; point != points.end() && std::round(x_.at(point->step)) == x; ++point) {
        broken |= !std::isfinite(point->value);
        if (!std::isfinite(point->value)) continue;
        if (lowest == nullptr || point->value < lowest->value) lowest = &*point;
        if (highest == nullptr || point->value > highest->value) highest = &*point;
      }
      if (broken) not_finite += fmt::format("M{} {}v5", x, kTop - 6);
      if (lowest != nullptr) {
        line += fmt::format("{}{} {:.1f}V{:.1f}", pen_down ? 'L' : 'M', x, y_.at(std::min(lowest, highest)->value),
                            y_.at(std::max(lowest, highest)->value));
      }
      pen_down = lowest != nullptr;
    }
    if (!line.empty()) svg_.add("path", "curve " + classes).set("d", line);
    if (!not_finite.empty()) svg_.add("path", "not-finite " + classes).set("d", not_finite);
    if (points.size() > kMostDots) return;
    for (const Point& point : points) {
      if (!std::isfinite(point.value)) continue;
      svg_.add("circle", classes).set("cx", std::round(x_.at(point.step))).set("cy", y_.at(point.value)).set("r", 2);
    }
  }

  // Only the earliest has a label; the legend has them all.
  void mark_partings(const std::set<std::int64_t>& steps) const {
    for (const std::int64_t step : steps) add_line(svg_, "parting", x_.at(step), kTop - 8, x_.at(step), kBottom);
    if (steps.empty()) return;
    const double x = x_.at(*steps.begin());
    add_label(svg_, x > kWidth / 2 ? "parting end" : "parting", x, kTop - 12,
              "the runs part at " + step_name(*steps.begin()));
  }

 private:
  static Element framed(Element figure, std::string_view caption) {
    figure.add("figcaption").text(caption);
    return add_svg(figure, kWidth, kHeight, caption);
  }

  Element svg_;
  Axis x_;
  Axis y_;
};

Axis value_axis(Extent values) {
  if (!values.empty() && values.low > 0 && values.high / values.low > 1000) {
    return Axis::logarithmic(values, kBottom, kTop);
  }
  const long double size = values.empty() ? 0 : std::max(std::abs(values.low), std::abs(values.high));
  return Axis::linear(values, kBottom - 4, kTop, size > 0 ? size / 500 : 1);
}

void add_legend(Element parent, const MetricHistory& metric, const std::vector<RunRecord>& runs) {
  const Element legend = parent.add("ul", "legend");
  for (std::size_t i = 0; i < metric.curves.size(); ++i) {
    const Curve& curve = metric.curves[i];
    std::vector<std::string> names;
    names.reserve(curve.runs.size());
    for (const std::size_t row : curve.runs) names.push_back(fmt::format("{} ({})", row, runs.at(row).factor));
    const Element entry = legend.add("li");
    entry.add("span", "swatch " + colour(i));
    entry.text(fmt::format("run{} {}", names.size() > 1 ? "s" : "", joined(names)));
    if (names.size() > 1) entry.text(", with the same bits");
    if (curve.parts_at) {
      entry.text(": ").add("strong").text(
          fmt::format("parts from run {} at {}", *runs.at(curve.runs.front()).reference, step_name(*curve.parts_at)));
    }
    const auto bad = std::find_if(curve.values.begin(), curve.values.end(),
                                  [](const Point& point) { return !std::isfinite(point.value); });
    if (bad != curve.values.end()) entry.text("; first not finite at " + step_name(bad->step) + ", marked on top");
  }
}

template <class T>
const T* fact(const audit::Finding& finding, const std::string& name) {
  for (const audit::Fact& candidate : finding.evidence) {
    if (candidate.name == name) return std::get_if<T>(&candidate.value);
  }
  return nullptr;
}

}  // namespace

void draw_metric(Element parent, const MetricHistory& metric, const std::vector<RunRecord>& runs) {
  Extent steps;
  Extent values;
  Extent distances;
  std::set<std::int64_t> partings;
  for (const Curve& curve : metric.curves) {
    for (const Point& point : curve.values) {
      steps.cover(point.step);
      values.cover(point.value);
    }
    for (const Point& point : curve.distance) {
      if (point.value > 0) distances.cover(point.value);
    }
    if (!curve.parts_at) continue;
    partings.insert(*curve.parts_at);
    steps.cover(*curve.parts_at);
  }
  const Element card = parent.add("article", partings.empty() ? "metric" : "metric parted");
  card.add("h4").text(metric.name);
  const Element figures = card.add("div", "figures");
  const Axis x = Axis::counting(steps, kLeft, kRight);

  const Chart curves(figures, "curves", metric.averaged ? "Mean of the values at each step" : "Value at each step", x,
                     value_axis(values));
  for (std::size_t i = 0; i < metric.curves.size(); ++i) {
    curves.plot(metric.curves[i].values, colour(i) + (i == 0 && !partings.empty() ? " under" : ""));
  }
  curves.mark_partings(partings);

  if (!distances.empty()) {
    const Chart growth(figures, "distance", "Distance from the reference run: the largest absolute difference", x,
                       Axis::logarithmic(distances, kBottom - kZeroRow - 4, kTop));
    growth.add_level(kBottom - 4, "0");
    for (std::size_t i = 0; i < metric.curves.size(); ++i) growth.plot(metric.curves[i].distance, colour(i));
    growth.mark_partings(partings);
  }
  add_legend(card, metric, runs);
}

void draw_course(Element parent, const changes::Course& course) {
  Extent steps;
  Extent losses;
  Extent distances;
  changes::Both<std::vector<Point>> loss_curves;
  std::vector<Point> growth;
  for (const changes::Course::Point& point : course.points) {
    steps.cover(static_cast<double>(point.step));
    for (const std::size_t side : {changes::kA, changes::kB}) {
      if (const std::optional<double>& loss = point.loss[side])
        losses.cover(loss_curves[side].emplace_back(Point{point.step, *loss}).value);
    }
    if (point.distance) growth.push_back({point.step, *point.distance});
    if (point.distance > 0) distances.cover(growth.back().value);
  }
  if (losses.empty() && distances.empty()) return;
  parent.add("h3").text("How the runs part");
  const Element card = parent.add("article", "metric");
  const Element figures = card.add("div", "figures");
  const Axis x = Axis::counting(steps, kLeft, kRight);
  if (!losses.empty()) {
    const Chart curves(figures, "curves", "The first loss of each step", x, value_axis(losses));
    const Element legend = card.add("ul", "legend");
    for (const std::size_t side : {changes::kA, changes::kB}) {
      curves.plot(loss_curves[side], colour(side) + (side == changes::kA ? " under" : ""));
      const Element entry = legend.add("li");
      entry.add("span", "swatch " + colour(side));
      entry.text(side == changes::kA ? "A" : "B");
    }
  }
  if (distances.empty()) return;
  const Chart chart(
      figures, "distance",
      course.of_weights ? "Relative distance of a sample of the weights" : "Relative distance of the losses", x,
      Axis::logarithmic(distances, kBottom - kZeroRow - 4, kTop));
  chart.add_level(kBottom - 4, "0");
  chart.plot(growth, colour(2));
}

void draw_overlap(Element parent, const audit::Finding& finding) {
  constexpr std::int64_t kExactInDouble = std::int64_t{1} << 53;
  constexpr double kWide = 900;
  constexpr double kMargin = 30;
  constexpr double kRow = 40;
  constexpr double kFoot = 2 * kRow + 8;

  struct Bar {
    std::string label;
    Extent blocks{0, 1};  // of a generator that has no counter, all that is known is the common start
  };
  std::vector<Bar> bars;
  bool counted_blocks = true;
  for (const std::string side : {"first", "second"}) {
    const auto* draw = fact<std::string>(finding, side + "_draw");
    const auto* range = fact<std::string>(finding, side + "_range");
    if (draw == nullptr || range == nullptr) return;
    Bar& bar = bars.emplace_back(Bar{*draw + ": " + *range});
    const auto* begin = fact<std::int64_t>(finding, side + "_begin");
    const auto* end = fact<std::int64_t>(finding, side + "_end");
    counted_blocks = begin != nullptr && end != nullptr;
    if (!counted_blocks) continue;
    if (*begin < 0 || *end <= *begin || *end > kExactInDouble) return;
    bar.blocks = {static_cast<double>(*begin), static_cast<double>(*end)};
  }
  const Extent& a = bars[0].blocks;
  const Extent& b = bars[1].blocks;
  const Extent shared{std::max(a.low, b.low), std::min(a.high, b.high)};
  const Axis x = Axis::counting({std::min(a.low, b.low), std::max(a.high, b.high)}, kMargin, kWide - kMargin);
  const std::string caption =
      counted_blocks ? fmt::format("Both draws read blocks [{:.0f}, {:.0f}) of one stream", shared.low, shared.high)
                     : "Both draws start alike. Their place in the stream is unknown, so the lengths are not to scale";

  const Element figure = parent.add("figure", "overlap");
  figure.add("figcaption").text(caption);
  const Element svg = add_svg(figure, kWide, kFoot + (counted_blocks ? 20 : 0), caption);
  const auto add_bar = [&](std::string_view classes, const Extent& blocks, double y) {
    const double width = std::max(x.at(blocks.high) - x.at(blocks.low), 2.0);
    svg.add("rect", classes).set("x", x.at(blocks.low)).set("y", y).set("width", width).set("height", 14);
  };
  for (std::size_t i = 0; i < bars.size(); ++i) {
    add_label(svg, "who", kMargin, kRow * i + 16, bars[i].label);
    add_bar("read", bars[i].blocks, kRow * i + 22);
    add_bar("shared", shared, kRow * i + 22);
  }
  if (!counted_blocks) return;
  add_line(svg, "axis", kMargin, kFoot, kWide - kMargin, kFoot);
  for (const auto& [position, label] : x.ticks()) {
    add_line(svg, "axis", position, kFoot, position, kFoot + 4);
    add_label(svg, "middle", position, kFoot + 16, label);
  }
}

}  // namespace samebits::report::html
