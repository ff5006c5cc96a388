// What an audit concludes. Every report format renders these records and nothing else.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace samebits::audit {

enum class Severity : std::uint8_t { note, warning, error };

struct Location {
  std::string file;
  std::uint32_t line = 0;
  std::uint32_t cell = 0;  // in a notebook: counts all its cells from 1, and `line` is within it

  // Of a trace's frame, end or crash.
  static Location of(const auto& record) { return {record.file, record.line, record.cell}; }

  // Sorts the places of one file.
  std::pair<std::uint32_t, std::uint32_t> position() const { return {cell, line}; }
  // "train.py:12", "analysis.ipynb:cell 3:12", or the file alone if the line is unknown.
  std::string text() const {
    return file + (cell == 0 ? "" : ":cell " + std::to_string(cell)) + (line == 0 ? "" : ":" + std::to_string(line));
  }

  bool operator==(const Location&) const = default;
  bool operator<(const Location& other) const {
    return file != other.file ? file < other.file : position() < other.position();
  }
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
