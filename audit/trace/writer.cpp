#include "audit/trace/writer.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <limits>
#include <utility>

#include "audit/trace/codec.h"

namespace samebits::trace {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kFullBlock = std::size_t{64} << 10;
// Most crashes come early, so the first steps each end a block. After them, fast steps share one system call.
constexpr std::uint64_t kEagerBlocks = 64;
constexpr std::chrono::milliseconds kFlushInterval(20);

std::uint64_t size_limit() {
  std::uint64_t limit = kDefaultSizeLimit;
  if (const char* text = std::getenv(kSizeLimitVariable)) std::from_chars(text, text + std::strlen(text), limit);
  return limit;
}

}  // namespace

std::string describe_size_limit(std::uint64_t limit) {
  constexpr std::array kUnits{"bytes", "KiB", "MiB", "GiB"};
  auto amount = static_cast<double>(limit);
  std::size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format(
      "a trace may hold at most {:g} {}; --max-steps N shortens it, and --max-trace-size SIZE sets the limit", amount,
      kUnits.at(unit));
}

struct Writer::State {
  std::filesystem::path file;
  int descriptor = -1;
  pid_t owner = getpid();
  codec::Encoder block;
  std::uint64_t blocks_written = 0;
  Clock::time_point last_flush;
  std::uint64_t limit = size_limit();
  std::uint64_t size = 0;
  bool full = false;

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

  void append_block(std::string_view payload) {
    if (payload.size() > std::numeric_limits<std::uint32_t>::max()) fail(EFBIG);
    const auto length = static_cast<std::uint32_t>(payload.size());
    const Digest checksum = codec::block_checksum(blocks_written++, payload);
    std::array<char, codec::kBlockHeaderSize> header{};
    std::memcpy(header.data(), &length, sizeof length);
    std::memcpy(header.data() + sizeof length, &checksum, sizeof checksum);
    append({header.data(), header.size()});
    append(payload);
    size += header.size() + payload.size();
    last_flush = Clock::now();
  }

  // Called at the size limit. Leaves the trace without an End event, so that it reads as cut short, and adds a gap that
  // says why.
  [[noreturn]] void refuse_more() {
    const std::string why = describe_size_limit(limit);
    if (!std::exchange(full, true)) {
      const Gap gap{"the rest of a trace", why, GapKind::serious};
      codec::Encoder last;
      last.varint(Event(gap).index());
      last.put(gap);
      append_block(last.bytes());
    }
    throw Error(why);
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
  } catch (const std::exception&) {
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
  // A forked child inherits a copy of the block, and only the parent may write it.
  if (payload.empty() || getpid() != state_->owner) return;
  const bool is_header = state_->blocks_written == 0;
  if (state_->full || (!is_header && state_->size + payload.size() > state_->limit)) state_->refuse_more();
  state_->append_block(payload);
}

}  // namespace samebits::trace
