#include "src/runner/input_feed.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <climits>
#include <cstdio>
#include <memory>
#include <optional>
#include <set>
#include <string>

namespace samebits::runner {
namespace {

constexpr std::size_t kPartBytes = PIPE_BUF;

// This process's standard input, when it can be read only once.
class InputStream {
 public:
  // Returns the bytes from `offset` on without consuming them: an empty string at the end of the stream, and nullopt if
  // none have arrived yet.
  std::optional<std::string> peek(std::uint64_t offset) {
    keep_until(offset);
    std::string part(kPartBytes, '\0');
    ssize_t count = 0;
    if (offset < kept_bytes_) {
      count = base::checked(pread(fileno(kept_.get()), part.data(), part.size(), offset), kCannotKeep);
    } else if (count = recv(STDIN_FILENO, part.data(), part.size(), MSG_PEEK | MSG_DONTWAIT);
               count < 0 && errno == ENOTSOCK) {
      count = tee(STDIN_FILENO, copy_.writing.get(), part.size(), SPLICE_F_NONBLOCK);
      if (count > 0) count = read(copy_.reading.get(), part.data(), count);
    }
    if (count < 0 && errno == EAGAIN) return std::nullopt;
    part.resize(std::max<ssize_t>(count, 0));
    return part;
  }

 private:
  static constexpr const char* kCannotKeep = "cannot keep the standard input for the next run";

  // These bytes were peeked at, so reading them does not block.
  void keep_until(std::uint64_t offset) {
    if (offset <= kept_bytes_) return;
    if (!kept_) kept_.reset(std::tmpfile());
    std::string part(offset - kept_bytes_, '\0');
    const std::size_t count = base::checked(read(STDIN_FILENO, part.data(), part.size()), kCannotKeep);
    if (!kept_ || pwrite(fileno(kept_.get()), part.data(), count, kept_bytes_) != static_cast<ssize_t>(count)) {
      base::checked(-1, kCannotKeep);
    }
    fcntl(fileno(kept_.get()), F_SETFD, FD_CLOEXEC);
    kept_bytes_ += count;
  }

  base::Pipe copy_;
  std::unique_ptr<FILE, int (*)(FILE*)> kept_{nullptr, std::fclose};
  std::uint64_t kept_bytes_ = 0;
};

InputStream& input_stream() {
  static InputStream stream;
  return stream;
}

// A run sees the end of its input only when every copy of the writing end is closed, in the other runs too.
std::set<int>& writing_ends() {
  static std::set<int> ends;
  return ends;
}

bool has_room(int pipe) {
  pollfd state{pipe, POLLOUT, 0};
  return poll(&state, 1, 0) > 0;
}

}  // namespace

InputFeed::InputFeed() {
  struct stat status {};
  // If samebits was started without standard input, descriptor 0 is now one of its own, and has close-on-exec set.
  if (fcntl(STDIN_FILENO, F_GETFD) == 0) fstat(STDIN_FILENO, &status);
  if (S_ISREG(status.st_mode)) {
    static const off_t start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    reading_ = base::Descriptor(open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC));
    lseek(reading_.get() >= 0 ? reading_.get() : STDIN_FILENO, start, SEEK_SET);
  } else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) {
    base::Pipe pipe;
    reading_ = std::move(pipe.reading);
    writing_ = std::move(pipe.writing);
    fcntl(writing_.get(), F_SETFL, O_NONBLOCK);
    fcntl(writing_.get(), F_SETPIPE_SZ, kPartBytes);  // so that it has room only when the run has read the last part
    writing_ends().insert(writing_.get());
  } else {
    reading_ = base::Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC));  // a device cannot be read again
  }
}

InputFeed::~InputFeed() { end(); }

int InputFeed::take_in_child() const {
  for (const int end : writing_ends()) close(end);
  return reading_.get() >= 0 ? reading_.get() : STDIN_FILENO;
}

pollfd InputFeed::awaited() const {
  return starved_ && writing_.get() >= 0 ? pollfd{STDIN_FILENO, POLLIN, 0} : pollfd{writing_.get(), POLLOUT, 0};
}

void InputFeed::advance() {
  if (writing_.get() < 0 || !has_room(writing_.get())) return;
  const std::optional<std::string> part = input_stream().peek(passed_);
  starved_ = !part;
  if (!part) return;
  if (part->empty()) return end();
  passed_ += std::max<ssize_t>(write(writing_.get(), part->data(), part->size()), 0);
}

void InputFeed::end() {
  writing_ends().erase(writing_.get());
  writing_.close();
}

}  // namespace samebits::runner
