// What surrounds the body of every page.
#pragma once

#include <ostream>

#include "audit/report/html/element.h"

namespace samebits::report::html {

// `title` and `more_style` are not escaped.
void write_page(std::ostream& out, std::string_view title, const pugi::xml_document& body,
                std::string_view more_style = "");

}  // namespace samebits::report::html
