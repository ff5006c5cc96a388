#include <fmt/format.h>

#include <map>
#include <unordered_map>

#include "audit/compare/difference.h"
#include "audit/draws/racing_draws.h"
#include "audit/findings/repairs.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kUnstableInput = {
    .id = "unstable-input",
    .summary = "Data differs before any arithmetic: hash order, listing order, completion order",
    .severity = "error",
    .explanation =
        "Every seed is set, yet two runs train on different data, or on the same data in another order.\n\n"
        "The usual causes are:\n\n"
        "- iterating over a set of strings, or over an unsorted directory listing;\n"
        "- gathering results in the order in which workers finish;\n"
        "- threads, parallel maps or parallel loop iterations that share one generator;\n"
        "- using the date.\n\n"
        "The audit reruns the program, also with another hash seed, and traces the changed results back to the first "
        "value that differs. It ignores differences that never reach the results. It also ignores timings: every "
        "run gets the first run's clock readings, and text that changes only with the clock does not count as a "
        "result.",
    .faulty_example = R"(import numpy as np

words = list({"warm", "funny", "clever", "dull", "slow", "long"})
ids = np.array([words.index(word) for word in ("dull", "slow", "warm")])
print(ids @ np.array([0.5, 0.25, 0.125]))
)",
    .repaired_example = R"(import numpy as np

words = sorted({"warm", "funny", "clever", "dull", "slow", "long"})
ids = np.array([words.index(word) for word in ("dull", "slow", "warm")])
print(ids @ np.array([0.5, 0.25, 0.125]))
)",
};

