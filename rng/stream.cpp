#include "rng/stream.h"

#include "rng/transforms.h"

namespace samebits::rng {
namespace {

Stream derive(Stream parent, portable::KeyDomain domain, std::uint64_t data) {
  const Block words = block({parent.key ^ (std::uint64_t{domain} << 32), parent.high}, data);
  return {words[0] | (std::uint64_t{words[1]} << 32), words[2] | (std::uint64_t{words[3]} << 32)};
}

// The length goes first, so that no name is a prefix of another.
Stream absorb(Stream key, std::string_view name) {
  key = derive(key, portable::kNameDomain, name.size());
  for (std::size_t start = 0; start < name.size(); start += 8) {
    std::uint64_t data = 0;
    const std::string_view piece = name.substr(start, 8);
    for (std::size_t i = 0; i < piece.size(); ++i)
      data |= std::uint64_t{static_cast<std::uint8_t>(piece[i])} << (8 * i);
    key = derive(key, portable::kNameDomain, data);
  }
  return key;
}

}  // namespace

Block block(Stream stream, std::uint64_t index) {
  const philox4x32_ctr_t words = portable::philox_block(stream.key, stream.high, index);
  return {words.v[0], words.v[1], words.v[2], words.v[3]};
}

Stream make_key(std::int64_t seed) { return derive({}, portable::kSeedDomain, seed); }
Stream fold(Stream key, std::int64_t data) { return derive(key, portable::kFoldDomain, data); }
Stream split(Stream key, std::int64_t index) { return derive(key, portable::kSplitDomain, index); }

Stream stateless_stream(std::int64_t seed, std::string_view name, std::int64_t step, std::int64_t ordinal) {
  return derive(derive(absorb(make_key(seed), name), portable::kStepDomain, step), portable::kOrdinalDomain, ordinal);
}

Stream host_stream(std::int64_t seed, std::int64_t step) { return derive(make_key(seed), portable::kHostDomain, step); }

}  // namespace samebits::rng
