#include "src/runner/step_watch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "audit/trace/codec.h"
#include "audit/trace/reader.h"
#include "base/descriptor.h"

namespace samebits::runner {
namespace {

namespace codec = trace::codec;

std::optional<std::int64_t> last_step_in(std::string_view block) {
  static const std::size_t kStepTag = trace::Event(trace::Step()).index();
  std::optional<std::int64_t> last;
  try {
    for (codec::Decoder records(block); !records.done();) {
      if (records.varint() == kStepTag) {
        trace::Step step;
        records.get(step);
        last = step.step;
      } else {
        records.length_prefixed();
      }
    }
  } catch (const codec::Malformed&) {
    return std::nullopt;
  }
  return last;
}

}  // namespace

std::optional<std::int64_t> StepWatch::latest() {
  try {
    for (const std::filesystem::path& file : trace::trace_files(traces_)) look_at(file);
  } catch (const trace::Error&) {
    return latest_;  // the audit reports a folder that cannot be read
  }
  return latest_;
}

void StepWatch::look_at(const std::filesystem::path& file) {
  std::uint64_t& seen = bytes_seen_.try_emplace(file, codec::kPreambleSize).first->second;
  std::error_code error;
  const std::uint64_t size = std::filesystem::file_size(file, error);
  if (error || size <= seen) return;
  const base::Descriptor source(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  const auto read_at = [&](std::uint64_t offset, void* destination, std::size_t count) {
    return offset + count <= size &&
           pread(source.get(), destination, count, static_cast<off_t>(offset)) == static_cast<ssize_t>(count);
  };

  std::vector<std::pair<std::uint64_t, std::uint32_t>> blocks;  // the offset and length of each whole new one
  std::uint32_t length = 0;
  while (read_at(seen, &length, sizeof length) && seen + codec::kBlockHeaderSize + length <= size) {
    blocks.emplace_back(seen + codec::kBlockHeaderSize, length);
    seen += codec::kBlockHeaderSize + length;
  }
  std::string bytes;
  for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
    bytes.resize(block->second);
    if (!read_at(block->first, bytes.data(), bytes.size())) return;
    if (const std::optional<std::int64_t> step = last_step_in(bytes)) {
      latest_ = std::max(latest_, step);
      return;
    }
  }
}

}  // namespace samebits::runner
