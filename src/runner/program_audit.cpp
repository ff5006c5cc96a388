// The plan of a Python program's audit: which runs to make, and in which order.
//
// Runs are expensive, and never overlap, since programs compete for ports, files and memory. Each run is compared with
// the baseline and differs from it in a factor (audit/trace/factors.h). Every run is pinned: it gets the baseline's
// entropy and clock readings, unless those are what it varies, so that one cause does not hide another.
// 1. The baseline runs. A survey of its traces tells which factors can matter.
// 2. The harmless factors, which do not change a correct program's results, are varied together in one joint run. Only
//    if its results differ does each get a run of its own.
// 3. The other factors get their own runs: the clock, threads, mode, device, instruction set and resume.
// 4. The rules read all the traces and ask for replays, until they are satisfied or the budget is spent.
//
// The plan compares results only to choose the next run. All findings come from the rules.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>

#include "audit/trace/reader.h"
#include "src/runner/audit.h"
#include "src/runner/console.h"
#include "src/runner/coverage.h"
#include "src/runner/hash_seeds.h"
#include "src/runner/interruption.h"
#include "src/runner/left_files.h"
#include "src/runner/replays.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFirstRun = 0;
constexpr std::size_t kMostProgramReplays = 16;
constexpr int kMostRerunsForARace = 4;
constexpr std::string_view kJointRun = "several factors";
constexpr std::string_view kStoppedRun = "up to the stop";
// TensorFlow and JAX can be a hundred times slower without graphs. So the eager run is limited to the baseline's time,
// but gets at least this many seconds.
constexpr double kLeastEagerSeconds = 20;

Environment merged(Environment base, const Environment& changes) {
  for (const auto& [name, value] : changes) base[name] = value;
  return base;
}

struct Finished {
  Environment changes;
  ProgramSummary summary;
  Survey survey;
  std::vector<fs::path> traces;

  bool succeeded() const { return summary.record.succeeded(); }
};

class ProgramAudit {
 public:
  ProgramAudit(const Target& target, const AuditOptions& options)
      : target_(target),
        options_(options),
        log_(target.name, options),
        progress_(target.name, options.settings),
        pins_{{"SAMEBITS_PIN", "audit"},
              {"SAMEBITS_PIN_SEED", std::to_string(std::random_device()())},
              {"SAMEBITS_CLOCK", "replay"},
              {"SAMEBITS_READINGS", workspace_.new_folder("clock")}} {}

  report::TargetReport perform() {
    return keeping_finished_runs(log_, [this] { return follow_plan(); });
  }

 private:
  report::TargetReport follow_plan() {
    check_usage();
    if (!options_.vary || !options_.vary->empty()) {
      notice(fmt::format("{} will run several times{}", target_.name,
                         options_.settings.in_place
                             ? ", with all its side effects. Each run has a folder of its own for output: {run_dir} in "
                               "the command, or $SAMEBITS_RUN_DIR."
                             : ". Each run writes to its own copy of your files, which is then dropped."));
    }
    log_.note_unvaried(options_, &trace::FactorRow::for_programs);
    log_.allow_replays(options_.settings.in_place);

    expect_runs();
    ProgramRun first = new_run({{"SAMEBITS_CLOCK", "record"}});
    first.echo = Echo::to_stderr;
    // Each device computes digests in its own way. Only digests computed on the host compare across devices.
    if (options_.names(Factor::device)) pins_["SAMEBITS_DIGESTS"] = "host";
    const auto began = std::chrono::steady_clock::now();
    baseline_ = execute("baseline", first);
    baseline_time_ = std::chrono::steady_clock::now() - began;
    baseline_.changes.clear();
    for (const audit::NotChecked& remark : baseline_.summary.remarks) log_.leave_out(remark.what, remark.why);
    enter(Factor::baseline, baseline_);
    if (!baseline_.succeeded()) {
      log_.leave_out("the other runs", "the baseline did not finish");
      return log_.finish();
    }
    if (options_.varies(Factor::hash_seed))
      hash_seeds_ = other_hash_seeds(fixed_hash_seed(), baseline_.survey.small_sets);
    expect_runs();
    progress_.close_plan();
    vary_harmless_factors();
    vary_clock();
    vary_cell();
    vary_device();
    rerun_for_a_race();
    vary_instruction_set();
    if (options_.varies(Factor::resume)) audit_resume();
    answer_replay_requests(log_, workspace_, progress_, kMostProgramReplays,
                           [this](const auto& request, const fs::path& handles) { return replay(request, handles); });
    if (options_.with_extra_runs) {
      options_.with_extra_runs([this](auto purpose, const auto& changes) { return extra_run(purpose, changes); });
    }
    return log_.finish();
  }

