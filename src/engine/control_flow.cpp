#include "src/engine/control_flow.h"

#include <fmt/format.h>

#include <list>

#include "src/engine/error.h"

namespace samebits::engine {
namespace {

void check_predicate(std::string_view what, std::span<const Value> values, SiteId site) {
  if (values.size() == 1) {
    const ops::Type& type = values[0]->type();
    if (type.dtype == ops::DType::boolean && ops::element_count(type.shape) == 1) return;
  }
  const std::string got =
      values.size() == 1 ? ops::to_string(values[0]->type()) : fmt::format("{} values", values.size());
  throw Error(site,
              fmt::format("{}: the predicate must be one bool, not {}; make one with a comparison such as sb.less, and "
                          "reduce with sb.all or sb.any",
                          what, got));
}

std::vector<ops::Type> types_of(std::span<const Value> values) {
  std::vector<ops::Type> types;
  for (const Value& value : values) types.push_back(value->type());
  return types;
}

void check_same_types(std::string_view what, std::span<const Value> first, std::span<const Value> second, SiteId site) {
  if (first.size() != second.size()) {
    throw Error(site, fmt::format("{}: {} tensors against {}", what, first.size(), second.size()));
  }
  for (std::size_t i = 0; i < first.size(); ++i) {
    if (first[i]->type() == second[i]->type()) continue;
    throw Error(site, fmt::format("{}: {} against {} in result {}", what, ops::to_string(first[i]->type()),
                                  ops::to_string(second[i]->type()), i + 1));
  }
}

// An arm may return an outer value unchanged. Aliasing it makes gradients add up in the same order in both modes.
Values run_arm(Session& session, const Body& arm, SiteId site) {
  Values results = arm({});
  for (Value& result : results) result = session.alias(result, true, site);
  return results;
}

bool decide(Session& session, const Value& predicate, Origin origin) {
  if (predicate->symbolic()) reject_leaked_value(origin.site);
  return session.runtime().steer(*predicate, origin, session.context());
}

Values run_while(Session& session, const Body& condition, const Body& body, Values state, SiteId site) {
  for (std::uint64_t iteration = 0;; ++iteration) {
    {
      const Session::Scope scope(session, condition_scope(iteration));
      if (!decide(session, condition(state)[0], {site, 0})) return state;
    }
    const Session::Scope scope(session, body_scope(iteration));
    state = body(state);
  }
}

Values replay_while(Session& session, Node node, std::span<const Value> inputs, std::uint64_t kernel_salt) {
  auto& loop = *node.as<action::While>();
  loop.kernel = trace::combine(loop.kernel, kernel_salt);
  if (session.tracing()) return session.emit_loop(std::move(node), inputs);
  std::list<Session::Scope> scopes;
  for (const Identity scope : loop.scopes) scopes.emplace_back(session, scope);
  const LoopInputs parts(loop, inputs);
  return run_while(
      session,
      [&](auto state) { return replay(session, *loop.condition, state, parts.condition_captures, loop.kernel); },
      [&](auto state) { return replay(session, *loop.body, state, parts.body_captures, loop.kernel); },
      {parts.state.begin(), parts.state.end()}, node.origin.site);
}

Values replay_node(Session& session, Node node, std::span<const Value> inputs, std::uint64_t kernel_salt) {
  if (const auto* constant = node.as<action::Constant>()) return {constant->value};
  if (node.as<action::While>() != nullptr) return replay_while(session, std::move(node), inputs, kernel_salt);
  if (auto* sample = node.as<action::Sample>()) {
    sample->kernel = trace::combine(sample->kernel, kernel_salt);
    sample->evaluation |= session.context().evaluation;
    if (sample->caller == 0) sample->caller = session.context().caller;
  }
  return {session.emit(std::move(node), inputs)};
}

Body keeping_types(std::string_view what, const Body& body, std::size_t skipped, SiteId site) {
  return [=, &body](std::span<const Value> arguments) {
    Values state = body(arguments);
    check_same_types(fmt::format("{}: the body must return the types it was given", what), state,
                     arguments.subspan(skipped), site);
    return state;
  };
}

}  // namespace

Values replay(Session& session, const Graph& graph, std::span<const Value> arguments, std::span<const Value> captures,
              std::uint64_t kernel_salt) {
  Values slots(graph.types.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) slots[graph.arguments[i]] = arguments[i];
  for (std::size_t i = 0; i < captures.size(); ++i) slots[graph.capture_slots[i]] = captures[i];
  Values inputs;
  for (const Node& node : graph.nodes) {
    inputs.clear();
    for (const int input : node.inputs) inputs.push_back(slots[input]);
    const bool guarded = node.guard >= 0;
    if ((guarded && !slots[node.guard]) || !can_run(node, inputs)) continue;
    std::optional<Override<Value>> guard;
    if (guarded && session.tracing()) guard.emplace(session.builder()->guard, slots[node.guard]);
    Values outputs = replay_node(session, node, inputs, kernel_salt);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) slots[node.outputs[i]] = std::move(outputs[i]);
  }
  Values results;
  for (const int output : graph.outputs) results.push_back(slots[output]);
  return results;
}

