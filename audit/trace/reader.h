// Streams the events of one trace file. A damaged or cut file yields its intact prefix.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "audit/trace/writer.h"

namespace samebits::trace {

class Reader {
 public:
  explicit Reader(const std::filesystem::path& file);  // throws Error
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  // The next event after the header, valid until the next call; null at the end.
  const Event* next();

  const Header& header() const;
  std::int64_t step() const;          // of the latest event
  const Site& site(SiteId id) const;  // an empty site for 0 and for ids that were never declared
  // Why the trace stops before its End event, or empty if it is complete. Valid once `next` has returned null.
  const std::string& damage() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The trace files of one run, sorted: `path` itself, or those in the folder `path`.
std::vector<std::filesystem::path> trace_files(const std::filesystem::path& path);

}  // namespace samebits::trace
