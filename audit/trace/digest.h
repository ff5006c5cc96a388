// XXH3 digests, as traces hold them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "audit/trace/events.h"

namespace samebits::trace {

// Never 0, which stands for a value that was not observed.
Digest digest_bytes(std::span<const std::byte> bytes);
Digest digest_text(std::string_view text);
// Order matters: combine(a, b) differs from combine(b, a).
Digest combine(Digest first, Digest second);

// A 128-bit digest of data that arrives in pieces.
class RunningDigest {
 public:
  RunningDigest();
  ~RunningDigest();
  void add(std::span<const std::byte> bytes);
  void add(std::int64_t number);    // eight bytes, little-endian
  void add(std::string_view text);  // its length, then its bytes
  std::string hex() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace samebits::trace
