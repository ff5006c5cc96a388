#include "src/runner/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "audit/trace/digest.h"
#include "audit/trace/reader.h"
#include "audit/trace/settings.h"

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

std::optional<trace::End> scan(trace::Reader& reader, RunSummary& summary, Metrics metrics) {
  while (const trace::Event* event = reader.next()) {
    if (const auto* op = std::get_if<trace::Op>(event)) {
      summary.compiled |= op->kind == trace::OpKind::compiled;
      summary.listed |= op->kind == trace::OpKind::arrival && reader.site(op->site).role == trace::SiteRole::listing;
      if (op->kind == trace::OpKind::statement && reader.site(op->site).op.starts_with("set-order ")) {
        summary.small_sets.try_emplace(op->identity, op->output.digest);
      }
    } else if (const auto* gap = std::get_if<trace::Gap>(event)) {
      summary.compiled |= gap->kind == trace::GapKind::compiled;
    } else if (const auto* step = std::get_if<trace::Step>(event)) {
      summary.last_step = std::max(summary.last_step, step->step);
    } else if (const auto* checkpoint = std::get_if<trace::Checkpoint>(event)) {
      summary.restored |= checkpoint->restored;
      if (!checkpoint->restored) summary.saves.push_back(checkpoint->step);
    } else if (const auto* metric = std::get_if<trace::Metric>(event)) {
      if (metrics == Metrics::keep) summary.metrics.push_back({reader.step(), *metric});
    } else if (const auto* end = std::get_if<trace::End>(event)) {
      return *end;
    }
  }
  return std::nullopt;
}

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
  for (const std::filesystem::path& file : principal_traces(traces)) {
    trace::Reader reader(file);
    // A launcher's own settings say nothing about its ranks.
    if (!highest_rank || reader.header().rank > *highest_rank) {
      highest_rank = reader.header().rank;
      read_cell(reader.header(), record);
    }
    const std::optional<trace::End> end = scan(reader, summary, summary.metrics.empty() ? metrics : Metrics::skip);
    if (end && !end->digest.empty()) digests.push_back(end->digest);

    // An error says more than the cut traces that it leaves in other processes.
    if (!end && record.succeeded()) {
      record.ending = Ending::cut_short;
      record.failure = {fmt::format("the trace {} is incomplete: {}", file.filename().string(), reader.damage())};
    } else if (end && end->outcome != trace::Outcome::completed &&
               (record.succeeded() ||
                (record.ending == Ending::cut_short && end->outcome != trace::Outcome::stopped))) {
      record.ending = ending_of(end->outcome);
      record.failure = {end->message, {end->file, end->line}};
    }
  }
  if (record.succeeded()) record.digest = combined(digests);
  return summary;
}

}  // namespace samebits::runner
