#include "src/runner/console.h"

#include <unistd.h>

#include <iostream>

#include "audit/report/terminal.h"

namespace samebits::runner {
namespace {

bool progress_shown = false;

}  // namespace

void notice(std::string_view text) {
  clear_progress();
  std::cerr << "samebits: " + report::Style{}.paragraph(text, 2) + "\n";
}

void show_progress(std::string_view text) {
  const report::Style style = report::Style::of(STDERR_FILENO);
  if (style.width == 0) return;
  clear_progress();
  // A line that wrapped could not be erased, and the end says the most.
  if (text.size() >= style.width) text.remove_prefix(text.size() - style.width + 1);
  std::cerr << style.paint(report::Colour::dim, text);
  progress_shown = true;
}

void clear_progress() {
  if (progress_shown) std::cerr << "\r\x1b[K";
  progress_shown = false;
}

}  // namespace samebits::runner
