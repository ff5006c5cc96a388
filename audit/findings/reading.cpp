#include "audit/findings/reading.h"

#include <fmt/format.h>

#include "audit/draws/draw_index.h"
#include "audit/findings/wording.h"
#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

std::uint64_t fingerprint(const trace::Value& value) {
  std::uint64_t hash = mix(value.digest, std::hash<std::string>()(value.dtype));
  for (const std::int64_t size : value.shape) hash = mix(hash, static_cast<std::uint64_t>(size));
  return hash;
}

struct Fingerprint {
  std::uint64_t operator()(const trace::Step& step) const { return hash_of(step.step); }
  std::uint64_t operator()(const trace::Op& op) const { return mix(op.identity, fingerprint(op.output)); }
  std::uint64_t operator()(const trace::Draw& draw) const { return mix(draw.identity, fingerprint(draw.value)); }
  std::uint64_t operator()(const trace::Batch& batch) const { return batch.digest; }
  std::uint64_t operator()(const trace::Branch& branch) const { return hash_of(branch.identity, branch.taken); }
  std::uint64_t operator()(const trace::Write& write) const {
    return mix(trace::digest_text(write.variable), fingerprint(write.value));
  }
  std::uint64_t operator()(const trace::Metric& metric) const {
    return mix(trace::digest_text(metric.name), fingerprint(metric.value));
  }
  std::uint64_t operator()(const trace::End& end) const { return hash_of(end.outcome, trace::digest_text(end.digest)); }
  template <class Other>
  std::uint64_t operator()(const Other& /*event*/) const {
    return 0;
  }
};

void report_cut(const RecordedRun& run, const Cursor& cursor, Ledger& ledger) {
  const std::string process = cursor.process().name.empty() ? "" : ", " + process_name(cursor.process());
  ledger.not_checked(fmt::format("the {} run{}, after {}", trace::name_of(run.info.factor), process,
                                 cursor.step() < 0 ? "the set-up" : fmt::format("step {}", cursor.step())),
                     "its trace is incomplete: " + cursor.damage());
}

// A probe run's probes count as its reference's. Nothing else is read, since the run may be stopped once it has made
// them.
void read_probes(const Run& run, RunInfo info, std::span<const std::unique_ptr<Check>> checks, Catalog& catalog) {
  info.index = run.reference.value_or(info.index);
  for (const std::filesystem::path& file : run.traces) {
    Cursor cursor(file, catalog);
    while (const trace::Event* event = cursor.next()) {
      if (!std::holds_alternative<trace::Probe>(*event)) continue;
      for (const std::unique_ptr<Check>& check : checks) check->see(info, cursor, *event);
    }
  }
}

// The extra calls of the model may have disturbed the rest of this run, so only the probes and gaps are read.
void read_batch_probes(const Run& run, const RunInfo& info, std::span<const std::unique_ptr<Check>> checks,
                       Catalog& catalog, Ledger& ledger) {
  for (const std::filesystem::path& file : run.traces) {
    Cursor cursor(file, catalog);
    while (const trace::Event* event = cursor.next()) {
      if (const auto* gap = std::get_if<trace::Gap>(event)) ledger.not_checked(gap->what, gap->why);
      if (!std::holds_alternative<trace::BatchProbe>(*event)) continue;
      for (const std::unique_ptr<Check>& check : checks) check->see(info, cursor, *event);
    }
  }
}

}  // namespace

RecordedRun read_run(const Run& run, std::size_t index, std::span<const std::unique_ptr<Check>> checks,
                     InfluenceTests& influence, Catalog& catalog, Ledger& ledger) {
  RecordedRun recorded = describe_run(run);
  recorded.info.index = index;
  if (run.factor == Factor::probe) {
    read_probes(run, recorded.info, checks, catalog);
    for (const std::filesystem::path& file : run.traces) recorded.traces.push_back({.file = file});
    return recorded;
  }

  if (run.factor == Factor::batch) {
    read_batch_probes(run, recorded.info, checks, catalog, ledger);
    return recorded;
  }

  // These runs are used only for the results that they change. They record less, and have the same overlaps as their
  // reference.
  if (run.factor == Factor::replay || run.factor == Factor::entropy || run.factor == Factor::clock) return recorded;

  DrawIndex draws(run.replayable);
  for (const std::filesystem::path& file : run.traces) {
    Cursor cursor(file, catalog);
    draws.begin_trace(cursor.process());
    std::uint64_t hash = 0;
    while (const trace::Event* event = cursor.next()) {
      if (const std::uint64_t print = std::visit(Fingerprint(), *event); print != 0) hash = mix(hash, print);
      if (const auto* gap = std::get_if<trace::Gap>(event)) {
        ledger.not_checked(gap->what, gap->why);
        recorded.info.uncovered |= gap->kind == trace::GapKind::uncovered;
      }
      recorded.info.reads_clock |= std::holds_alternative<trace::ClockRead>(*event);
      draws.see(cursor, *event);
      for (const std::unique_ptr<Check>& check : checks) check->see(recorded.info, cursor, *event);
    }
    for (const std::unique_ptr<Check>& check : checks) check->end_trace(recorded.info, cursor);
    // A Python worker that was killed before its first block left no header to say what it was.
    const bool may_be_killed = cursor.process().helper || (recorded.info.python && cursor.header().producer.empty());
    if (!cursor.end() && !may_be_killed) {
      recorded.cut_short = true;
      report_cut(recorded, cursor, ledger);
    }
    if (!cursor.header().producer.empty()) recorded.traces.push_back({file, cursor.process(), hash});
  }
  std::vector<Overlap> overlaps = draws.overlaps();
  influence.judge(index, overlaps);
  for (const Overlap& overlap : overlaps) {
    if (overlap.judgement.spoils_reruns) ledger.taint(index, trace::kSetupStep);
  }
  for (const std::unique_ptr<Check>& check : checks) check->end_run(recorded.info, overlaps);
  return recorded;
}

}  // namespace samebits::audit
