// Makes a capsule's inputs small, and replaces the user's values with synthetic ones, as long as the fault still shows.
#pragma once

#include "src/capsule/trial.h"

namespace samebits::capsule {

// The fault must have shown on the capsule's inputs. It has also shown on the returned inputs, with the returned
// sighting.
Capsule shrink(Capsule capsule, Trial& trial);

}  // namespace samebits::capsule
