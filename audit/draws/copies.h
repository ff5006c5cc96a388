// Divides the overlapping draws into two sides, so that each can be perturbed while the other is left alone.
//
// Of the draws that read one part of a stream, the first, third and so on are the earlier side, and the others the
// later. All that one seeding of a generator draws goes to one side. So in a sweep each trial lies wholly on one side.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <vector>

#include "audit/draws/overlap.h"

namespace samebits::audit {

using Handles = std::vector<std::uint64_t>;

struct Sides {
  Handles earlier;  // in the order of the run
  Handles later;
};

class Copies {
 public:
  // Reads the draws at the places of `overlaps`.
  Copies(std::span<const std::filesystem::path> traces, std::span<const Overlap* const> overlaps, Catalog& catalog);

  // Of overlaps within one rank that have the same two seedings, or of one overlap between ranks.
  Sides sides(std::span<const Overlap* const> overlaps) const;

 private:
  struct Copy {
    const Place* place = nullptr;
    const Place* seeded_at = nullptr;
    std::uint64_t seeding = 0;  // one generator in one process, from one seed event to the next
    std::uint64_t stream = 0;
    std::uint64_t begin = 0;
    std::uint64_t handle = 0;
    std::int64_t step = 0;
    std::int64_t rank = -1;
  };
  using Readers = std::vector<const Copy*>;

  template <class Wanted>
  std::vector<Readers> shared_parts(const Wanted& wanted, bool whole_streams) const;
  static Sides alternate(const std::vector<Readers>& parts, bool by_seeding);

  std::vector<Copy> copies_;
};

}  // namespace samebits::audit
