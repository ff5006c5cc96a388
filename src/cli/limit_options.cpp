#include "src/cli/limit_options.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "base/text.h"
#include "src/runner/options.h"

namespace samebits::cli {
namespace {

constexpr std::size_t kLeastScriptMemory = std::size_t{1} << 20U;  // the library itself needs some
constexpr double kLargestSize = 0x1p60;

}  // namespace

// A bare number is refused: some tools take it for bytes, and some for megabytes.
std::size_t parse_size(const std::string& text) {
  constexpr std::string_view kUnits = "bkmgt";
  double amount = 0;
  const char* end = text.data() + text.size();
  const std::string unit = base::ascii_lowercase(base::trimmed({std::from_chars(text.data(), end, amount).ptr, end}));
  const std::size_t power = unit.empty() ? std::string_view::npos : kUnits.find(unit.front());
  const bool known = power != std::string_view::npos &&
                     (unit.size() == 1 || (power > 0 && (unit.substr(1) == "b" || unit.substr(1) == "ib")));
  const double bytes = known ? std::ldexp(amount, 10 * static_cast<int>(power)) : 0;
  if (bytes >= 1) return static_cast<std::size_t>(std::min(bytes, kLargestSize));
  throw runner::InputError(fmt::format("'{}' is not a size with a unit, such as 512M or 4G", text));
}

void add_limit_options(Parser& parser, script::Limits& limits) {
  parser
      .flag("untrusted",
            "For a stranger's files: run only scenarios, and refuse custom OpenCL source, links and hidden files.",
            limits.untrusted)
      .in_file(InFile::always);
  parser
      .option("max-memory", "SIZE",
              "The most memory for one run of a scenario. Default: 8G, or half the machine's if that is less.",
              [&](const std::string& value) { limits.memory = parse_size(value); })
      .limit([&] { return script::memory_limit(limits); });
  parser
      .option("max-script-memory", "SIZE", "The most memory for a scenario's Lua values. Default: 1G.",
              [&](const std::string& value) {
                limits.script_memory = parse_size(value);
                if (limits.script_memory < kLeastScriptMemory) throw runner::InputError("the least is 1M");
              })
      .limit([&] { return limits.script_memory; });
  parser
      .option("max-tensor-size", "SIZE", "The most memory for one tensor of a scenario. Default: 4G.",
              [&](const std::string& value) { limits.tensor_size = parse_size(value); })
      .limit([&] { return limits.tensor_size; });
  parser
      .option("max-nesting", "N", "How deep a scenario's graphs, gradients, branches and loops may nest. Default: 50.",
              [&](const std::string& value) { limits.nesting = parse_integer(value, 1); })
      .limit([&] { return limits.nesting; });
  parser
      .option("max-graph-size", "N", "The most ops in one graph or gradient of a scenario. Default: 1000000.",
              [&](const std::string& value) { limits.graph_size = parse_integer(value, 1); })
      .limit([&] { return limits.graph_size; });
}

}  // namespace samebits::cli
