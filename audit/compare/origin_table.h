// Maps the digests of differing values to their origins. A mark that is not used for two generations is dropped.
//
// Once two runs have parted, every op sets two marks. The tables are flat, since a node for each mark took longer than
// all else that is done with the op.
#pragma once

#include <optional>
#include <vector>

#include "audit/read/catalog.h"

namespace samebits::audit {

class OriginTable {
 public:
  static constexpr std::size_t kGeneration = 1U << 17U;

  void set(trace::Digest digest, std::size_t origin) {
    if (young_count_ >= kGeneration) {
      std::swap(young_, old_);
      young_.clear();
      young_count_ = 0;
    }
    if (young_.empty()) young_.resize(kSlots);
    Slot& slot = young_[position(young_, digest)];
    young_count_ += slot.digest == 0 ? 1 : 0;
    slot = {digest, origin};
  }

  std::optional<std::size_t> find(trace::Digest digest) {
    if (const std::optional<std::size_t> origin = find_in(young_, digest)) return origin;
    const std::optional<std::size_t> origin = find_in(old_, digest);
    if (origin) set(digest, *origin);
    return origin;
  }

 private:
  static constexpr std::size_t kSlots = 2 * kGeneration;
  struct Slot {
    trace::Digest digest = 0;  // 0, which stands for no observed value, marks a free slot
    std::size_t origin = 0;
  };
  using Table = std::vector<Slot>;

  // Where the digest is, or else where it would go.
  static std::size_t position(const Table& table, trace::Digest digest) {
    std::size_t at = hash_of(digest) % kSlots;
    while (table[at].digest != 0 && table[at].digest != digest) at = (at + 1) % kSlots;
    return at;
  }

  static std::optional<std::size_t> find_in(const Table& table, trace::Digest digest) {
    if (table.empty()) return std::nullopt;
    const Slot& slot = table[position(table, digest)];
    return slot.digest != 0 ? std::optional(slot.origin) : std::nullopt;
  }

  Table young_;
  Table old_;
  std::size_t young_count_ = 0;
};

}  // namespace samebits::audit
