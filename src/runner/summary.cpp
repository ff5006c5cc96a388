#include "src/runner/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <tuple>

#include "audit/trace/digest.h"
#include "audit/trace/reader.h"
#include "audit/trace/settings.h"
#include "src/runner/coverage.h"

namespace samebits::runner {
namespace {

using report::Ending;

Ending ending_of(trace::Outcome outcome) {
  switch (outcome) {
    case trace::Outcome::completed:
      return Ending::completed;
    case trace::Outcome::stopped:
      return Ending::stopped;
    case trace::Outcome::script_error:
      return Ending::script_error;
    case trace::Outcome::device_error:
      return Ending::device_error;
  }
  return Ending::crashed;
}

void read_cell(const trace::Header& header, report::RunRecord& record) {
  record.mode = trace::setting(header.settings, "mode");
  record.device = trace::setting(header.settings, "device");
  const std::string threads = trace::setting(header.settings, "threads");
  int count = 0;
  if (std::from_chars(threads.data(), threads.data() + threads.size(), count).ec == std::errc()) record.threads = count;
}

// What the plan of an audit needs to know.
void note_for_plan(const trace::Reader& reader, const trace::Event& event, RunSummary& summary, Metrics metrics) {
  if (const auto* step = std::get_if<trace::Step>(&event)) {
    summary.last_step = std::max(summary.last_step, step->step);
  } else if (const auto* checkpoint = std::get_if<trace::Checkpoint>(&event)) {
    summary.restored |= checkpoint->restored;
    if (!checkpoint->restored) summary.saves.push_back(checkpoint->step);
  } else if (const auto* metric = std::get_if<trace::Metric>(&event)) {
    if (metrics == Metrics::keep) summary.metrics.push_back({reader.step(), *metric});
  }
}

// How one process ended.
struct Fate {
  std::optional<trace::End> end;
  std::optional<report::Failure> crash;  // the last one that it reported

  // A worker reports its exception as a crash, and then ends with only a status.
  report::Failure failure() const {
    if (end->message.empty() && end->outcome == trace::Outcome::script_error && crash) return *crash;
    return {end->message, audit::Location::of(*end)};
  }
};

template <class See>
Fate scan(trace::Reader& reader, report::RunRecord& record, const See& see) {
  Fate fate;
  CoverageCount count(reader, record.coverage);
  while (const trace::Event* event = reader.next()) {
    count.see(*event);
    see(*event);
    if (const auto* crash = std::get_if<trace::Crash>(event)) {
      fate.crash = {crash->message, audit::Location::of(*crash)};
      record.lapses.push_back({"the rest of " + crash->who, report::describe(*fate.crash)});
    } else if (const auto* gap = std::get_if<trace::Gap>(event)) {
      if (gap->kind == trace::GapKind::serious) record.lapses.push_back({gap->what, gap->why});
      if (gap->kind == trace::GapKind::uncovered) record.uncovered.push_back({gap->what, gap->why});
    } else if (const auto* end = std::get_if<trace::End>(event)) {
      fate.end = *end;
      break;
    }
  }
  return fate;
}

// When one rank fails, its peers and its launcher fail after it. This keeps the failure that came first.
class FirstFailure {
 public:
  void add(const std::filesystem::path& file, const trace::Header& header, const Fate& fate) {
    report::Failure failure = fate.failure();
    std::error_code error;
    const Order order(failure.message.empty(), failure.location.file.empty(), header.rank < 0,
                      std::filesystem::last_write_time(file, error));
    if (order_ && *order_ <= order) return;
    order_ = order;
    ending_ = ending_of(fate.end->outcome);
    failure_ = std::move(failure);
    in_child_ = !header.process.empty();
  }

  // A parent often raises an exception of its own that quotes its worker's.
  void prefer_if_quoted(const report::Failure& crash) {
    if (!order_ || crash.message.empty() || failure_.message.find(crash.message) == std::string::npos) return;
    failure_ = crash;
    in_child_ = true;
  }

  // An error takes precedence over the cut traces that it leaves in other processes.
  void apply(report::RunRecord& record) const {
    if (!order_) return;
    record.ending = ending_;
    record.failure = failure_;
    record.failed_in_child = in_child_ && !failure_.message.empty();
  }

 private:
  using Order = std::tuple<bool, bool, bool, std::filesystem::file_time_type>;

  std::optional<Order> order_;
  Ending ending_ = Ending::script_error;
  report::Failure failure_;
  bool in_child_ = false;
};

std::string combined(const std::vector<std::string>& digests) {
  if (digests.size() == 1) return digests.front();
  trace::RunningDigest all;
  for (const std::string& digest : digests) all.add(digest);
  return all.hex();
}

}  // namespace

// Files are opened one at a time: there may be thousands.
std::vector<std::filesystem::path> principal_traces(std::span<const std::filesystem::path> traces) {
  std::vector<std::pair<std::string, std::filesystem::path>> named;
  for (const std::filesystem::path& file : traces) {
    const trace::Reader reader(file);
    // A worker that was killed before its first block left no header to say what it was.
    if (traces.size() > 1 && reader.header().producer.empty()) continue;
    if (!trace::is_helper(reader.header())) named.emplace_back(reader.header().process, file);
  }
  std::sort(named.begin(), named.end());
  std::vector<std::filesystem::path> files;
  files.reserve(named.size());
  for (const auto& entry : named) files.push_back(entry.second);
  return files;
}

RunSummary summarize(std::span<const std::filesystem::path> traces, Metrics metrics) {
  RunSummary summary;
  report::RunRecord& record = summary.record;
  std::vector<std::string> digests;
  std::optional<std::int64_t> highest_rank;
  FirstFailure first_failure;
  const std::vector<std::filesystem::path> principals = principal_traces(traces);
  for (const std::filesystem::path& file : principals) {
    trace::Reader reader(file);
    // Take the settings from the highest rank, since a launcher's own say nothing about its ranks.
    if (!highest_rank || reader.header().rank > *highest_rank) {
      highest_rank = reader.header().rank;
      read_cell(reader.header(), record);
    }
    const Metrics wanted = summary.metrics.empty() ? metrics : Metrics::skip;
    const Fate fate =
        scan(reader, record, [&](const trace::Event& event) { note_for_plan(reader, event, summary, wanted); });
    if (!fate.end) {
      if (!record.succeeded()) continue;
      record.ending = Ending::cut_short;
      record.failure = {fmt::format("the trace {} is incomplete: {}", file.filename().string(), reader.damage())};
      continue;
    }
    if (!fate.end->digest.empty()) digests.push_back(fate.end->digest);
    if (fate.end->outcome == trace::Outcome::stopped) {
      record.coverage.stopped = true;
      if (record.succeeded()) record.ending = Ending::stopped;
    } else if (fate.end->outcome != trace::Outcome::completed) {
      first_failure.add(file, reader.header(), fate);
    }
  }

  const std::set<std::filesystem::path> read(principals.begin(), principals.end());
  for (const std::filesystem::path& file : traces) {
    if (read.contains(file)) continue;
    trace::Reader reader(file);
    if (reader.header().producer.empty()) continue;
    const Fate fate = scan(reader, record, [](const trace::Event& /*event*/) {});
    if (fate.crash) first_failure.prefer_if_quoted(*fate.crash);
  }
  first_failure.apply(record);
  if (principals.empty() && !record.lapses.empty()) {
    record.ending = Ending::cut_short;
    record.failure = {record.lapses.front().why};
  }
  if (record.succeeded()) record.digest = combined(digests);
  return summary;
}

}  // namespace samebits::runner
