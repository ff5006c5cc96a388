// Divides overlapping draws into two sides, so that a replay can perturb one side and leave the other alone.
//
// Draws that read the same part of a stream are copies of each other. The first, third and so on form the earlier side,
// and the others the later side. All draws between one seeding of a generator and the next go to the same side, so each
// trial of a sweep lies wholly on one side.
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

  // `overlaps` is either several overlaps within one rank that share their two seedings, or one overlap between ranks.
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