  void check_usage() const {
    if (options_.names(Factor::resume) && !options_.resume_at) {
      throw InputError("--vary resume needs --resume-at STEP for a Python program");
    }
    if (options_.resume_at && options_.settings.max_steps && *options_.resume_at >= *options_.settings.max_steps) {
      throw InputError("--resume-at must be below --max-steps");
    }
  }

  // Forecasts the runs that are made even if all agree. Some are known only once the baseline has been surveyed.
  void expect_runs() {
    const auto expect_if = [&](bool applies, Factor factor) {
      if (applies && options_.varies(factor)) progress_.expect(trace::name_of(factor));
    };
    const Survey& seen = baseline_.survey;
    std::vector<Factor> harmless = harmless_factors();
    expect_if(seen.takes_entropy && std::erase(harmless, Factor::entropy) > 0, Factor::entropy);
    if (harmless.size() > 1) progress_.expect(kJointRun);
    if (harmless.size() == 1) expect_if(true, harmless.front());
    if (!hash_seeds_.empty()) progress_.expect(trace::name_of(Factor::hash_seed), hash_seeds_.size() - 1);
    expect_if(seen.reads_clock, Factor::clock);
    expect_if(true, Factor::threads);
    expect_if(seen.compiled, Factor::mode);
    if (varies_instruction_set()) progress_.expect(trace::name_of(Factor::instruction_set));
    if (options_.resume_at && options_.varies(Factor::resume)) {
      for (const std::string_view part : {kStoppedRun, trace::name_of(Factor::resume)}) progress_.expect(part);
    }
  }

  ProgramRun new_run(const Environment& changes) {
    return {.trace_dir = workspace_.new_folder("traces"),
            .run_dir = workspace_.new_folder("run"),
            .changes = changes,
            .layer = options_.settings.in_place ? fs::path() : workspace_.new_folder("layer")};
  }

  ProgramSummary start(std::string_view purpose, ProgramRun run) {
    RunToWatch watched{std::string(purpose), run.trace_dir};
    if (run.changes.contains("SAMEBITS_MAX_STEPS")) watched.steps = std::stoll(run.changes["SAMEBITS_MAX_STEPS"]);
    run.observer = progress_.begin(std::move(watched));
    run.changes = merged(pins_, run.changes);
    run.changes["SAMEBITS_SCRATCH"] = workspace_.new_folder("scratch");
    return run_program(target_, options_.settings, run);
  }

  Finished execute(std::string_view purpose, const ProgramRun& run) {
    Finished finished{run.changes, start(purpose, run)};
    finished.survey = survey(trace::trace_files(run.trace_dir));
    if (finished.succeeded()) {
      const auto left = record_left_files(run, finished.summary.written, finished.survey);
      if (left) add_coverage(*left, finished.summary.record.coverage);
    }
    finished.traces = trace::trace_files(run.trace_dir);
    std::error_code error;
    for (const fs::path& folder : {run.layer, run.run_dir}) fs::remove_all(folder, error);  // checkpoints would pile up
    return finished;
  }

  void enter(Factor factor, const Finished& run) {
    const bool first = factor == Factor::baseline;
    report::RunRecord record = run.summary.record;
    // A trace's header gives the mode that was allowed. A program that compiles nothing runs eagerly regardless.
    if (!baseline_.survey.compiled && !record.mode.empty()) record.mode = "eager";
    changes_of_row_[log_.add(factor, first ? std::nullopt : std::optional(kFirstRun), std::move(record), run.traces)] =
        run.changes;
    const trace::Digest arrays = run.survey.shared_arrays;
    shared_arrays_differ_ |= factor != Factor::entropy && arrays != 0 && arrays != baseline_.survey.shared_arrays;
    const bool plain = first || trace::row_of(factor).chosen_by == Factor::rerun;
    if (plain && options_.on_plain_run) options_.on_plain_run(factor, run.traces);
  }

