// Places and generators, stored once per audit, so that equal ones have one address in every trace.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "audit/findings/finding.h"
#include "audit/trace/events.h"

namespace samebits::audit {

// A fast hash for table keys. Order matters.
constexpr std::uint64_t mix(std::uint64_t state, std::uint64_t word) {
  std::uint64_t bits = (state ^ (state >> 31U)) * 0x9e3779b97f4a7c15ULL + word;
  bits = (bits ^ (bits >> 32U)) * 0xd6e8feb86659fd93ULL;
  return bits ^ (bits >> 29U);
}

template <class... Words>
constexpr std::uint64_t hash_of(Words... words) {
  std::uint64_t state = 1;
  ((state = mix(state, static_cast<std::uint64_t>(words))), ...);
  return state;
}

// An op and its whole call path.
struct Place {
  std::uint64_t id = 0;
  std::string op;
  std::string forward_op;         // when `op` is part of a gradient
  Location location;              // the innermost line of the user's own code
  Location outermost;             // the outermost line of the user's own code
  std::vector<Location> callers;  // the user's lines that led to `location`, innermost first
  Location innermost;             // in a library, unless `direct`
  bool direct = false;            // the user's code calls the op itself
  std::uint64_t user_path = 0;
  // a hash of the library frames between the user's line and the op, or of that line if there are none
  std::uint64_t callee = 0;
  trace::SiteRole role = trace::SiteRole::general;
  std::string library;

  bool maps_a_dataset() const { return role == trace::SiteRole::dataset_map || role == trace::SiteRole::parallel_map; }
};

// What the latest Seed event said about a generator.
struct Generator {
  std::uint64_t key = 0;
  std::uint64_t id = 0;
  const Place* seeded_at = nullptr;
  std::string family;
  std::uint64_t family_key = 0;
  std::string seed;
  trace::SeedSource source = trace::SeedSource::given;
  std::string variant;
  std::string owner;
  trace::GeneratorKind kind = trace::GeneratorKind::object;
  std::string library;
  bool copied = false;
  bool pinned = false;
  bool legacy = false;

  bool is_key() const { return kind == trace::GeneratorKind::key; }
  bool is_kernel() const { return kind == trace::GeneratorKind::kernel; }
  bool unseeded() const { return source == trace::SeedSource::entropy || source == trace::SeedSource::time; }
};

class Catalog {
 public:
  const Place& place(const trace::Site& site);
  const Generator& generator(const trace::Seed& seed, const Place& seeded_at);

 private:
  std::unordered_map<std::uint64_t, Place> places_;
  std::unordered_map<std::uint64_t, Generator> generators_;
};

}  // namespace samebits::audit
