#include "src/data/files.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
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

void write_file_atomically(const std::filesystem::path& path, std::string_view contents) {
  std::error_code ignored;  // fopen reports a folder that could not be made
  std::filesystem::create_directories(path.parent_path(), ignored);
  const std::string partial = fmt::format("{}.{}.partial", path.string(), getpid());
  const File file(std::fopen(partial.c_str(), "wb"));
  if (!file) throw failure(path, "write", errno);
  const bool written = std::fwrite(contents.data(), 1, contents.size(), file.get()) == contents.size() &&
                       std::fflush(file.get()) == 0 && fsync(fileno(file.get())) == 0;
  if (!written || std::rename(partial.c_str(), path.c_str()) != 0) {
    const int code = errno;
    std::filesystem::remove(partial, ignored);
    throw failure(path, "write", code);
  }
}

}  // namespace samebits::data
