#include "src/cli/output.h"

#include <fmt/core.h>

#include <cstring>
#include <fstream>
#include <iostream>

#include "src/runner/console.h"
#include "src/runner/descriptor.h"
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

bool write_to(const fs::path& file, std::ios::openmode mode, const Render& render) {
  std::ofstream out(file, mode);
  if (out) render(out, {});
  out.close();
  return !out.fail();
}

void replace_file(const fs::path& file, const Render& render) {
  const fs::path destination = fs::weakly_canonical(file);  // a link stays a link
  const fs::path draft = destination.parent_path() / fmt::format(".samebits-{}.tmp", getpid());
  try {
    if (!write_to(draft, std::ios::trunc, render)) fail(file, errno);
    if (fsync(runner::Descriptor(open(draft.c_str(), O_RDONLY | O_CLOEXEC)).get()) != 0) fail(file, errno);
    if (fs::exists(destination)) fs::permissions(draft, fs::status(destination).permissions());
    if (rename(draft.c_str(), destination.c_str()) != 0) fail(file, errno);
  } catch (...) {
    unlink(draft.c_str());
    throw;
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
  if (fs::exists(file, error) &&
      (file.extension() == ".lua" || file.extension() == ".py" || file.extension() == ".sbtrace")) {
    throw runner::InputError(file.string() + ": a report will not replace a script or a trace");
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
  } else if (!write_to(*file_, std::ios::app, render)) {
    fail(*file_, errno);
  }
}

}  // namespace samebits::cli
