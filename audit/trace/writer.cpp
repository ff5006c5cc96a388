#include "audit/trace/writer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <limits>

#include "audit/trace/codec.h"

namespace samebits::trace {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kFullBlock = std::size_t{64} << 10;
// Most crashes come early, so the first steps each end a block. After them, fast steps share one system call.
constexpr std::uint64_t kEagerBlocks = 64;
constexpr std::chrono::milliseconds kFlushInterval(20);

}  // namespace

struct Writer::State {
  std::filesystem::path file;
  int descriptor = -1;
  pid_t owner = getpid();
  codec::Encoder block;
  std::uint64_t blocks_written = 0;
  Clock::time_point last_flush;

  ~State() {
    if (descriptor >= 0) close(descriptor);
  }

  [[noreturn]] void fail(int error) const {
    throw Error(fmt::format("{}: cannot write the trace: {}", file.string(), std::strerror(error)));
  }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail(errno);
      if (written > 0) bytes.remove_prefix(written);
    }
  }

  bool step_should_flush() const {
    return blocks_written < kEagerBlocks || Clock::now() - last_flush >= kFlushInterval;
  }
};

Writer::Writer(const std::filesystem::path& file, const Header& header) : state_(std::make_unique<State>()) {
  state_->file = file;
  state_->descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (state_->descriptor < 0) state_->fail(errno);
  std::array<char, codec::kPreambleSize> preamble{};
  codec::kMagic.copy(preamble.data(), codec::kMagic.size());
  std::memcpy(preamble.data() + codec::kMagic.size(), &kFormatVersion, sizeof kFormatVersion);
  state_->append({preamble.data(), preamble.size()});
  Header stamped = header;
  stamped.revision = kRevision;
  write(stamped);
  flush();
}

Writer::~Writer() {
  try {
    flush();
  } catch (const Error&) {
    // Readers will report the trace as cut short.
  }
}

void Writer::write(const Event& event) {
  codec::Encoder& block = state_->block;
  block.varint(event.index());
  std::visit([&](const auto& record) { block.put(record); }, event);
  if (block.bytes().size() >= kFullBlock || std::holds_alternative<End>(event) ||
      (std::holds_alternative<Step>(event) && state_->step_should_flush())) {
    flush();
  }
}

void Writer::flush() {
  const std::string_view payload = state_->block.bytes();
  state_->block.truncate(0);
  // A forked child holds a copy of the block, which is the parent's to write.
  if (payload.empty() || getpid() != state_->owner) return;
  if (payload.size() > std::numeric_limits<std::uint32_t>::max()) state_->fail(EFBIG);

  const auto length = static_cast<std::uint32_t>(payload.size());
  const Digest checksum = codec::block_checksum(state_->blocks_written++, payload);
  std::array<char, codec::kBlockHeaderSize> header{};
  std::memcpy(header.data(), &length, sizeof length);
  std::memcpy(header.data() + sizeof length, &checksum, sizeof checksum);
  state_->append({header.data(), header.size()});
  state_->append(payload);
  state_->last_flush = Clock::now();
}

}  // namespace samebits::trace
