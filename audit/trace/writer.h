// Appends events to one process's trace file, in checksummed blocks.
#pragma once

#include <filesystem>
#include <memory>
#include <stdexcept>

#include "audit/trace/events.h"

namespace samebits::trace {

constexpr std::string_view kExtension = ".sbtrace";

// The size limit of one trace, in bytes. The runner overrides it for a run's processes through the variable below.
constexpr std::uint64_t kDefaultSizeLimit = std::uint64_t{16} << 30U;
constexpr const char* kSizeLimitVariable = "SAMEBITS_MAX_TRACE_SIZE";

// The message for a trace that exceeds the limit. It names the options that help.
std::string describe_size_limit(std::uint64_t limit);

// A trace cannot be written, or a file is not a trace that this version can read.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Writer {
 public:
  Writer(const std::filesystem::path& file, const Header& header);
  ~Writer();  // flushes

  void write(const Event& event);
  // Ends the block, so that it survives a kill. Also happens when a block is full, at End, and now and then at a Step.
  void flush();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace samebits::trace
