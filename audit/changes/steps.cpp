#include "audit/changes/steps.h"

#include <algorithm>

namespace samebits::changes {
namespace {

// Bounds memory, since a program without an optimizer is one long step.
constexpr std::size_t kMostEventsOfAStep = 100'000;

}  // namespace

Processes::Processes(std::span<const std::filesystem::path> traces) {
  std::map<std::pair<std::int64_t, std::string>, std::filesystem::path> mains;
  for (const std::filesystem::path& file : traces) {
    const trace::Header header = trace::Reader(file).header();
    if (header.worker >= 0) {
      workers.emplace(header.process, file);
    } else if (!trace::is_helper(header) && (!header.producer.empty() || traces.size() == 1)) {
      mains.emplace(std::pair(header.rank, header.process), file);
    } else if (!header.producer.empty()) {
      others.push_back(file);
    }
  }
  const bool has_ranks = !mains.empty() && mains.rbegin()->first.first >= 0;
  for (const auto& [key, file] : mains) (has_ranks && key.first < 0 ? others : trainers).push_back(file);
}

bool is_counted(const trace::Event& event) {
  return std::holds_alternative<trace::Op>(event) || std::holds_alternative<trace::Draw>(event);
}

StepReader::StepReader(const std::filesystem::path& file, audit::Catalog& catalog, OnEvent on_event)
    : cursor_(file, catalog), on_event_(std::move(on_event)) {}

std::optional<std::int64_t> StepReader::next_step() const {
  return ended_ ? std::nullopt : std::optional(std::max<std::int64_t>(cursor_.step(), 0));
}

const StepEvents& StepReader::read(std::int64_t step) {
  events_ = {.settings = std::move(events_.settings), .read_clock = events_.read_clock};
  while (!ended_ && cursor_.step() <= step) {
    const trace::Event* event = cursor_.next();
    ended_ = event == nullptr;
    if (ended_) break;
    position_ += is_counted(*event) ? 1 : 0;
    take(*event);
    if (on_event_) on_event_(cursor_, *event);
  }
  return events_;
}

void StepReader::take(const trace::Event& event) {
  const auto keep = [&]<class Event>(std::vector<Seen<Event>>& list, const Event& record) {
    if (list.size() == kMostEventsOfAStep) list.pop_back();
    list.push_back({record, &cursor_.place(record.site), {cursor_.step(), position_}, module_});
  };
  if (const auto* op = std::get_if<trace::Op>(&event)) {
    keep(events_.ops, *op);
  } else if (const auto* draw = std::get_if<trace::Draw>(&event)) {
    keep(events_.draws, *draw);
    events_.draws.back().generator = &cursor_.generator(draw->generator);
  } else if (const auto* batch = std::get_if<trace::Batch>(&event)) {
    keep(events_.batches, *batch);
  } else if (const auto* settings = std::get_if<trace::OptimizerSettings>(&event)) {
    std::erase_if(events_.settings, [&](const auto& old) { return old.event.optimizer == settings->optimizer; });
    keep(events_.settings, *settings);
  } else if (const auto* probe = std::get_if<trace::Probe>(&event)) {
    if (probe->accuracy == trace::Accuracy::wrong) keep(events_.wrong_results, *probe);
  } else if (const auto* sample = std::get_if<trace::WeightSample>(&event)) {
    events_.weights = sample->sums;
  } else if (const auto* metric = std::get_if<trace::Metric>(&event)) {
    if (!events_.loss && metric->values.size() == 1) events_.loss = metric->values.front();
  } else if (const auto* scope = std::get_if<trace::Scope>(&event)) {
    module_ = scope->module;
  } else if (std::holds_alternative<trace::ClockRead>(event)) {
    events_.read_clock = true;
  }
}

}  // namespace samebits::changes
