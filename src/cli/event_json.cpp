#include "src/cli/event_json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace samebits::cli {
namespace {

using report::Json;

constexpr auto names_of(trace::SeedSource) { return std::array{"given", "entropy", "time", "derived"}; }
constexpr auto names_of(trace::Accuracy) { return std::array{"rounding", "wrong", "unclassified"}; }
constexpr auto names_of(trace::Outcome) { return std::array{"completed", "stopped", "script-error", "device-error"}; }
constexpr auto names_of(trace::Saver) { return std::array{"pytorch", "tensorflow", "keras", "orbax"}; }
constexpr auto names_of(trace::EpochChange) {
  return std::array{"unknown", "sampler-not-told", "dataset-not-told", "told", "missed-by-workers"};
}
constexpr auto names_of(trace::Purpose) {
  return std::array{"general", "initialization", "order", "seeding", "synthesis"};
}
constexpr auto names_of(trace::OpKind) {
  return std::array{"kernel", "allocation", "host-data", "statement", "arrival", "estimator", "compiled", "collective"};
}
constexpr auto names_of(trace::SiteRole) {
  return std::array{"general",       "split",   "lanes",         "dataset-map",  "parallel-map",
                    "parallel-loop", "listing", "entry-listing", "tree-listing", "completion",
                    "exit",          "append",  "unseen-writer", "shards",       "notebook-copy"};
}
constexpr auto names_of(trace::GeneratorKind) { return std::array{"object", "global", "key", "kernel"}; }
constexpr auto names_of(trace::Redraw) { return std::array{"none", "backward", "rewound", "same-call", "untrained"}; }
constexpr auto names_of(trace::Variation) { return std::array{"alone", "neighbours", "place", "padding", "cache"}; }
constexpr auto names_of(trace::Obstacle) {
  return std::array{"none", "no-batch-axis", "unsteady", "failed", "no-precision"};
}
constexpr auto names_of(trace::OutputUse) { return std::array{"read", "unread", "trained"}; }
constexpr auto names_of(trace::OpClass) {
  return std::array{"other",   "running-batch-norm", "batch-norm", "attention",  "recurrence", "convolution", "product",
                    "softmax", "reduction",          "selection",  "elementwise"};
}
constexpr auto names_of(trace::PaddingSource) {
  return std::array{"none", "mask", "lengths", "index", "unused", "fill"};
}
constexpr auto names_of(trace::ResultKind) { return std::array{"variable", "output", "buffer", "printed", "saved"}; }
constexpr auto names_of(trace::GapKind) { return std::array{"general", "compiled", "serious", "uncovered"}; }
constexpr auto names_of(trace::StateKind) {
  return std::array{"other",   "weights",           "optimizer", "rate",     "schedule",
                    "buffers", "transient-buffers", "copy",      "generator"};
}
constexpr auto names_of(trace::Uptake) { return std::array{"unknown", "taken", "ignored", "unused"}; }
constexpr auto names_of(trace::FlowRole) {
  return std::array{"op",   "data",     "carried", "draw",      "collective", "batch",
                    "loss", "gradient", "update",  "parameter", "read",       "state"};
}
constexpr auto names_of(trace::FlowPhase) { return std::array{"forward", "loading", "autograd", "own-backward"}; }

template <class T>
Json convert(const T& value) {
  if constexpr (std::is_same_v<T, std::uint64_t>) {
    return fmt::format("{:016x}", value);
  } else if constexpr (std::is_same_v<T, double>) {
    return report::json_of(value);
  } else if constexpr (std::is_enum_v<T>) {
    const auto names = names_of(value);
    const auto index = static_cast<std::size_t>(value);
    return index < names.size() ? Json(names[index]) : Json(index);
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    return value;
  } else if constexpr (requires { T::kName; }) {
    Json object = Json::object();
    T::fields(value, [&](const char* name, const auto& field) { object[name] = convert(field); });
    return object;
  } else if constexpr (requires { typename T::mapped_type; }) {
    Json object = Json::object();
    for (const auto& entry : value) object[entry.first] = convert(entry.second);
    return object;
  } else {
    Json list = Json::array();
    for (const auto& item : value) list.push_back(convert(item));
    return list;
  }
}

template <class... Records>
std::vector<std::string> names_in(const std::variant<Records...>&) {
  return {std::string(Records::kName)...};
}

}  // namespace

Json fields_of(const trace::Event& event) {
  return std::visit([](const auto& record) { return convert(record); }, event);
}

std::string_view name_of(const trace::Event& event) {
  return std::visit([](const auto& record) { return record.kName; }, event);
}

std::vector<std::string> event_names() { return names_in(trace::Event()); }

}  // namespace samebits::cli
