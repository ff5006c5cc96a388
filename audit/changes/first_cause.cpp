#include "audit/changes/first_cause.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_set>

#include "audit/findings/wording.h"

namespace samebits::changes {
namespace {

using SeenOp = Seen<trace::Op>;

constexpr double kRoundedConstant = 1e-6;
constexpr std::size_t kMostNamedArguments = 3;
constexpr std::size_t kMostCandidates = 256;

bool differ_in_value(const std::string& left, const std::string& right) {
  Both<double> numbers{};
  const auto parse = [](const std::string& text, double& number) {
    return std::from_chars(text.data(), text.data() + text.size(), number).ptr == text.data() + text.size() &&
           !text.empty();
  };
  if (parse(left, numbers[kA]) && parse(right, numbers[kB])) {
    return !(std::abs(numbers[kA] - numbers[kB]) <= kRoundedConstant * std::abs(numbers[kA]));
  }
  const auto holds_value = [](const std::string& text) { return text.starts_with('\'') || text.starts_with('('); };
  return holds_value(left) && holds_value(right);
}

// The ops of one side whose results never occur on the other. An op is left out if all its readers' results do occur.
std::vector<const SeenOp*> unmatched(const StepEvents& own, const std::unordered_set<trace::Digest>& theirs) {
  std::unordered_map<trace::Digest, bool> leads_on;  // by input digest: whether some op that reads it is unmatched too
  std::vector<const SeenOp*> found;
  for (auto op = own.ops.rbegin(); op != own.ops.rend(); ++op) {
    const trace::Op& event = op->event;
    const auto readers = leads_on.find(event.output.digest);
    const bool scalar_statement = event.kind == trace::OpKind::statement && event.output.shape == trace::Shape{1};
    const bool open = event.output.digest != 0 && !theirs.contains(event.output.digest) &&
                      event.kind != trace::OpKind::allocation && !(scalar_statement && own.read_clock) &&
                      (readers == leads_on.end() || readers->second);
    for (const trace::Digest input : event.inputs) leads_on[input] |= open;
    if (open) found.push_back(&*op);
  }
  std::ranges::reverse(found);
  return found;
}

// A score for how likely `b` is the edited version of `a`. 0 if they are unrelated.
int kinship(const SeenOp& a, const SeenOp& b) {
  const bool same_op = a.place->op == b.place->op;
  if (a.event.kind != b.event.kind) return 0;
  if (a.event.inputs.empty() && b.event.inputs.empty()) {
    const bool same_type = a.event.output.dtype == b.event.output.dtype && a.event.output.shape == b.event.output.shape;
    return (same_op ? 2 : 0) + (same_type && b.event.kind != trace::OpKind::kernel ? 1 : 0);
  }
  if (a.event.inputs == b.event.inputs) return same_op ? 4 : 2;
  return std::ranges::find_first_of(a.event.inputs, b.event.inputs) == a.event.inputs.end() ? 0 : same_op ? 3 : 1;
}

Cause describe_ops(const SeenOp& a, const SeenOp& b, const Both<const StepEvents*>& step) {
  const std::string name = plain_op_name(*b.place);
  Cause cause{
      .op = b.place->op, .moment = b.moment, .locations = {a.place->location, b.place->location}, .module = b.module};
  const trace::OpKind kind = b.event.kind;
  const bool both_have_options = !a.event.options.empty() && !b.event.options.empty();
  if (kind == trace::OpKind::host_data || kind == trace::OpKind::statement || kind == trace::OpKind::arrival) {
    cause.kind = Kind::data;
    cause.message = "this line gives other values than A's";
    if (kind == trace::OpKind::host_data) cause.host_value = b.event.output;
  } else if (a.place->op != b.place->op) {
    cause.message = fmt::format("B computes {} where A computes {}, which may or may not be only rounding", name,
                                plain_op_name(*a.place));
  } else if (a.event.options != b.event.options && (both_have_options || a.event.host_inputs == b.event.host_inputs)) {
    cause.message = fmt::format("{} has the options ({}), where A has ({})", name, b.event.options, a.event.options);
  } else if (a.event.host_inputs != b.event.host_inputs || a.event.inputs != b.event.inputs) {
    cause.message = fmt::format("{} has other arguments than in A", name);
  } else {
    const auto is_wrong = [&](const Seen<trace::Probe>& probe) {
      return probe.place == a.place || probe.place == b.place;
    };
    const bool wrong = std::ranges::any_of(step[kA]->wrong_results, is_wrong) ||
                       std::ranges::any_of(step[kB]->wrong_results, is_wrong);
    cause.kind = wrong || kind != trace::OpKind::kernel ? Kind::computation : Kind::rounding;
    cause.same_code = true;
    cause.message =
        fmt::format("{} gives other {} from the same inputs", name, cause.kind == Kind::rounding ? "bits" : "values");
  }
  return cause;
}

std::optional<Cause> other_settings(const Both<const StepEvents*>& step, audit::Cursor& cursor_of_b, Moment moment) {
  for (const Seen<trace::OptimizerSettings>& b : step[kB]->settings) {
    for (const Seen<trace::OptimizerSettings>& a : step[kA]->settings) {
      const auto change =
          a.event.optimizer == b.event.optimizer ? compare_arguments(a.event.settings, b.event.settings) : std::nullopt;
      if (!change) continue;
      return Cause{
          .op = "update",
          .moment = moment,
          .message = "the optimizer has " + change->text,
          .locations = {a.place->location,
                        change->sites[kB] != 0 ? cursor_of_b.place(change->sites[kB]).location : b.place->location},
          .by_setting = true};
    }
  }
  return std::nullopt;
}

std::optional<Cause> other_draw(const Both<const StepEvents*>& step) {
  for (std::size_t at = 0; at < std::min(step[kA]->draws.size(), step[kB]->draws.size()); ++at) {
    const Seen<trace::Draw>& a = step[kA]->draws[at];
    const Seen<trace::Draw>& b = step[kB]->draws[at];
    if (a.event.value.digest == b.event.value.digest) continue;
    return Cause{.kind = Kind::draws,
                 .op = b.place->op,
                 .moment = b.moment,
                 .message = fmt::format("{} draws other values than in A", b.place->op),
                 .locations = {a.place->location, b.place->location},
                 .module = b.module};
  }
  return std::nullopt;
}

}  // namespace

std::string plain_op_name(const audit::Place& place) {
  const auto plain = [](std::string_view name) {
    while (name.starts_with('_')) name.remove_prefix(1);
    while (name.ends_with('_')) name.remove_suffix(1);
    if (name.starts_with("native_")) name.remove_prefix(name.find('_') + 1);
    return std::string(name);
  };
  return place.forward_op.empty() ? plain(place.op)
                                  : fmt::format("{} (in the gradient of {})", plain(place.op), plain(place.forward_op));
}

std::optional<ArgumentChange> compare_arguments(const std::vector<trace::Argument>& in_a,
                                                const std::vector<trace::Argument>& in_b) {
  ArgumentChange change;
  Both<std::vector<std::string>> phrases;
  std::map<std::string, std::size_t> uses;  // an optimizer has each setting once for each group
  for (const trace::Argument& b : in_b) {
    std::size_t skipped = uses[b.name]++;
    const auto a =
        std::ranges::find_if(in_a, [&](const trace::Argument& one) { return one.name == b.name && skipped-- == 0; });
    if (a == in_a.end() || a->text == b.text) continue;
    const bool numeric = differ_in_value(a->text, b.text);
    if (phrases[kB].empty() || (numeric && !change.numeric)) change.sites = {a->site, b.site};
    change.numeric |= numeric;
    if (phrases[kB].size() == kMostNamedArguments) continue;
    phrases[kA].push_back(fmt::format("{}={}", a->name, a->text));
    phrases[kB].push_back(fmt::format("{}={}", b.name, b.text));
  }
  if (phrases[kB].empty()) return std::nullopt;
  change.text = fmt::format("{}, where A has {}", audit::listed(phrases[kB]), audit::listed(phrases[kA]));
  return change;
}

std::optional<Cause> first_cause_in(const Both<const StepEvents*>& step, audit::Cursor& cursor_of_b) {
  Both<std::unordered_set<trace::Digest>> known;
  for (const std::size_t side : {kA, kB}) {
    for (const SeenOp& op : step[side]->ops) {
      known[side].insert(op.event.output.digest);
      known[side].insert(op.event.inputs.begin(), op.event.inputs.end());
    }
  }
  Both<std::vector<const SeenOp*>> open{unmatched(*step[kA], known[kB]), unmatched(*step[kB], known[kA])};
  for (const std::size_t side : {kA, kB}) {  // one shared input is enough, since an op may also have a new constant
    std::erase_if(open[side], [&](const SeenOp* op) {
      const auto is_shared = [&](trace::Digest input) { return known[1 - side].contains(input); };
      return !op->event.inputs.empty() && std::ranges::none_of(op->event.inputs, is_shared);
    });
    open[side].resize(std::min(open[side].size(), kMostCandidates));
  }
  std::optional<Cause> draw = other_draw(step);
  for (const SeenOp* b : open[kB]) {
    if (draw && draw->moment <= b->moment) break;
    const auto a = std::ranges::max_element(open[kA], {}, [&](const SeenOp* one) { return kinship(*one, *b); });
    if (a == open[kA].end() || kinship(**a, *b) == 0) continue;
    Cause cause = describe_ops(**a, *b, step);
    // An update is one op in the trace, and its arguments are the optimizer's settings.
    const bool updates =
        std::ranges::any_of(step[kB]->settings, [&](const auto& settings) { return settings.moment <= b->moment; }) &&
        b->event.host_inputs == 0;
    if (auto settings = updates && cause.same_code ? other_settings(step, cursor_of_b, b->moment) : std::nullopt)
      return settings;
    return cause;
  }
  return draw;
}

}  // namespace samebits::changes