  Finished vary(Factor factor, const Environment& changes) {
    Finished run = execute(trace::name_of(factor), new_run(changes));
    enter(factor, run);
    return run;
  }

  audit::ResultChanges changes_in(const Finished& run) const {
    return audit::compare_results(baseline_.traces, run.traces);
  }

  // Records only seeds, draws and results, unless the level of recording was seen to change the results.
  Environment without_ops() const {
    return options_.settings.record == "ops" && !recording_matters_ ? Environment{{"SAMEBITS_RECORD", "draws"}}
                                                                    : Environment();
  }

  Environment changes_for(Factor factor) const {
    Environment changes;
    for (const auto& [name, value] : trace::row_of(factor).environment) {
      if (!name.empty()) changes.emplace(name, value);
    }
    if (factor == Factor::hash_seed) changes["PYTHONHASHSEED"] = std::to_string(hash_seeds_.front());
    return changes;
  }

  std::vector<Factor> harmless_factors() const {
    std::vector<Factor> factors;
    for (const trace::FactorRow& row : trace::kFactors) {
      if (row.harmless && options_.varies(row.factor)) factors.push_back(row.factor);
    }
    if (!baseline_.survey.listed) std::erase(factors, Factor::listing_order);
    if (options_.settings.record == "results") std::erase(factors, Factor::recording);
    if (!baseline_.survey.uses_pytorch) std::erase(factors, Factor::batch);
    return factors;
  }

  void vary_harmless_factors() {
    std::vector<Factor> factors = harmless_factors();
    // A program that draws from entropy will probably differ when that is varied, which would waste the joint run.
    const bool entropy_apart = baseline_.survey.takes_entropy && std::erase(factors, Factor::entropy) > 0;
    const bool all_agree = factors.size() > 1 ? vary_together(factors) : factors.empty() || vary_alone(factors.front());
    for (std::size_t more = 1; all_agree && more < hash_seeds_.size(); ++more) {
      const Finished run = vary(Factor::hash_seed, {{"PYTHONHASHSEED", std::to_string(hash_seeds_[more])}});
      if (changes_in(run).beyond_noise) break;
    }
    if (entropy_apart) vary_alone(Factor::entropy);
    progress_.cancel(kJointRun);
    for (const Factor factor : factors) progress_.cancel(trace::name_of(factor));
    if (options_.names(Factor::batch) && !evaluates_) {
      log_.leave_out("batch", "no PyTorch model was seen to evaluate a batch");
    }
  }

  // Returns whether the results stay the same.
  bool vary_alone(Factor factor) {
    if (factor == Factor::batch) return probe_batches();
    const Finished run =
        vary(factor, merged(factor == Factor::entropy ? without_ops() : Environment(), changes_for(factor)));
    const audit::ResultChanges changes = changes_in(run);
    if (factor == Factor::rerun) rerun_changes_ = changes;
    unsteady_ |= changes.beyond_noise && (factor == Factor::rerun || factor == Factor::memory_fill);
    if (factor == Factor::recording) recording_matters_ = changes.beyond_text && !rerun_changes_.beyond_text;
    return run.succeeded() && changes.keys.empty();
  }

  // This run is made only for its probes, and no rule compares it, since the probes may disturb its results.
  bool probe_batches() {
    Finished run = execute("batch", new_run(merged(changes_for(Factor::recording), changes_for(Factor::batch))));
    evaluates_ = run.survey.probed_batches || !run.succeeded();
    if (!run.succeeded()) {
      log_.leave_out("batch",
                     "the run with extra calls of the model failed: " + report::describe(run.summary.record.failure));
      return false;
    }
    const bool same = changes_in(run).keys.empty();
    enter(Factor::batch, run);
    return same;
  }

