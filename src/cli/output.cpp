#include "src/cli/output.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <iostream>

#include "base/error.h"
#include "base/files.h"
#include "src/runner/console.h"
#include "src/runner/options.h"

namespace samebits::cli {
namespace {

namespace fs = std::filesystem;
using Render = std::function<void(std::ostream&, const report::Style&)>;

[[noreturn]] void fail(const fs::path& file, int error) {
  throw runner::InputError(fmt::format("{}: cannot write the report: {}", file.string(), std::strerror(error)));
}

// A pipe or a device, such as /dev/stdout, can only be written in place.
bool is_stream(const fs::path& file) {
  std::error_code error;
  return fs::is_other(file, error) || file == "/dev/stdout" || file == "/dev/stderr";
}

void append_to(const fs::path& stream, const Render& render) {
  std::ofstream out(stream, std::ios::app);
  if (out) render(out, {});
  out.close();
  if (out.fail()) fail(stream, errno);
}

void replace_file(const fs::path& file, const Render& render) {
  try {
    base::write_file_atomically(file, [&](std::ostream& out) { render(out, {}); });
  } catch (const base::Error& error) {
    throw runner::InputError(error.what());
  }
}

}  // namespace

void Output::choose_file(const fs::path& file) {
  if (file == "-") return;
  if (file.empty()) throw runner::InputError("the value is empty");
  std::error_code error;
  if (fs::is_directory(file, error)) fail(file, EISDIR);
  if (!is_stream(file) && access((fs::absolute(file).parent_path() / ".").c_str(), W_OK) != 0) fail(file, errno);
  // `--output train.lua`, where the report's name was forgotten, must not cost the script.
  constexpr std::array kInputs{".lua", ".py", ".ipynb", ".toml", ".sbtrace"};
  if (fs::exists(file, error) &&
      std::ranges::any_of(kInputs, [&](const char* extension) { return base::has_extension(file, extension); })) {
    throw runner::InputError(file.string() + ": a report will not replace a script, a notebook, settings or a trace");
  }
  file_ = file;
}

bool Output::replaces(const fs::path& other) const {
  const auto real = [](const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); };
  return file_ && !is_stream(*file_) && real(*file_) == real(other);
}

void Output::write(const Render& render) const {
  runner::clear_progress();
  if (!file_) {
    render(std::cout, report::Style::of(STDOUT_FILENO));
    if (!std::cout.flush()) fail("standard output", errno);
  } else if (!is_stream(*file_)) {
    replace_file(*file_, render);
  } else {
    append_to(*file_, render);
  }
}

}  // namespace samebits::cli
