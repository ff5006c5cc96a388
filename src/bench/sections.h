// A report in words and tables, which all formats for people share. Nothing here is escaped yet.
#pragma once

#include "audit/report/wording.h"
#include "src/bench/report.h"

namespace samebits::bench {

enum class Tone : std::uint8_t { plain, good, bad };

// One row of a chart of ratios.
struct Mark {
  std::optional<double> bar;  // from 1 to here
  double whisker = 0;         // the fraction by which the bar's end is uncertain
  std::vector<double> dots;
  Tone tone = Tone::plain;
};

struct Section {
  std::string title;
  std::string caption;
  report::Table table;           // under a row of headings
  std::size_t first_figure = 1;  // these columns hold numbers
  std::size_t last_figure = 1;
  std::vector<Mark> marks;  // one for each row below the headings
};

// Those that have rows.
std::vector<Section> sections_of(const Report& report);

// Rows of a label and a value.
report::Table machine_of(const Report& report);

// "Regressed", "Benchmarks"...
std::string_view headline_of(const Report& report);
// "new.json against old.json: 1 slower, 11 same".
std::string summary_of(const Report& report);

// Three significant digits, without an exponent where that is short.
std::string figure(double value);

}  // namespace samebits::bench
