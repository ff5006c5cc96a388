// The plan for a Python program: the command as given, then once more for each factor. Runs never overlap, since
// programs compete for ports, files and memory.
#include <fmt/core.h>

#include <chrono>
#include <thread>

#include "audit/trace/reader.h"
#include "src/runner/audit.h"
#include "src/runner/console.h"
#include "src/runner/program_run.h"
#include "src/runner/run_log.h"
#include "src/runner/workspace.h"

namespace samebits::runner {
namespace {

constexpr std::size_t kFirstRun = 0;
// A seed taken from the clock in whole seconds must differ in the rerun.
constexpr std::chrono::milliseconds kClockTick(1100);
constexpr std::uint32_t kMostHashSeeds = 8;

class ProgramAudit {
 public:
  ProgramAudit(const Target& target, const AuditOptions& options)
      : target_(target), options_(options), log_(target.name, options) {}

  report::TargetReport perform() {
    check_usage();
    if (!options_.vary || !options_.vary->empty()) {
      notice(
          fmt::format("{} will run several times, with all its side effects. Each run has a folder of its own for "
                      "output: {{run_dir}} in the command, or $SAMEBITS_RUN_DIR.",
                      target_.name));
    }
    log_.note_unvaried(options_, &trace::FactorRow::for_programs);

    const auto started = std::chrono::steady_clock::now();
    ProgramRun first = new_run(Factor::baseline, {});
    first.echo = Echo::to_stderr;
    baseline_ = execute(Factor::baseline, first);
    if (!baseline_.record.succeeded()) {
      log_.leave_out("the other runs", "the baseline did not finish");
      return log_.finish();
    }
    if (options_.varies(Factor::rerun)) std::this_thread::sleep_until(started + kClockTick);
    vary(Factor::rerun, {});
    if (rerun_differs()) {
      vary_memory_fill();
      log_.leave_out("threads, hash-seed, listing-order, mode, recording, resume",
                     "the results already differ on a plain rerun; repair that first");
    } else {
      vary_other_factors();
    }
    return log_.finish();
  }

 private:
  void check_usage() const {
    check_program_settings(options_.settings);
    if (options_.names(Factor::resume) && !options_.resume_at) {
      throw InputError("--vary resume needs --resume-at STEP for a Python program");
    }
    if (options_.resume_at && options_.settings.max_steps && *options_.resume_at >= *options_.settings.max_steps) {
      throw InputError("--resume-at must be below --max-steps");
    }
  }

  ProgramRun new_run(Factor factor, Environment changes) {
    return {workspace_.new_folder(trace::name_of(factor)), workspace_.new_folder("run"), std::move(changes)};
  }

  RunSummary execute(Factor factor, const ProgramRun& run) {
    show_progress(fmt::format("{}: run {} ({})", target_.name, log_.rows().size(), trace::name_of(factor)));
    RunSummary summary = run_program(target_, options_.settings, run);
    log_.add(factor, log_.rows().empty() ? std::nullopt : std::optional(kFirstRun), summary.record,
             trace::trace_files(run.trace_dir));
    const bool plain = factor == Factor::baseline || factor == Factor::rerun;
    if (plain && options_.on_plain_run) options_.on_plain_run(trace::trace_files(run.trace_dir));
    return summary;
  }

  void vary(Factor factor, Environment changes) {
    if (options_.varies(factor)) execute(factor, new_run(factor, std::move(changes)));
  }

  // Then every other factor would differ too, and a run of each would only cost time.
  bool rerun_differs() {
    const report::RunRecord& last = log_.rows().back();
    if (!last.succeeded() || last.digest == baseline_.record.digest) return false;
    const std::vector<audit::Finding>& findings = log_.analysis().findings;
    return !findings.empty() && findings.front().severity == audit::Severity::error;
  }

  void vary_memory_fill() { vary(Factor::memory_fill, {{"MALLOC_PERTURB_", "165"}, {"SAMEBITS_FILL", "1"}}); }

  // A set of two items keeps its order under every second seed, so go on until each small set has had another.
  void vary_hash_seed() {
    auto unmoved = baseline_.small_sets;
    for (std::uint32_t offset = 1; offset <= kMostHashSeeds; ++offset) {
      const RunSummary run =
          execute(Factor::hash_seed,
                  new_run(Factor::hash_seed, {{"PYTHONHASHSEED", std::to_string(fixed_hash_seed() + offset)}}));
      std::erase_if(unmoved, [&](const auto& entry) {
        const auto twin = run.small_sets.find(entry.first);
        return twin == run.small_sets.end() || twin->second != entry.second;
      });
      if (unmoved.empty() || run.record.digest != baseline_.record.digest) return;
    }
  }

  void vary_other_factors() {
    vary(Factor::threads, cell_environment({.threads = baseline_.record.threads == 1 ? 2 : 1}));
    if (options_.varies(Factor::hash_seed)) vary_hash_seed();
    if (baseline_.listed) vary(Factor::listing_order, {{"SAMEBITS_REVERSE_LISTINGS", "1"}});
    vary_memory_fill();
    if (baseline_.compiled) {
      vary(Factor::mode, cell_environment({.mode = "eager"}));
    } else if (options_.names(Factor::mode)) {
      log_.leave_out("mode", "the program compiles and traces nothing");
    }
    // Only TensorFlow names devices so. A PyTorch program that asks for a GPU would fail without one.
    if (baseline_.record.device.starts_with("/device:")) {
      vary(Factor::device, cell_environment({.device = "cpu"}));
    } else if (options_.names(Factor::device)) {
      log_.leave_out("device", "the program has no TensorFlow device beside the CPU");
    }
    if (options_.settings.record != "results") vary(Factor::recording, {{"SAMEBITS_RECORD", "results"}});
    if (options_.varies(Factor::resume)) audit_resume();
  }

  void audit_resume() {
    if (!options_.resume_at) {
      log_.leave_out("resume", "--resume-at STEP stops the program there and starts it again");
      return;
    }
    const std::int64_t steps = *options_.resume_at;
    show_progress(fmt::format("{}: stopping before step {}", target_.name, steps));
    const ProgramRun first_part = new_run(Factor::resume, {{"SAMEBITS_MAX_STEPS", std::to_string(steps)}});
    const report::RunRecord stopped = run_program(target_, options_.settings, first_part).record;
    if (!stopped.succeeded()) {
      log_.add(Factor::resume, kFirstRun, stopped, {});
    } else if (stopped.ending == report::Ending::completed) {
      log_.leave_out("resume", fmt::format("the program ends before step {}", steps));
    } else {
      execute(Factor::resume, {workspace_.new_folder("resume"), first_part.run_dir, {}, options_.resume_command});
    }
  }

  const Target& target_;
  const AuditOptions& options_;
  Workspace workspace_;
  RunLog log_;
  RunSummary baseline_;
};

}  // namespace

report::TargetReport audit_program(const Target& target, const AuditOptions& options) {
  return ProgramAudit(target, options).perform();
}

}  // namespace samebits::runner
