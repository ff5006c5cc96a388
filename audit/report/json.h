// Reports as JSON.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <ostream>

#include "audit/report/report.h"

namespace samebits::report {

using Json = nlohmann::ordered_json;

constexpr int kJsonSchema = 1;

void write_json(std::ostream& out, const Report& report);

Json json_of(const audit::Related& related);
Json json_of(const audit::Finding& finding);
Json json_of(const audit::Location& location);  // null without a file
// JSON has no such numbers, so NaN and the infinities become the strings "NaN", "Infinity" and "-Infinity".
Json json_of(double number);

// On one line. Invalid UTF-8 becomes U+FFFD, here and in `write_document`.
std::string json_line(const Json& value);
// Indented, with the member "schema" first.
void write_document(std::ostream& out, const Json& members);

}  // namespace samebits::report
