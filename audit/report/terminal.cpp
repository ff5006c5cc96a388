#include "audit/report/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/locale/utf.hpp>
#include <cstdlib>

namespace samebits::report {
namespace {

constexpr std::size_t kWidestLine = 120;
constexpr std::size_t kNarrowestParagraph = 30;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// C0 and C1 controls, line separators, the marks that reorder bidirectional text, and the two codes that XML forbids.
bool steers_terminal(std::uint32_t code) {
  return (code < 0x20 && code != '\t') || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xfffe || code == 0xffff;
}

// Where the first output line of `text` ends: at its line break, or at the last space that fits.
std::size_t line_end(std::string_view text, std::size_t room) {
  const std::size_t end = std::min(text.find('\n'), text.size());
  if (end <= room) return end;
  const std::size_t space = text.rfind(' ', room);
  return space != std::string_view::npos ? space : std::min(text.find(' '), end);
}

}  // namespace

Style Style::of(int descriptor) {
  if (isatty(descriptor) == 0 || environment("TERM") == "dumb") return {};
  winsize size{};
  const bool has_size = ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return {environment("NO_COLOR").empty(), std::min<std::size_t>(has_size ? size.ws_col : 80, kWidestLine)};
}

std::string Style::paint(Colour with, std::string_view text) const {
  if (!colour) return printable(text);
  constexpr std::array kCodes{"1", "2", "1;31", "1;33", "1;32", "1;36"};
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(with)), printable(text));
}

std::string Style::paragraph(std::string_view text, std::size_t indent) const {
  const std::size_t room = width >= indent + kNarrowestParagraph ? width - indent : text.size();
  std::string lines;
  while (true) {
    const std::size_t end = line_end(text, room);
    lines += printable(text.substr(0, end));
    if (end + 1 >= text.size()) return lines;
    text.remove_prefix(end + 1);
    lines += '\n';
    if (text.front() != '\n') lines.append(indent, ' ');
  }
}

std::string printable(std::string_view text) {
  namespace utf = boost::locale::utf;
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  std::string safe;
  while (!text.empty()) {
    const char* next = text.data();
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.data() + text.size());
    if (code == utf::illegal || code == utf::incomplete) {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      next = text.data() + 1;
    } else if (steers_terminal(code)) {
      safe += code < 0x80 ? fmt::format("\\x{:02x}", code) : fmt::format("\\u{:04x}", code);
    } else {
      safe.append(text.data(), next);
    }
    text.remove_prefix(next - text.data());
  }
  return safe;
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

void write_table(std::ostream& out, const std::vector<std::vector<std::string>>& rows, const Style& style) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) line += fmt::format("  {:{}}", printable(row[i]), widths[i]);
    line.erase(line.find_last_not_of(' ') + 1);
    out << (&row == rows.data() ? style.paint(Colour::dim, line) : line) << '\n';
  }
}

}  // namespace samebits::report
