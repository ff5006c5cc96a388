#include "src/runner/console.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "audit/report/terminal.h"

namespace samebits::runner {
namespace {

enum class LastLine : std::uint8_t { finished, unfinished, abandoned };

bool progress_shown = false;
LastLine last_line = LastLine::finished;

// Whether the cursor is now at the start of an empty line.
bool start_line() {
  clear_progress();
  if (last_line == LastLine::unfinished) return false;
  if (std::exchange(last_line, LastLine::finished) == LastLine::abandoned) std::cerr << '\n';
  return true;
}

}  // namespace

void notice(std::string_view text) {
  start_line();
  std::cerr << "samebits: " + report::Style{}.paragraph(text, 2) + "\n";
}

void show_progress(std::string_view text) {
  const report::Style style = report::Style::of(STDERR_FILENO);
  if (style.width == 0 || !start_line()) return;
  // A line that wrapped could not be erased, and the end says the most.
  std::string line = report::printable(text);
  const auto is_inside_character = [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; };
  if (line.size() >= style.width) {
    line.erase(line.begin(), std::find_if_not(line.end() - style.width + 1, line.end(), is_inside_character));
  }
  std::cerr << style.paint(report::Colour::dim, line);
  progress_shown = true;
}

bool log_progress(std::string_view text) {
  if (report::Style::of(STDERR_FILENO).width != 0 || !start_line()) return false;
  notice(report::printable(text));
  return true;
}

void echo_output(std::ostream& destination, std::string_view text) {
  clear_progress();
  destination << text << std::flush;
  if (&destination == &std::cerr) last_line = text.ends_with('\n') ? LastLine::finished : LastLine::unfinished;
}

void end_echo() {
  if (last_line == LastLine::unfinished) last_line = LastLine::abandoned;
}

void clear_progress() {
  if (progress_shown) std::cerr << "\r\x1b[K";
  progress_shown = false;
}

}  // namespace samebits::runner
