// Reads the traces of two runs side by side, one step at a time, so that memory does not grow with their length.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "audit/changes/cause.h"
#include "audit/read/cursor.h"

namespace samebits::changes {

using Traces = std::vector<std::filesystem::path>;

// The traces of one run, by what their processes do.
struct Processes {
  Traces trainers;                                       // its ranks in order, or else its main processes
  std::map<std::string, std::filesystem::path> workers;  // of data loaders, by name
  Traces others;                                         // launchers, pools, and the files that it left

  explicit Processes(std::span<const std::filesystem::path> traces);
};

template <class Event>
struct Seen {
  Event event;
  const audit::Place* place = nullptr;
  Moment moment;
  std::string module;
  const audit::Generator* generator = nullptr;  // of a draw
};

// The set-up counts as a part of step 0, since a line may move from one to the other.
struct StepEvents {
  std::vector<Seen<trace::Op>> ops;
  std::vector<Seen<trace::Draw>> draws;
  std::vector<Seen<trace::Batch>> batches;
  std::vector<Seen<trace::OptimizerSettings>> settings;  // in force at the end of the step
  std::vector<Seen<trace::Probe>> wrong_results;
  std::vector<double> weights;
  std::optional<double> loss;  // the first scalar metric
  bool read_clock = false;     // in this step or before
};

class StepReader {
 public:
  using OnEvent = std::function<void(audit::Cursor&, const trace::Event&)>;

  StepReader(const std::filesystem::path& file, audit::Catalog& catalog, OnEvent on_event);

  // Reads on to the end of `step`. Steps must be asked for in order.
  const StepEvents& read(std::int64_t step);
  // The next step that has events; nothing at the end of the trace.
  std::optional<std::int64_t> next_step() const;

  audit::Cursor& cursor() { return cursor_; }

 private:
  void take(const trace::Event& event);

  audit::Cursor cursor_;
  OnEvent on_event_;
  StepEvents events_;
  std::string module_;
  std::uint64_t position_ = 0;
  bool ended_ = false;
};

// Whether an event advances a Moment.
bool is_counted(const trace::Event& event);

}  // namespace samebits::changes
