#include "base/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <memory>
#include <optional>
#include <random>
#include <system_error>

#include "base/error.h"
#include "base/text.h"

namespace samebits::base {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

Error failure(const std::filesystem::path& path, std::string_view action, int code) {
  return Error(fmt::format("{}: cannot {} it: {}", path.string(), action, std::generic_category().message(code)));
}

// While this object lives, signals such as Ctrl-C are held back.
class HeldSignals {
 public:
  HeldSignals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM}) sigaddset(&signals, number);
    pthread_sigmask(SIG_BLOCK, &signals, &previous_);
  }
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

// A file on its way to replacing another. Where the file system allows, it has no name until it is whole, so that even
// SIGKILL leaves nothing behind. The name is random: processes in two containers can have one id.
class Draft {
 public:
  explicit Draft(const std::filesystem::path& folder)
      : name_(folder / fmt::format(".samebits-{:08x}.partial", std::random_device()())),
        descriptor_(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)) {
    if (descriptor_ >= 0) return;
    held_.emplace();
    descriptor_ = open(name_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    named_ = descriptor_ >= 0;
  }
  ~Draft() {
    if (descriptor_ >= 0) close(descriptor_);
    if (named_) unlink(name_.c_str());
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  bool is_open() const { return descriptor_ >= 0; }
  std::string path() const { return named_ ? name_.string() : fmt::format("/proc/self/fd/{}", descriptor_); }

  // On failure, errno says why.
  bool replace(const std::filesystem::path& destination) {
    if (struct stat old{}; stat(destination.c_str(), &old) == 0) fchmod(descriptor_, old.st_mode & 07777U);
    if (fsync(descriptor_) != 0) return false;
    if (!named_) {
      held_.emplace();
      named_ = linkat(AT_FDCWD, path().c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    }
    if (!named_ || std::rename(name_.c_str(), destination.c_str()) != 0) return false;
    named_ = false;
    return true;
  }

 private:
  std::optional<HeldSignals> held_;  // while the draft has a name
  std::filesystem::path name_;
  int descriptor_;
  bool named_ = false;
};

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  // /dev/zero would never end.
  if (std::error_code ignored; std::filesystem::is_character_file(path, ignored)) {
    throw Error(path.string() + ": it is a device, not a file");
  }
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
  fs::create_directories(destination.parent_path(), error);
  if (error) throw failure(path, "write", error.value());
  Draft draft(destination.parent_path());
  if (!draft.is_open()) throw failure(path, "write", errno);
  std::ofstream out(draft.path(), std::ios::binary);
  if (out) write(out);
  out.close();
  if (out.fail() || !draft.replace(destination)) throw failure(path, "write", errno);
}

void write_file_atomically(const std::filesystem::path& path, std::string_view contents) {
  write_file_atomically(path, [&](std::ostream& out) { out << contents; });
}

bool has_extension(const std::filesystem::path& path, std::string_view extension) {
  return ascii_lowercase(path.extension().string()) == extension;
}

std::filesystem::path first_link(const std::filesystem::path& path) {
  std::filesystem::path walked;
  for (const std::filesystem::path& part : path) {
    walked /= part;
    if (std::error_code ignored; std::filesystem::is_symlink(walked, ignored)) return walked;
  }
  return {};
}

}  // namespace samebits::base
