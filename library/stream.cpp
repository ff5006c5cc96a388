#include "samebits/stream.h"

#include "rng/stream.h"

namespace samebits {
namespace {

Stream public_stream(rng::Stream stream) { return {stream.key, stream.high}; }

}  // namespace

Stream Stream::from_seed(std::int64_t seed) { return public_stream(rng::make_key(seed)); }
Stream Stream::fold(std::int64_t data) const { return public_stream(rng::fold({key, high}, data)); }
Stream Stream::split(std::int64_t index) const { return public_stream(rng::split({key, high}, index)); }
std::array<std::uint32_t, 4> Stream::block(std::uint64_t index) const { return rng::block({key, high}, index); }

}  // namespace samebits
