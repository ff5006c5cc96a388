// Reverse-mode gradients. The backward pass goes through the session like any other code, so it can be traced,
// recorded and differentiated again.
#pragma once

#include <variant>

#include "src/engine/session.h"

namespace samebits::engine {

using Target = std::variant<Variable*, Value>;

// Runs `loss` under a tape and returns one gradient for each target: zeros where the loss does not depend on it.
Values gradients(Session& session, std::span<const Target> targets, const std::function<Value()>& loss, SiteId site);

}  // namespace samebits::engine
