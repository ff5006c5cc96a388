// What an audit concludes. Every report format renders these records and nothing else.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace samebits::audit {

enum class Severity : std::uint8_t { note, warning, error };

struct Location {
  std::string file;
  std::uint32_t line = 0;
  bool operator==(const Location&) const = default;
};

struct Related {
  Location location;
  std::string note;
};

// One named fact for machines: a member of the JSON object `evidence`.
struct Fact {
  std::string name;
  std::variant<bool, std::int64_t, double, std::string, std::vector<double>, std::vector<std::string>> value;
};

struct Finding {
  std::string rule;
  Severity severity = Severity::error;
  std::string message;  // what happened, in one sentence
  std::string why;      // the cause
  std::string fix;
  Location location;  // in the user's own code
  std::vector<Related> related;
  std::optional<std::string> factor;        // empty when one run proves it
  std::optional<std::int64_t> step;         // empty in the set-up
  std::vector<std::string> evidence_lines;  // the evidence for people
  std::vector<Fact> evidence;
};

struct NotChecked {
  std::string what;
  std::string why;
};

}  // namespace samebits::audit