  bool vary_together(const std::vector<Factor>& factors) {
    Environment changes;
    for (const Factor factor : factors) changes = merged(changes, changes_for(factor));
    Finished joint = execute(kJointRun, new_run(changes));
    for (const Factor factor : factors) joint.summary.record.varied.emplace_back(trace::name_of(factor));
    const audit::ResultChanges changed = changes_in(joint);
    evaluates_ = joint.survey.probed_batches;
    if (joint.succeeded() && changed.keys.empty()) {
      enter(factors.front(), joint);
      return true;
    }
    progress_.cancel(trace::name_of(Factor::hash_seed));
    for (const Factor factor : factors) {
      if (factor != Factor::batch) progress_.expect(trace::name_of(factor));
    }
    bool repeated = false;
    const bool probed = std::ranges::count(factors, Factor::batch) > 0 && (evaluates_ || !joint.succeeded());
    const bool differs_with_probes = probed && !probe_batches();
    for (const Factor factor : factors) {
      if (factor == Factor::batch) continue;
      // Entropy is in the joint run only if no draw used it. If reruns differ anyway, its own run could show nothing.
      if (factor == Factor::entropy && unsteady_) continue;
      repeated |= !vary_alone(factor);
      // If only a library's own text differs, and a plain rerun changes that too, the other factors need no runs.
      if (joint.succeeded() && !changed.beyond_noise && std::ranges::includes(rerun_changes_.keys, changed.keys))
        return true;
    }
    // No single factor changes the results. So it takes two of them, or a race showed only in the joint run.
    if (!repeated && !differs_with_probes) enter(Factor::rerun, joint);
    if (!repeated && differs_with_probes) {
      log_.leave_out("why the runs with `batch` differ from the baseline",
                     "no other factor does that, so calling the model again probably has a side effect");
    }
    return false;
  }

  void vary_clock() {
    if (!options_.varies(Factor::clock) || !baseline_.survey.reads_clock) return;
    Finished run = execute("clock", new_run(merged(without_ops(), changes_for(Factor::clock))));
    if (run.succeeded()) delayed_ = run.traces;
    // The long delays that expose every timing can also trip the program's time limits, which a real rerun would not.
    // In that case, only shift the clock.
    if (!run.succeeded() || (changes_in(run).beyond_text && !rerun_changes_.beyond_text)) {
      run = execute("clock", new_run(merged(without_ops(), {{"SAMEBITS_CLOCK", "shift"}})));
    }
    if (run.succeeded() && !changes_in(run).beyond_text) run.summary.record.digest = baseline_.summary.record.digest;
    enter(Factor::clock, run);
  }

  void vary_cell() {
    const report::RunRecord& baseline = baseline_.summary.record;
    if (options_.varies(Factor::threads))
      vary(Factor::threads, cell_environment({.threads = baseline.threads == 1 ? 2 : 1}));
    if (baseline_.survey.compiled && options_.varies(Factor::mode)) {
      const double budget = std::ceil(std::max(kLeastEagerSeconds, baseline_time_.count()));
      vary(Factor::mode,
           merged(cell_environment({.mode = "eager"}), {{"SAMEBITS_TIME_BUDGET", fmt::format("{}", budget)}}));
    } else if (options_.names(Factor::mode)) {
      log_.leave_out("mode", "the program compiles and traces nothing");
    }
  }

  void vary_device() {
    const std::string& device = baseline_.summary.record.device;
    const bool on_cuda = device.starts_with("cuda");
    if (device.starts_with("/device:") && options_.varies(Factor::device)) {  // only TensorFlow names devices this way
      vary(Factor::device, cell_environment({.device = "cpu"}));
    } else if (on_cuda && options_.names(Factor::device)) {
      const Finished run = execute("device", new_run(cell_environment({.device = "cpu"})));
      if (run.succeeded()) return enter(Factor::device, run);
      log_.leave_out("device", "the program fails without a GPU: " + report::describe(run.summary.record.failure));
    } else if (on_cuda && !options_.vary) {
      log_.leave_out("device", "--vary device runs the program on the CPU too, which may take long");
    } else if (options_.names(Factor::device)) {
      log_.leave_out("device", "the program uses no device beside the CPU");
    }
  }

