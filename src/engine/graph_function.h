// One trace of a script's function, for one signature.
#pragma once

#include "src/engine/program.h"
#include "src/engine/session.h"

namespace samebits::engine {

// Lives for the whole call of a graph function, in either mode.
class GraphCall {
 public:
  GraphCall(Session& session, SiteId site)
      : scope_(session, session.next_origin(site).identity), caller_(session.context().caller, site) {}

 private:
  Session::Scope scope_;
  Override<SiteId> caller_;
};

class GraphFunction {
 public:
  GraphFunction(Session& session, const Body& body, std::span<const Value> examples, SiteId site);

  // False if it captures values of an enclosing trace, which its next call would not have.
  bool reusable() const { return graph_.captures.empty(); }

  // Inside another trace the graph is inlined. Under a tape that watches it, it runs node by node, because merging or
  // fusing would lose what the tape needs. Otherwise it runs optimised. As in TensorFlow, each call site in a trace,
  // and each of the plain, taped and higher-order variants, owns its own random kernels.
  Values call(Session& session, std::span<const Value> arguments, SiteId site);

 private:
  int watching_tapes(Session& session, std::span<const Value> arguments) const;

  Graph graph_;
  std::unique_ptr<Program> program_;
};

}  // namespace samebits::engine
