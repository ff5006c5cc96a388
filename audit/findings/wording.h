// The phrases that findings share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "audit/read/cursor.h"
#include "audit/trace/factors.h"
#include "base/counted.h"

namespace samebits::audit {

using base::counted;

std::optional<std::int64_t> reported_step(std::int64_t step);  // empty for the set-up
std::string reported_factor(trace::Factor factor);
std::string at_step(std::int64_t step);  // "at step 3", "in the set-up"
// "line 7" within the file of `from`, otherwise "model.py:7". In a notebook, "line 7 of cell 2".
std::string line_of(const Location& location, const Location& from);
std::string op_name(const Place& place);           // "sum", "the gradient of gather (scatter_add)"
std::string process_name(const Process& process);  // "worker 1 of rank 0"
std::string shape_text(const trace::Shape& shape);
std::string type_text(const trace::Value& value);  // "float32 [4, 2]"
// As few digits as tell two values of `dtype` apart.
std::string number_text(double value, std::string_view dtype);
std::string ulps_text(double ulps);
std::string digest_hex(trace::Digest digest);
// "a, b and c". Long lists end in "and 5 more".
std::string listed(const std::vector<std::string>& items);
std::string quoted_list(const std::vector<std::string>& names);

// Adds a related location, unless it is unknown or the finding already points there or has enough of them.
void relate(Finding& finding, const Location& location, std::string note);
// A helper function that seeds usually gets the seed from its caller. This adds the calling line, unless that line also
// leads to the draw.
void relate_seeding_call(Finding& finding, const Place& seeding, const Place& draw);

}  // namespace samebits::audit
