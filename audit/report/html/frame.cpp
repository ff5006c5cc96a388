#include "audit/report/html/frame.h"

#include "audit/report/page_style.h"

namespace samebits::report::html {
namespace {

// The policy is a second guard: should a name ever become markup, it can still run and load nothing.
constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)";

}  // namespace

void write_page(std::ostream& out, std::string_view title, const pugi::xml_document& body,
                std::string_view more_style) {
  out << kHead << "<title>samebits: " << title << "</title>\n<style>\n"
      << kStyle << more_style << "</style></head><body>\n";
  body.save(out, "", pugi::format_raw | pugi::format_no_declaration | pugi::format_no_empty_element_tags);
  out << "\n</body></html>\n";
}

}  // namespace samebits::report::html