  // A lock that is to hold on every machine needs this run, whatever --vary says.
  bool varies_instruction_set() const {
    const bool for_lock = options_.for_lock && (!options_.vary || options_.settings.reproducible());
    return for_lock || options_.varies(Factor::instruction_set);
  }

  void vary_instruction_set() {
    if (!varies_instruction_set()) return;
    const std::string_view name = trace::name_of(Factor::instruction_set);
    const Finished run = execute(name, new_run(changes_for(Factor::instruction_set)));
    if (run.succeeded() || options_.settings.reproducible()) return enter(Factor::instruction_set, run);
    // A library may have no kernel for so old a processor.
    log_.leave_out(std::string(name), "the program fails without AVX: " + report::describe(run.summary.record.failure));
  }

  // A race may give the same result in one rerun by chance, and would then be blamed on whichever factor's run shows
  // it. So if shared arrays were seen to differ, rerun a few more times.
  void rerun_for_a_race() {
    if (!shared_arrays_differ_ || !options_.varies(Factor::rerun)) return;
    for (int made = 0; made < kMostRerunsForARace && !rerun_changes_.beyond_noise; ++made) vary_alone(Factor::rerun);
  }

  void audit_resume() {
    if (!options_.resume_at) {
      log_.leave_out("resume", "--resume-at STEP stops the program there and starts it again");
      return;
    }
    const std::int64_t steps = *options_.resume_at;
    const ProgramRun first_part = new_run({{"SAMEBITS_MAX_STEPS", std::to_string(steps)}});
    const report::RunRecord stopped = start(kStoppedRun, first_part).record;
    if (!stopped.succeeded()) {
      log_.add(Factor::resume, kFirstRun, stopped, {});
    } else if (stopped.ending == report::Ending::completed) {
      log_.leave_out("resume", fmt::format("the program ends before step {}", steps));
    } else {
      enter(Factor::resume, execute("resume", {.trace_dir = workspace_.new_folder("traces"),
                                               .run_dir = first_part.run_dir,
                                               .shell_line = options_.resume_command,
                                               .layer = first_part.layer}));
    }
  }

  std::optional<std::vector<fs::path>> replay(const audit::ReplayRequest& request, const fs::path& handles) {
    Environment changes = merged(changes_of_row_.at(request.run), without_ops());
    changes["SAMEBITS_PERTURB"] = handles;
    changes["SAMEBITS_PERTURB_VARIANT"] = std::to_string(request.variant);
    if (request.first_row_only) changes["SAMEBITS_PERTURB_FIRST_ROW"] = "1";
    if (request.steps) changes["SAMEBITS_MAX_STEPS"] = std::to_string(*request.steps);
    Finished run = execute("replay", new_run(changes));
    return run.succeeded() ? std::optional(std::move(run.traces)) : std::nullopt;
  }

  std::optional<std::vector<fs::path>> extra_run(std::string_view purpose, const Environment& changes) {
    if (delayed_ && changes == changes_for(Factor::clock)) return delayed_;
    Finished run = execute(purpose, new_run(merged(without_ops(), changes)));
    return run.succeeded() ? std::optional(std::move(run.traces)) : std::nullopt;
  }

  const Target& target_;
  const AuditOptions& options_;
  Workspace workspace_;
  RunLog log_;
  Progress progress_;
  Environment pins_;
  Finished baseline_;
  std::chrono::duration<double> baseline_time_{};
  std::optional<std::vector<fs::path>> delayed_;  // the traces of the run whose clock gave long delays
  std::map<std::size_t, Environment> changes_of_row_;
  std::vector<std::uint32_t> hash_seeds_;
  audit::ResultChanges rerun_changes_;
  bool recording_matters_ = false;
  bool shared_arrays_differ_ = false;
  bool evaluates_ = false;  // the probes of `batch` found a model in evaluation
  bool unsteady_ = false;   // a race or uninitialised memory changes the results
};

}  // namespace

report::TargetReport audit_program(const Target& target, const AuditOptions& options) {
  return ProgramAudit(target, options).perform();
}

}  // namespace samebits::runner
