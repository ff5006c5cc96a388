#include "audit/report/notebook.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

namespace samebits::report {
namespace {

using Event = nlohmann::json::parse_event_t;

// In {"cells": [{"source": ...}]}.
constexpr int kDepthOfSections = 1;
constexpr int kDepthOfCells = 2;
constexpr int kDepthOfFields = 3;

// A source is one string or a list of them, and a string may end anywhere in a line.
void append(CellSource& source, const std::string& part, std::uint32_t file_line) {
  for (const char c : part) {
    if (source.text.empty() || source.text.back() == '\n') source.file_lines.push_back(file_line);
    source.text += c;
  }
}

}  // namespace

// Only the parser's events tell where in the file a string stands, so the source is gathered from them.
CellSource cell_source(const std::string& json, std::uint32_t cell) {
  std::istringstream stream(json);
  CellSource source;
  bool in_cells = false;
  bool in_source = false;
  std::uint32_t cells = 0;
  std::uint32_t file_line = 1;
  auto counted_to = json.begin();
  const auto see = [&](int depth, Event event, const nlohmann::json& value) {
    if (event == Event::key && depth == kDepthOfSections) in_cells = value == "cells";
    if (event == Event::object_start && depth == kDepthOfCells && in_cells) ++cells;
    if (event == Event::key && depth <= kDepthOfFields) in_source = in_cells && cells == cell && value == "source";
    if (event == Event::value && in_source && value.is_string()) {
      const auto here = json.begin() + stream.tellg();
      file_line += std::count(counted_to, here, '\n');
      counted_to = here;
      append(source, value.get_ref<const std::string&>(), file_line);
    }
    return true;
  };
  return nlohmann::json::parse(stream, see, false).is_discarded() ? CellSource() : source;
}

}  // namespace samebits::report
