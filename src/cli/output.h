// Where a report goes, and in which format.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <ostream>

#include "audit/report/terminal.h"

namespace samebits::cli {

enum class Format : std::uint8_t { text, json, sarif, junit, markdown, html, code_scanning };

class Output {
 public:
  Format format = Format::text;
  bool verbose = false;

  // Refuses at once a file that cannot be written, rather than after the audit. Throws runner::InputError.
  void choose_file(const std::filesystem::path& file);
  bool has_file() const { return file_.has_value(); }
  bool replaces(const std::filesystem::path& other) const;

  // A file is replaced whole or not at all. Throws runner::InputError.
  void write(const std::function<void(std::ostream&, const report::Style&)>& render) const;

 private:
  std::optional<std::filesystem::path> file_;
};

}  // namespace samebits::cli
