#include "audit/read/catalog.h"

#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

using trace::digest_text;

// A program may make a new key for every draw. Beyond this many, generators are told apart only by their kind.
constexpr std::size_t kNamedGenerators = 4096;

}  // namespace

const Place& Catalog::place(const trace::Site& site) {
  Place place;
  place.op = site.op;
  place.role = site.role;
  place.library = site.library;
  if (site.backward) place.forward_op = site.forward_op;
  place.id = hash_of(digest_text(site.op), digest_text(place.forward_op));
  bool in_user_code = false;
  for (const trace::Frame& frame : site.frames) {
    // Such a frame is shown in reports, but is not part of a place's identity.
    if (frame.driver && &frame != &site.frames.front()) continue;
    const std::uint64_t line = hash_of(digest_text(frame.file) + frame.cell, frame.line);
    place.id = mix(place.id, line);
    if (!in_user_code && (frame.library || place.callee == 0)) place.callee = mix(place.callee, line);
    if (frame.library) continue;
    place.outermost = Location::of(frame);
    if (in_user_code) {
      place.callers.push_back(place.outermost);
    } else {
      place.location = place.outermost;
    }
    place.user_path = mix(place.user_path, line);
    in_user_code = true;
  }
  if (!site.frames.empty()) {
    place.innermost = Location::of(site.frames.front());
    place.direct = !site.frames.front().library;
    if (!in_user_code) place.location = place.outermost = place.innermost;
  }
  const std::uint64_t id = place.id;
  return places_.try_emplace(id, std::move(place)).first->second;
}

const Generator& Catalog::generator(const trace::Seed& seed, const Place& seeded_at) {
  const std::uint64_t family = digest_text(seed.family) ^ seed.sweep_point;
  const std::uint64_t kind = hash_of(seeded_at.id, family, seed.source, digest_text(seed.variant),
                                     digest_text(seed.owner), seed.copied, seed.pinned);
  const std::uint64_t full = hash_of(kind, seed.generator, digest_text(seed.seed));
  const bool named = generators_.size() < kNamedGenerators || generators_.contains(full);
  const auto [entry, added] = generators_.try_emplace(named ? full : kind);
  if (added) {
    entry->second = {.key = entry->first,
                     .id = named ? seed.generator : 0,
                     .seeded_at = &seeded_at,
                     .family = seed.family,
                     .family_key = family,
                     .seed = named ? seed.seed : "",
                     .source = seed.source,
                     .variant = seed.variant,
                     .owner = seed.owner,
                     .kind = seed.kind,
                     .library = seed.library,
                     .copied = seed.copied,
                     .pinned = seed.pinned,
                     .legacy = seed.legacy};
  }
  return entry->second;
}

}  // namespace samebits::audit
