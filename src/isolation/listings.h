// Returns a merged folder's entries in the format of getdents64, one buffer at a time.
//
// Threads and processes can share an open folder, and may rewind it. So the position in a listing is kept in the
// descriptor's own file offset: after each buffer it is set to a made-up value, which identifies the remaining entries.
#pragma once

#include <deque>
#include <optional>

#include "src/isolation/view.h"

namespace samebits::isolation {

class Listings {
 public:
  struct Part {
    std::string bytes;
    std::int64_t next_position = 0;
  };

  // Returns nothing if the kernel began this listing, before the folder was changed. Throws Failure.
  std::optional<Part> next(View& view, const Entry& folder, std::int64_t position, std::size_t capacity);

 private:
  // the other positions count up from it; some file systems allow only 31 bits
  static constexpr std::int64_t kEnd = 0x5b175000;

  std::map<std::int64_t, std::deque<Listed>> remaining_;
  std::int64_t last_position_ = kEnd;
};

}  // namespace samebits::isolation
