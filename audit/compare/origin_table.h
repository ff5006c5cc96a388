// Maps the digest of a differing value to the index of its origin. Such an entry is called a mark.
//
// To bound memory there are two generations of marks, and a mark that is not used for two generations is dropped. The
// tables use open addressing: once two runs have diverged every op sets two marks, and allocating a node for each would
// take longer than all other work on the op.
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
    trace::Digest digest = 0;  // 0 means a free slot; no observed value has that digest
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
