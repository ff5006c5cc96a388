#include "src/data/files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <memory>
#include <system_error>

#include "src/data/error.h"

namespace samebits::data {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

Error failure(const std::filesystem::path& path, std::string_view action, int code) {
  return Error(fmt::format("{}: cannot {} it: {}", path.string(), action, std::generic_category().message(code)));
}

bool reaches_disk(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  return file && fsync(fileno(file.get())) == 0;
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throw failure(path, "read", errno);
  std::string contents;
  std::array<char, 1 << 16> block{};
  while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    contents.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) throw failure(path, "read", errno);
  return contents;
}

void write_file_atomically(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path destination = fs::weakly_canonical(fs::absolute(path), error);
  if (error) throw failure(path, "write", error.value());
  fs::create_directories(destination.parent_path(), error);  // opening the draft reports a failure
  const fs::path draft = destination.parent_path() / fmt::format(".samebits-{}.partial", getpid());
  try {
    std::ofstream out(draft, std::ios::binary);
    if (out) write(out);
    out.close();
    if (out.fail() || !reaches_disk(draft)) throw failure(path, "write", errno);
    if (fs::is_regular_file(destination, error)) fs::permissions(draft, fs::status(destination).permissions(), error);
    if (std::rename(draft.c_str(), destination.c_str()) != 0) throw failure(path, "write", errno);
  } catch (...) {
    fs::remove(draft, error);
    throw;
  }
}

void write_file_atomically(const std::filesystem::path& path, std::string_view contents) {
  write_file_atomically(path, [&](std::ostream& out) { out << contents; });
}

}  // namespace samebits::data
