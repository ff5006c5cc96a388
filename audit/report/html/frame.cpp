#include "audit/report/html/frame.h"

#include <algorithm>

#include "audit/report/page_style.h"
#include "audit/report/source.h"

namespace samebits::report::html {
namespace {

// The policy is a second guard: should a name ever become markup, it can still run and load nothing.
constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)";

}  // namespace

void add_source(Element parent, const audit::Location& location, std::uint32_t context) {
  if (!shown_line(location)) return;
  const Element listing = parent.add("div", "source");
  for (std::uint32_t line = std::max(location.line, context + 1) - context; line <= location.line + context; ++line) {
    const std::optional<std::string> code = shown_line({location.file, line, location.cell});
    if (!code) break;
    const Element row = listing.add("div", line == location.line && context > 0 ? "here" : "");
    row.add("span", "number").text(std::to_string(line));
    row.add("code").text(*code);
  }
}

void write_page(std::ostream& out, std::string_view title, const pugi::xml_document& body,
                std::string_view more_style) {
  out << kHead << "<title>samebits: " << title << "</title>\n<style>\n"
      << kStyle << more_style << "</style></head><body>\n";
  body.save(out, "", pugi::format_raw | pugi::format_no_declaration | pugi::format_no_empty_element_tags);
  out << "\n</body></html>\n";
}

}  // namespace samebits::report::html
