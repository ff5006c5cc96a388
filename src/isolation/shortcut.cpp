// The preloaded half of the shortcut. It uses nothing but the oldest symbols of the C library, so that it loads into
// any program that a run may start.
#include "src/isolation/shortcut.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

#include "src/isolation/paths.h"

namespace samebits::isolation {
namespace {

constexpr std::uint64_t kTaggedWorkingFolder = std::uint64_t{kShortcutTag} << 32 | static_cast<std::uint32_t>(AT_FDCWD);
constexpr long kWorkingFolder = AT_FDCWD;

const volatile char* marks = nullptr;
std::array<char, PATH_MAX> workspace;  // holds the layer, and so every folder that the run has made

[[gnu::constructor]] void map_marks() {
  const char* file = std::getenv(kMarksVariable);
  const long descriptor = file == nullptr ? -1 : syscall(SYS_openat, kTaggedWorkingFolder, file, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  void* mapped = mmap(nullptr, kMarkSlots, PROT_READ, MAP_SHARED, static_cast<int>(descriptor), 0);
  std::strncpy(workspace.data(), file, workspace.size() - 1);
  for (int level = 0; level < 2; ++level) {
    if (char* slash = std::strrchr(workspace.data(), '/')) *slash = 0;
  }
  if (mapped != MAP_FAILED) marks = static_cast<char*>(mapped);
  syscall(SYS_close, descriptor);
}

bool has_no_marked_name(const char* path) {
  if (marks == nullptr || path == nullptr || marks[kEverythingSlot] != 0) return false;
  while (*path != 0) {
    const std::size_t length = std::strcspn(path, "/");
    if (marks[name_slot({path, length})] != 0) return false;
    path += length == 0 ? 1 : length;
  }
  return true;
}

// A symbolic link can lead to a changed file through names that have no mark.
bool is_unmarked(const struct stat& status) { return marks[inode_slot(status.st_ino)] == 0; }

// Each import tries several missing names, so those skip the tracer. It must see any other missing file, which the
// program may be about to download.
bool is_missing_module(const char* path) {
  return errno == ENOENT && *path == '/' && std::strstr(path, kInstalledPackages) != nullptr;
}

int read_status(const char* path, struct stat* status, int flags) {
  if (has_no_marked_name(path)) {
    const long result = syscall(SYS_newfstatat, kTaggedWorkingFolder, path, status, flags);
    if (result == 0 ? is_unmarked(*status) : is_missing_module(path)) return static_cast<int>(result);
  }
  return static_cast<int>(syscall(SYS_newfstatat, kWorkingFolder, path, status, flags));
}

int open_file(const char* path, int flags, mode_t mode) {
  if ((flags & kWritingFlags) == 0 && has_no_marked_name(path)) {
    const long descriptor = syscall(SYS_openat, kTaggedWorkingFolder, path, flags);
    if (descriptor < 0 && errno == EINTR) return -1;
    struct stat status {};
    if (descriptor >= 0) {
      if (syscall(SYS_fstat, descriptor, &status) == 0 && is_unmarked(status)) return static_cast<int>(descriptor);
      syscall(SYS_close, descriptor);
    }
  }
  return static_cast<int>(syscall(SYS_openat, kWorkingFolder, path, flags, mode));
}

// Gives the length with its zero byte. The kernel writes at most PATH_MAX bytes, whatever size it is told.
long read_working_folder(std::array<char, PATH_MAX>& path) {
  if (marks != nullptr && marks[kEverythingSlot] == 0) {
    const long length = syscall(SYS_getcwd, path.data(), std::uint64_t{kShortcutTag} << 32);
    if (length > 0 && std::strncmp(path.data(), workspace.data(), std::strlen(workspace.data())) != 0) return length;
  }
  return syscall(SYS_getcwd, path.data(), path.size());
}

}  // namespace

[[gnu::visibility("default")]] char* shortcut_getcwd(char* buffer, std::size_t size) __asm__("getcwd");

char* shortcut_getcwd(char* buffer, std::size_t size) {
  std::array<char, PATH_MAX> path;
  const long length = read_working_folder(path);
  if (length < 0) return nullptr;
  if (buffer == nullptr && size == 0) size = length;
  if (path[0] != '/' || size < static_cast<std::size_t>(length)) {
    errno = path[0] != '/' ? ENOENT : ERANGE;
    return nullptr;
  }
  if (buffer == nullptr) buffer = static_cast<char*>(std::malloc(size));
  if (buffer != nullptr) std::strncpy(buffer, path.data(), length);
  return buffer;
}

// Python is built with large-file support, so it calls these names. It calls the last two if it was built for glibc
// before 2.33.
[[gnu::visibility("default")]] int shortcut_open(const char* path, int flags, ...) __asm__("open64");
[[gnu::visibility("default")]] int shortcut_stat(const char* path, struct stat* status) __asm__("stat64");
[[gnu::visibility("default")]] int shortcut_lstat(const char* path, struct stat* status) __asm__("lstat64");
[[gnu::visibility("default")]] int shortcut_xstat(int version, const char* path,
                                                  struct stat* status) __asm__("__xstat64");
[[gnu::visibility("default")]] int shortcut_lxstat(int version, const char* path,
                                                   struct stat* status) __asm__("__lxstat64");

int shortcut_open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return open_file(path, flags, mode);
}

int shortcut_stat(const char* path, struct stat* status) { return read_status(path, status, 0); }
int shortcut_lstat(const char* path, struct stat* status) { return read_status(path, status, AT_SYMLINK_NOFOLLOW); }
int shortcut_xstat(int /*version*/, const char* path, struct stat* status) { return read_status(path, status, 0); }
int shortcut_lxstat(int /*version*/, const char* path, struct stat* status) {
  return read_status(path, status, AT_SYMLINK_NOFOLLOW);
}

}  // namespace samebits::isolation
