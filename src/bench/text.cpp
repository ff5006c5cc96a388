// Plain text and Markdown.
#include <fmt/format.h>

#include <algorithm>

#include "audit/report/markdown.h"
#include "src/bench/formats.h"
#include "src/bench/sections.h"

namespace samebits::bench {
namespace {

void align_figures(Section& section) {
  // Each of these cells is our own, and each of its characters one column wide.
  const auto width_of = [](const std::string& cell) {
    return std::count_if(cell.begin(), cell.end(), [](unsigned char byte) { return (byte & 0xc0U) != 0x80; });
  };
  for (std::size_t column = section.first_figure; column <= section.last_figure; ++column) {
    std::ptrdiff_t width = 0;
    for (const auto& row : section.table) width = std::max(width, width_of(row[column]));
    for (auto& row : section.table) row[column].insert(0, width - width_of(row[column]), ' ');
  }
}

}  // namespace

void write_text(std::ostream& out, const Report& report, const report::Style& style) {
  using report::Colour;
  if (const report::Table machine = machine_of(report); !machine.empty()) {
    out << style.paint(Colour::bold, "Machine") << '\n';
    report::write_table(out, machine, {});
    out << '\n';
  }
  // What matters most comes last, where it stays on the screen.
  std::vector<Section> sections = sections_of(report);
  for (auto section = sections.rbegin(); section != sections.rend(); ++section) {
    out << style.paint(Colour::bold, section->title) << '\n' << style.paragraph(section->caption, 0) << '\n';
    align_figures(*section);
    report::write_table(out, section->table, style);
    out << '\n';
  }
  for (const std::string& note : report.notes) {
    out << style.paint(Colour::yellow, "note:") << ' ' << style.paragraph(report::printable(note), 6) << '\n';
  }
  if (!report.earlier_files.empty()) {
    const Colour colour = report.status() == Status::passed ? Colour::green : Colour::red;
    out << style.paint(colour, headline_of(report)) << ". ";
  }
  out << report::printable(summary_of(report)) << '\n';
}

void write_markdown(std::ostream& out, const Report& report) {
  namespace markdown = report::markdown;
  out << fmt::format("# samebits: {}\n\nFrom {}.\n\n", headline_of(report), markdown::escaped(summary_of(report)));
  for (const std::string& note : report.notes) out << "**Note:** " << markdown::escaped(note) << "\n\n";
  for (const Section& section : sections_of(report)) {
    out << fmt::format("## {}\n\n{}\n\n{}", section.title, section.caption, markdown::table(section.table));
  }
  report::Table machine = machine_of(report);
  if (machine.empty()) return;
  machine.insert(machine.begin(), {"property", "value"});
  out << "## Machine\n\n" << markdown::table(machine);
}

}  // namespace samebits::bench
