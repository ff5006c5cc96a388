#include "src/isolation/copy.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/descriptor.h"
#include "src/isolation/failure.h"

namespace samebits::isolation {
namespace {

std::uint64_t copy_bytes(int from, int to, off_t size) {
  if (ioctl(to, FICLONE, from) == 0) return 0;
  or_fail(ftruncate(to, size));
  std::uint64_t copied = 0;
  for (off_t at = 0; at < size;) {
    at = lseek(from, at, SEEK_DATA);
    if (at < 0 && errno == ENXIO) break;  // only a hole is left
    const off_t end = or_fail(lseek(from, or_fail(at), SEEK_HOLE));
    or_fail(lseek(to, at, SEEK_SET));
    const ssize_t count = or_fail(sendfile(to, from, &at, end - at));
    if (count == 0) break;
    copied += count;
  }
  return copied;
}

}  // namespace

std::uint64_t copy_file(const std::string& from, const std::string& to, Contents contents) {
  struct stat status {};
  or_fail(lstat(from.c_str(), &status));
  if (S_ISLNK(status.st_mode)) return or_fail(symlink(link_target(from).c_str(), to.c_str()));
  if (!S_ISREG(status.st_mode)) throw Failure{EPERM};
  const base::Descriptor copy(or_fail(open(to.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR)));
  try {
    std::uint64_t copied = 0;
    if (contents == Contents::keep) {
      const base::Descriptor original(or_fail(open(from.c_str(), O_RDONLY | O_CLOEXEC)));
      copied = copy_bytes(original.get(), copy.get(), status.st_size);
    }
    const std::array times{status.st_atim, status.st_mtim};
    futimens(copy.get(), times.data());
    fchmod(copy.get(), status.st_mode & ACCESSPERMS);
    return copied;
  } catch (const Failure&) {
    unlink(to.c_str());
    throw;
  }
}

std::string link_target(const std::string& link) {
  std::array<char, PATH_MAX> target;
  return {target.data(), static_cast<std::size_t>(or_fail(readlink(link.c_str(), target.data(), target.size())))};
}

}  // namespace samebits::isolation