// Watches for the causes that show within a run: shared generators, files left behind and the clock.
class SharingCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    if (!run.python) return;
    if (const auto* draw = std::get_if<trace::Draw>(&event)) {
      if (draw->address.sequential) see_draw(run, cursor, *draw);
      if (runs_in_parallel(cursor.place(draw->caller)) &&
          racing_.emplace(run.index, &cursor.place(draw->site)).second) {
        report_racing_draw(kUnstableInput.id, run.index, cursor, *draw, ledger_);
      }
    } else if (const auto* seed = std::get_if<trace::Seed>(&event)) {
      if (seed->thread == 0 && !generators_.contains(seed->generator)) return;
      Turns& turns = generators_[seed->generator];
      turns.seeders.insert(seed->thread);
      turns.seeder = seed->thread;
    } else if (const auto* read = std::get_if<trace::ClockRead>(&event); read != nullptr && run.index == 0) {
      clock_reads_.push_back({&cursor.place(read->site), cursor.step()});
    } else if (const auto* file = std::get_if<trace::File>(&event)) {
      if (file->written) written_now_.insert(file->path);
      if (!file->written && written_before_.contains(file->path) && !written_now_.contains(file->path)) {
        stale_.try_emplace(file->path, &cursor.place(file->site));
      }
    }
  }

  void end_trace(const RunInfo& /*run*/, Cursor& /*cursor*/) override { generators_.clear(); }

  void end_run(const RunInfo& run, std::span<const Overlap> /*overlaps*/) override {
    for (const auto& [path, place] : stale_) {
      if (run.factor == Factor::resume || !run.shares_files) break;
      ledger_.suspect(Suspect::stale_file, cause_at("stale file", place->location),
                      {.rule = std::string(kUnstableInput.id),
                       .message = fmt::format("this run read {}, which an earlier run wrote", path),
                       .why = "The runs were made in place, so each found what the others left behind.",
                       .fix = "Audit without --in-place, or keep outputs under {run_dir} or $SAMEBITS_RUN_DIR.",
                       .location = place->location,
                       .factor = reported_factor(run.factor),
                       .evidence = {{"path", path}}});
    }
    stale_.clear();
    written_before_.merge(written_now_);
    written_now_.clear();
  }

  // Text that changes with the clock is taken for a timing. Any other result that changes with it is a fault.
  void end_audit() override {
    Experiments& experiments = ledger_.experiments();
    const std::optional<std::size_t> run = experiments.find(Factor::clock);
    if (!run || ledger_.find(std::string(kClockCause)) != nullptr) return;
    const std::vector<const Result*>& changed = experiments.effect_of(*run).changed;
    const auto state = std::ranges::find_if(changed, [](const Result* one) { return !one->is_text(); });
    if (state != changed.end()) ledger_.add(std::string(kClockCause), describe_clock(**state));
  }

 private:
  Finding describe_clock(const Result& result) const {
    Finding finding{
        .rule = std::string(kUnstableInput.id),
        .message = fmt::format("{} depends on the clock", *result.subject),
        .why = "It is the same when a run is given the first run's clock readings, and differs at another time.",
        .fix =
            "Compute with a fixed time in place of the reading, such as `datetime.datetime(2025, 1, 1)`, and count "
            "steps in place of seconds.",
        .location = result.place->location,
        .factor = reported_factor(Factor::clock),
        .step = reported_step(result.step)};
    std::vector<const Place*> reads;
    for (const bool direct : {true, false}) {
      for (const auto& [place, step] : clock_reads_) {
        if (place->direct == direct && step <= result.step) reads.push_back(place);
      }
    }
    if (reads.size() == 1) finding.location = reads.front()->location;
    relate(finding, result.place->location, "the time reaches the results here");
    for (const Place* read : reads) relate(finding, read->location, "the clock is read here");
    return finding;
  }

  // Which threads have used one generator.
  struct Turns {
    std::set<std::uint32_t> drawers;
    std::uint32_t drawer = 0;
    std::set<std::uint32_t> seeders;
    std::uint32_t seeder = 0;
  };

  void see_draw(const RunInfo& run, Cursor& cursor, const trace::Draw& draw) {
    if (draw.thread == 0 && !generators_.contains(draw.generator)) return;
    Turns& turns = generators_[draw.generator];
    const bool returns = !turns.drawers.insert(draw.thread).second && turns.drawer != draw.thread;
    // The main thread may hand a generator to one other thread and wait for it.
    const bool interleaved = returns && (draw.thread != 0 && turns.drawer != 0);
    const bool seed_lost =
        turns.seeder != draw.thread && turns.seeder != 0 && draw.thread != 0 && turns.seeders.contains(draw.thread);
    turns.drawer = draw.thread;
    if (!interleaved && !seed_lost) return;
    const Place& place = cursor.place(draw.site);
    if (seed_lost) ledger_.taint(run.index, trace::kSetupStep);
    if (!reported_.emplace(&place, seed_lost).second) return;

    const Generator& generator = cursor.generator(draw.generator);
    Finding finding{
        .rule = std::string(kUnstableInput.id),
        .message = fmt::format("{} draws from a generator that several threads share", place.op),
        .why = seed_lost ? "One thread's seed replaces another's, so what each draws is up to the scheduler."
                         : "Which thread gets which values is up to the scheduler.",
        .fix = fmt::format(
            "Draw here from a generator that each task makes for itself, `{}`, where task is the task's number.",
            own_generator_code(generator, other_seed(generator) + " + task")),
        .location = place.location,
        .step = reported_step(cursor.step())};
    relate(finding, generator.seeded_at->location, "the generator is seeded here");
    const std::string cause = "shared " + generator.family;
    if (seed_lost) {
      ledger_.add(cause, std::move(finding), "this draw shares it too");
      ledger_.explain(place);
    } else {
      finding.factor = "rerun";
      ledger_.suspect(Suspect::shared_generator, cause, std::move(finding));
    }
  }

  std::unordered_map<std::uint64_t, Turns> generators_;
  std::set<std::pair<const Place*, bool>> reported_;
  std::set<std::pair<std::size_t, const Place*>> racing_;
  std::vector<std::pair<const Place*, std::int64_t>> clock_reads_;
  std::set<std::string> written_before_;
  std::set<std::string> written_now_;
  std::map<std::string, const Place*> stale_;
};

