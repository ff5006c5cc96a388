// The version of the reproducible numerics and of the stateless draws.
#pragma once

namespace samebits::ops {

// Rises with any change to the bits that they give. A lock's digests compare only within one version.
constexpr int kNumericsVersion = 1;

}  // namespace samebits::ops
