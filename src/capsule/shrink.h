// Makes a capsule's inputs small and impersonal, as far as its fault survives that.
#pragma once

#include "src/capsule/trial.h"

namespace samebits::capsule {

// The fault has shown on the capsule's inputs. It also has on those that come back, and the sighting is theirs.
Capsule shrink(Capsule capsule, Trial& trial);

}  // namespace samebits::capsule
