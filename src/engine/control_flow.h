// Conditionals and loops, and the replay of a traced graph through the session, on which they are built.
#pragma once

#include "src/engine/session.h"

namespace samebits::engine {

// Emits the graph's nodes again: into the graph being traced, or one by one under the open tapes. Copies with
// different salts own separate random kernels.
Values replay(Session& session, const Graph& graph, std::span<const Value> arguments, std::span<const Value> captures,
              std::uint64_t kernel_salt);

Values cond(Session& session, const Value& predicate, const Body& then_arm, const Body& else_arm, SiteId site);

// `body` takes the iteration, then the state. A graph traces it once and unrolls it.
Values counted_loop(Session& session, std::int64_t count, const Body& body, Values state, SiteId site);

Values while_loop(Session& session, const Body& condition, const Body& body, Values state, SiteId site);

}  // namespace samebits::engine
