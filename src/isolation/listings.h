// Hands out a merged folder's entries in the form of getdents64, one buffer at a time.
//
// Threads and processes share an open folder, and may rewind it. So the place in a listing is kept where the kernel
// keeps its own: each buffer moves the descriptor to a made-up position, which stands for the entries that are left.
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

  // Gives nothing if the kernel began this listing, before the folder was changed. Throws Failure.
  std::optional<Part> next(View& view, const Entry& folder, std::int64_t position, std::size_t capacity);

 private:
  static constexpr std::int64_t kEnd = 0x5b175000;  // the others follow it; some file systems take only 31 bits

  std::map<std::int64_t, std::deque<Listed>> remaining_;
  std::int64_t last_position_ = kEnd;
};

}  // namespace samebits::isolation
