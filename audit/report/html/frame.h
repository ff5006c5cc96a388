// What all pages share.
#pragma once

#include <ostream>

#include "audit/findings/finding.h"
#include "audit/report/html/element.h"

namespace samebits::report::html {

// The line, with `context` lines on either side. Nothing if the file is not here.
void add_source(Element parent, const audit::Location& location, std::uint32_t context);

// `title` and `more_style` are not escaped.
void write_page(std::ostream& out, std::string_view title, const pugi::xml_document& body,
                std::string_view more_style = "");

}  // namespace samebits::report::html