Values cond(Session& session, const Value& predicate, const Body& then_arm, const Body& else_arm, SiteId site) {
  check_predicate("cond", {&predicate, 1}, site);
  const Origin origin = session.next_origin(site);
  const auto arm_scope = [&](bool when) { return trace::combine(origin.identity, when ? 1 : 0); };
  if (!session.tracing()) {
    const bool taken = decide(session, predicate, origin);
    const Session::Scope scope(session, arm_scope(taken));
    return run_arm(session, taken ? then_arm : else_arm, site);
  }
  const auto trace_arm = [&](bool when, const Body& arm) {
    Value token = session.emit({action::Test{when}, origin, nullptr, {predicate->type()}}, {&predicate, 1});
    const Session::Scope scope(session, arm_scope(when));
    const Graph graph = session.trace([&](auto) { return run_arm(session, arm, site); }, {}, site);
    const Override<Value> guard(session.builder()->guard, std::move(token));
    return replay(session, graph, {}, graph.captures, 0);
  };
  const Values then_results = trace_arm(true, then_arm);
  const Values else_results = trace_arm(false, else_arm);
  check_same_types("cond: the arms return different types", then_results, else_results, site);
  Values results;
  for (std::size_t i = 0; i < then_results.size(); ++i) {
    results.push_back(session.emit({action::Merge{}, origin, nullptr, {then_results[i]->type()}},
                                   Values{then_results[i], else_results[i], predicate}));
  }
  return results;
}

Values counted_loop(Session& session, std::int64_t count, const Body& body, Values state, SiteId site) {
  const Session::Scope loop_scope(session, session.next_origin(site).identity);
  const Body checked = keeping_types("loop", body, 1, site);
  std::optional<Graph> graph;
  for (std::int64_t iteration = 0; iteration < count; ++iteration) {
    const Session::Scope scope(session, body_scope(iteration));
    state.insert(state.begin(), session.scalar(static_cast<double>(iteration), ops::DType::int32));
    if (session.tracing() && !graph) {
      graph = session.trace(checked, state, site);
      if (graph->nodes.size() > session.most_ops() / count) {
        throw GraphTooLarge(
            site, fmt::format("loop: {} iterations of {} ops unroll to more than {} ops, so use sb.while_loop", count,
                              graph->nodes.size(), session.most_ops()));
      }
    }
    state = graph ? replay(session, *graph, state, graph->captures, 0) : checked(state);
  }
  return state;
}

Values while_loop(Session& session, const Body& condition, const Body& body, Values state, SiteId site) {
  const Origin origin = session.next_origin(site);
  const Session::Scope scope(session, origin.identity);
  const Body checked_body = keeping_types("while_loop", body, 0, site);
  const Body checked_condition = [&](std::span<const Value> arguments) {
    Values predicate = condition(arguments);
    check_predicate("while_loop", predicate, site);
    return predicate;
  };
  if (!session.tracing()) return run_while(session, checked_condition, checked_body, std::move(state), site);

  const auto trace_part = [&](const Body& part) {
    const Session::Scope inner(session, 0);  // its ops count from 0, as in each eager iteration
    return std::make_shared<const Graph>(session.trace(part, state, site));
  };
  const action::While loop{trace_part(checked_condition), trace_part(checked_body)};
  Node node{loop, origin, nullptr, types_of(state)};
  state.insert(state.end(), loop.condition->captures.begin(), loop.condition->captures.end());
  state.insert(state.end(), loop.body->captures.begin(), loop.body->captures.end());
  return session.emit_loop(std::move(node), state);
}

}  // namespace samebits::engine
