#include "audit/trace/digest.h"

#include <fmt/format.h>
#include <xxhash.h>
#ifdef SAMEBITS_XXH_DISPATCH
#include <immintrin.h>
#include <xxh_x86dispatch.h>
#endif

#include <array>
#include <bit>
#include <new>

namespace samebits::trace {
namespace {

// xxHash 0.8.1 leaves the upper halves of the vector registers in use, which slows the SSE code that runs next, such
// as PyTorch's samplers.
#ifdef SAMEBITS_XXH_DISPATCH
[[gnu::target("avx")]] void zero_upper_halves() { _mm256_zeroupper(); }

void release_wide_registers() {
  if (__builtin_cpu_supports("avx")) zero_upper_halves();
}
#else
void release_wide_registers() {}
#endif

}  // namespace

static_assert(std::endian::native == std::endian::little, "digests and traces hold little-endian numbers");

Digest digest_bytes(std::span<const std::byte> bytes) {
  const Digest digest = XXH3_64bits(bytes.data(), bytes.size());
  release_wide_registers();
  return digest == 0 ? 1 : digest;
}

Digest digest_text(std::string_view text) { return digest_bytes(std::as_bytes(std::span(text))); }

Digest combine(Digest first, Digest second) {
  const std::array pair{first, second};
  return digest_bytes(std::as_bytes(std::span(pair)));
}

struct RunningDigest::State {
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash{XXH3_createState(), &XXH3_freeState};
};

RunningDigest::RunningDigest() : state_(std::make_unique<State>()) {
  if (!state_->hash) throw std::bad_alloc();
  XXH3_128bits_reset(state_->hash.get());
}

RunningDigest::~RunningDigest() = default;

void RunningDigest::add(std::span<const std::byte> bytes) {
  XXH3_128bits_update(state_->hash.get(), bytes.data(), bytes.size());
  release_wide_registers();
}

void RunningDigest::add(std::int64_t number) { add(std::as_bytes(std::span(&number, 1))); }

void RunningDigest::add(std::string_view text) {
  add(static_cast<std::int64_t>(text.size()));
  add(std::as_bytes(std::span(text)));
}

std::string RunningDigest::hex() const {
  const XXH128_hash_t digest = XXH3_128bits_digest(state_->hash.get());
  return fmt::format("{:016x}{:016x}", digest.high64, digest.low64);
}

}  // namespace samebits::trace
