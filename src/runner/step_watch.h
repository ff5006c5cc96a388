// Finds the step that a run has reached, from the traces that it is still writing.
//
// The run does nothing for this. Each look reads the headers of the new blocks, and then the blocks from the newest
// backwards until one holds a step. The step is only shown to the user, so checksums are left to the real reader.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>

namespace samebits::runner {

class StepWatch {
 public:
  // `traces` is a trace file or a folder of them, and need not exist yet.
  explicit StepWatch(std::filesystem::path traces) : traces_(std::move(traces)) {}

  // The highest step that any process has announced so far.
  std::optional<std::int64_t> latest();

 private:
  void look_at(const std::filesystem::path& file);

  std::filesystem::path traces_;
  std::map<std::filesystem::path, std::uint64_t> bytes_seen_;
  std::optional<std::int64_t> latest_;
};

}  // namespace samebits::runner
