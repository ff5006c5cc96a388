#include "src/engine/graph_function.h"

#include <algorithm>

#include "src/engine/accesses.h"
#include "src/engine/control_flow.h"

namespace samebits::engine {
namespace {

Graph trace_apart(Session& session, const Body& body, std::span<const Value> examples, SiteId site) {
  // Whether a call is an evaluation, and who makes it, is known only when the graph runs.
  const Override<bool> evaluation(session.context().evaluation, false);
  const Override<SiteId> caller(session.context().caller, 0);
  return session.trace(body, examples, site);
}

}  // namespace

GraphFunction::GraphFunction(Session& session, const Body& body, std::span<const Value> examples, SiteId site)
    : graph_(trace_apart(session, body, examples, site)) {}

int GraphFunction::watching_tapes(Session& session, std::span<const Value> arguments) const {
  const auto watches = [&](const Tape* tape) {
    const auto is_watched_constant = [&](const Node& node) {
      const auto* constant = node.as<action::Constant>();
      return constant != nullptr && tape->watched.contains(constant->value.get());
    };
    return tape->watches_any(arguments) || reads_any(graph_, tape->variables) ||
           std::any_of(graph_.nodes.begin(), graph_.nodes.end(), is_watched_constant);
  };
  return static_cast<int>(std::count_if(session.tapes().begin(), session.tapes().end(), watches));
}

Values GraphFunction::call(Session& session, std::span<const Value> arguments, SiteId site) {
  if (session.tracing()) return replay(session, graph_, arguments, graph_.captures, session.unique_id());
  for (const Value& argument : arguments) {
    if (argument->symbolic()) reject_leaked_value(site);
  }
  if (!program_) {
    program_ = std::make_unique<Program>(graph_, session.runtime());
    record_accesses(program_->graph(), session.unique_id(), session.journal());
  }
  const int tapes = watching_tapes(session, arguments);
  if (tapes > 0) {
    const std::string_view name = tapes == 1 ? "taped" : "higher-order";
    const Override<std::string_view> variant(session.context().variant, name);
    return replay(session, graph_, arguments, {}, trace::digest_text(name));
  }
  Values results = program_->run(arguments, {}, session.context());
  for (Value& result : results) {
    // Copy each result, since tapes tell values apart by address: merged results share a value, and a result may be the
    // one that a variable holds.
    result = std::make_shared<ValueData>(*result);
    result->pin = nullptr;
  }
  return results;
}

}  // namespace samebits::engine