// Returns an earlier collection that has the same items in another order, which is often why data differs. Otherwise
// returns the difference itself.
const Difference& source_of(const Comparison& comparison, const Difference& difference) {
  for (const Difference& earlier : comparison.differences) {
    if (&earlier == &difference) break;
    if (earlier.reordered && !earlier.order_restored && earlier.kind != Difference::Kind::batch) return earlier;
  }
  return difference;
}

void relate_sources(const Comparison& comparison, const Difference& source, const Difference& difference,
                    Finding& finding) {
  const Generator* generator = source.sides[kReference].generator;
  if (generator != nullptr && generator->seed != source.sides[kVaried].generator->seed) {
    relate(finding, generator->seeded_at->location, "the generator gets another seed here");
  }
  relate(finding, difference.place->location, "the data reaches the results here");
  const Difference* first_value = nullptr;
  for (const Difference& other : comparison.differences) {
    if (other.reaches_results) break;
    if (other.order_restored) continue;
    if (other.reordered) {
      relate(finding, other.place->location, "the order differs here too");
    } else if (first_value == nullptr && other.op_kind == trace::OpKind::statement) {
      first_value = &other;
    }
  }
  if (first_value != nullptr && !source.reordered) {
    relate(finding, first_value->place->location, first_value->subject + " is the first that differs");
  }
}

std::string sort_listing(const Place& listing) {
  if (listing.role == trace::SiteRole::tree_listing)
    return "Begin the loop over os.walk with `folders.sort(); files.sort()`.";
  if (listing.role == trace::SiteRole::entry_listing) return "Sort the listing: `sorted(..., key=os.fspath)`.";
  return "Sort the listing: `sorted(...)`.";
}

bool judge_input(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  if (comparison.factor == Factor::rerun && ledger.attribute(Suspect::stale_file)) return true;
  if (comparison.factor == Factor::rerun && ledger.attribute(Suspect::shared_generator)) return true;
  const Difference& source = source_of(comparison, difference);
  if (!source.reordered && ledger.attribute(Suspect::racing_draws)) return true;
  Finding finding = start_finding(kUnstableInput.id, comparison, source);
  if (source.reordered) finding.message += ": it has the same items in another order";
  relate_sources(comparison, source, difference, finding);
  if (!comparison.python()) {
    finding.why =
        "A scenario is deterministic by construction, so the runs had different parameters, files or scripts.";
    finding.fix = "Give both runs the same inputs.";
  } else if (comparison.factor == Factor::hash_seed) {
    finding.why = "It depends on the hash of strings, as the order of a set does, and that changes with every process.";
    finding.fix = source.reordered ? "Put the set in order where it is read: `sorted(...)`."
                                   : "In place of hash(text), use `zlib.crc32(text.encode())`. If a set is read at or "
                                     "before this line, put it in order: `sorted(...)`.";
  } else if (comparison.factor == Factor::listing_order) {
    finding.why =
        "A file system lists a folder in any order that it likes. The audit reversed it, and the results changed.";
    finding.fix = sort_listing(*source.place);
  } else if (source.op_kind == trace::OpKind::arrival) {
    finding.why = "The items come in the order in which workers finish, or in which the file system lists them.";
    finding.fix =
        trace::lists_folder(source.place->role) ? sort_listing(*source.place)
        : source.place->role == trace::SiteRole::completion
            ? "Take the results in the order of their tasks: in place of as_completed, loop over `list(futures)`."
            : "Take the results in the order of their tasks: call `imap` in place of imap_unordered.";
  } else if (source.kind == Difference::Kind::draw || source.kind == Difference::Kind::batch) {
    finding.why = "Parallel calls race for one generator, or hand in their results in the order in which they finish.";
    finding.fix = "Seed each element's draws from its index with stateless ops, and keep the pipeline's order fixed.";
  } else {
    finding.why = "No recorded op made the difference, so it came in with the data, at or before this line.";
    finding.fix = "Look for a clock, an unordered listing, a set, or work gathered as it finishes.";
  }
  ledger.add(cause_at(kUnstableInput.id, source.place->location), std::move(finding));
  return true;
}

}  // namespace

Rule unstable_input() { return {kUnstableInput, make_check<SharingCheck>, judge_input}; }

}  // namespace samebits::audit
