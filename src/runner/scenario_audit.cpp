// The plan of a scenario's audit: two runs in each mode on each device, one run on a single thread, and one that is
// stopped at a checkpoint and resumed. Then come the probes and replays that the rules ask for.
#include <fmt/format.h>

#include <set>

#include "src/runner/audit.h"
#include "src/runner/devices.h"
#include "src/runner/interruption.h"
#include "src/runner/replays.h"
#include "src/runner/scenario_run.h"
#include "src/runner/workspace.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;
using report::Ending;

constexpr int kProbeRounds = 3;
constexpr std::size_t kMostScenarioReplays = 64;
constexpr std::size_t kBaseline = 0;

// False after a crash or a hang, since the runs that depend on that one would only do the same.
bool can_build_on(const report::RunRecord& record) {
  return record.succeeded() || record.ending == Ending::script_error;
}

std::string purpose_on(const std::string& device, std::string_view purpose) {
  return device == "cpu" ? std::string(purpose) : fmt::format("{} on {}", purpose, device);
}

struct Planned {
  Factor factor = Factor::baseline;
  std::optional<std::size_t> reference;  // in the plan
  ScenarioRun run;
  std::optional<fs::path> restore_from;
  bool skipped = false;
  std::optional<report::RunRecord> record;
  std::optional<std::size_t> row;  // in the log
};

class ScenarioAudit {
 public:
  ScenarioAudit(const Target& target, const AuditOptions& options)
      : file_(target.name), options_(options), log_(target.name, options), progress_(target.name, options.settings) {}

  report::TargetReport perform() {
    return keeping_finished_runs(log_, [this] { return follow_plan(); });
  }

 private:
  report::TargetReport follow_plan() {
    log_.allow_replays(false);
    plan_.push_back({Factor::baseline, std::nullopt, {.echo = Echo::to_stderr}});
    if (options_.varies(Factor::threads)) vary(kBaseline, Factor::threads).threads = 1;
    plan_reruns_and_eager(kBaseline);
    if (!tries_devices()) progress_.close_plan();
    execute_pending();
    if (reject_script_errors()) return log_.finish();

    log_.note_unvaried(options_, &trace::FactorRow::for_scenarios);
    if (can_build_on(*plan_[kBaseline].record)) {
      audit_devices();
      progress_.close_plan();
      if (options_.varies(Factor::resume)) audit_resume();
      answer_probe_requests();
      answer_replay_requests(log_, workspace_, progress_, kMostScenarioReplays,
                             [this](const auto& request, const fs::path& handles) { return replay(request, handles); });
      reject_script_errors();
    } else {
      log_.leave_out("the other runs", "the baseline did not finish");
    }
    return log_.finish();
  }

  // Plans a copy of `reference`, for the caller to change in one factor.
  ScenarioRun& vary(std::size_t reference, Factor factor) {
    const ScenarioRun& base = plan_[reference].run;
    Planned planned{factor, reference, {base.mode, base.device, base.threads}};
    return plan_.emplace_back(std::move(planned)).run;
  }

  void plan_reruns_and_eager(std::size_t graph) {
    if (options_.varies(Factor::rerun)) vary(graph, Factor::rerun);
    if (!options_.varies(Factor::mode)) return;
    vary(graph, Factor::mode).mode = "eager";
    if (options_.varies(Factor::rerun)) vary(plan_.size() - 1, Factor::rerun);
  }

  // Gives the run files of its own.
  Command prepare(ScenarioRun& run, const std::optional<fs::path>& restore_from, std::string_view purpose) {
    const fs::path folder = workspace_.new_folder(purpose);
    run.result_file = folder / "result";
    run.trace_file = folder / kScenarioTraceName;
    if (restore_from) {
      // The run saves again, and a replay must start from the same checkpoint.
      run.checkpoint_dir = folder / "checkpoints";
      fs::copy(*restore_from, *run.checkpoint_dir, fs::copy_options::recursive);
    }
    return watched_command(run, purpose);
  }

  Command watched_command(const ScenarioRun& run, std::string_view purpose) {
    Command command = scenario_command(file_, options_.settings, run);
    RunToWatch watched{purpose_on(run.device, purpose), run.trace_file.value_or(""), true};
    if (run.stop_after_step) watched.steps = *run.stop_after_step + 1;
    command.observer = progress_.begin(std::move(watched));
    return command;
  }

  std::optional<Command> start(Planned& planned) {
    if (planned.reference) {
      const Planned& reference = plan_[*planned.reference];
      planned.skipped = reference.skipped || (reference.record && !can_build_on(*reference.record));
    }
    if (planned.skipped) return std::nullopt;
    return prepare(planned.run, planned.restore_from, trace::name_of(planned.factor));
  }

  void enter(Planned& planned) {
    const std::optional<std::size_t> reference = planned.reference ? plan_[*planned.reference].row : std::nullopt;
    // A run that started before its reference failed has nothing to be compared with.
    if (planned.reference && (!reference || !can_build_on(log_.rows()[*reference]))) return;
    std::vector<fs::path> traces;
    if (fs::exists(*planned.run.trace_file)) traces.push_back(*planned.run.trace_file);
    const bool plain = !reference || (planned.factor == Factor::rerun && reference == kBaseline);
    if (plain && options_.on_plain_run) options_.on_plain_run(planned.factor, traces);
    planned.row = log_.add(planned.factor, reference, *planned.record, std::move(traces));
  }

  void execute_pending() {
    const std::size_t first = std::exchange(executed_, plan_.size());
    std::map<std::string, std::size_t> counts;
    for (std::size_t i = first; i < plan_.size(); ++i) {
      const std::string purpose = purpose_on(plan_[i].run.device, trace::name_of(plan_[i].factor));
      progress_.expect(purpose, ++counts[purpose]);
    }
    run_commands(
        plan_.size() - first, available_processors(), [&](std::size_t job) { return start(plan_[first + job]); },
        [&](std::size_t job, const Exit& exit) {
          plan_[first + job].record = scenario_result(plan_[first + job].run, exit).record;
        });
    for (std::size_t i = first; i < plan_.size(); ++i) {
      if (plan_[i].record) enter(plan_[i]);
    }
  }

  // Rejects the target as bad input if some run had a script error that no finding explains. Returns whether it did.
  bool reject_script_errors() {
    for (std::size_t row = 0; row < log_.rows().size(); ++row) {
      const report::RunRecord& record = log_.rows()[row];
      if (record.ending != Ending::script_error) continue;
      // If the reference's error was explained, so is this one: eager mode may hit the same fault as a nil value, which
      // no rule can see.
      if (record.reference && log_.rows()[*record.reference].ending == Ending::script_error) continue;
      const std::vector<std::size_t>& explained = log_.analysis().explained_failures;
      if (std::find(explained.begin(), explained.end(), row) != explained.end()) continue;
      report::Failure cause = record.failure;
      if (row != kBaseline) {
        cause.message += fmt::format("\n(in the '{}' run: {} mode on {})", record.factor, record.mode, record.device);
      }
      log_.reject(std::move(cause));
      return true;
    }
    return false;
  }

  bool is_required(const std::string& id) const {
    return std::any_of(options_.required_devices.begin(), options_.required_devices.end(),
                       [&](const std::string& wanted) { return is_device(id, wanted); });
  }

  bool tries_devices() const { return options_.varies(Factor::device) || !options_.required_devices.empty(); }

  void audit_devices() {
    if (!tries_devices()) return;
    const OpenClDevices& devices = opencl_devices(options_.settings.timeout);
    if (!devices.failure.empty()) {
      log_.add(Factor::device, kBaseline,
               {.mode = "graph", .device = "opencl", .ending = Ending::device_error, .failure = {devices.failure}}, {});
    } else if (devices.ids.empty()) {
      log_.leave_out("device opencl", std::string(kNoOpenCl));
    }
    for (const std::string& id : devices.ids) {
      if (!options_.varies(Factor::device) && !is_required(id)) continue;
      // This run executes alone, because a race shows only while the device's threads really run in parallel.
      vary(kBaseline, Factor::device).device = id;
      const std::size_t graph = plan_.size() - 1;
      execute_pending();
      plan_reruns_and_eager(graph);
      if (id == devices.ids.back()) progress_.close_plan();
      execute_pending();
    }
  }

  // The step of the middle checkpoint, among those that another step follows. If there is none, the report says why.
  std::optional<std::int64_t> step_to_stop_after() {
    RunSummary baseline = summarize({&*plan_[kBaseline].run.trace_file, 1});
    if (baseline.saves.empty()) {
      if (options_.names(Factor::resume)) log_.leave_out("resume", "the script saves no checkpoint");
      return std::nullopt;
    }
    std::erase_if(baseline.saves, [&](std::int64_t step) { return step < 0 || step >= baseline.last_step; });
    if (!baseline.saves.empty()) return baseline.saves[baseline.saves.size() / 2];
    log_.leave_out("resume", "no checkpoint is saved between two steps, so there is nothing to resume");
    return std::nullopt;
  }

  void audit_resume() {
    if (!plan_[kBaseline].record->succeeded()) return;
    const std::optional<std::int64_t> stop = step_to_stop_after();
    if (!stop) return;
    progress_.expect(trace::name_of(Factor::resume));
    const ScenarioRun first_part{.result_file = workspace_.new_folder("stop") / "result",
                                 .checkpoint_dir = workspace_.new_folder("checkpoints"),
                                 .stop_after_step = stop};
    const report::RunRecord stopped =
        scenario_result(first_part, run_command(watched_command(first_part, "up to the stop"))).record;
    if (!stopped.succeeded()) {
      log_.add(Factor::resume, kBaseline, stopped, {});
      return;
    }

    Planned& resumed = plan_.emplace_back(Planned{Factor::resume, kBaseline, {}, first_part.checkpoint_dir});
    const Exit exit = run_command(prepare(resumed.run, resumed.restore_from, "resume"));
    resumed.record = scenario_result(resumed.run, exit).record;
    executed_ = plan_.size();
    if (resumed.record->succeeded() && !summarize({&*resumed.run.trace_file, 1}).restored) {
      log_.leave_out("resume", "the script saves checkpoints but never restores one");
    } else {
      enter(resumed);
    }
  }

  const Planned& planned_as(std::size_t row) const {
    return *std::find_if(plan_.begin(), plan_.end(), [&](const Planned& planned) { return planned.row == row; });
  }

  std::optional<std::vector<fs::path>> replay(const audit::ReplayRequest& request, const fs::path& handles) {
    const ScenarioRun& original = planned_as(request.run).run;
    ScenarioRun run{original.mode, original.device, original.threads};
    if (request.steps) run.stop_after_step = *request.steps - 1;
    Command command = prepare(run, std::nullopt, "replay");
    command.arguments.push_back("--perturb=" + handles.string());
    // A replay that fails just as the original did has still shown what the draws reach.
    const Ending ending = scenario_result(run, run_command(command)).record.ending;
    if (ending != Ending::stopped && ending != log_.rows()[request.run].ending) return std::nullopt;
    return std::vector{*run.trace_file};
  }

  void replay_with_probes(std::size_t row, std::vector<std::pair<std::int64_t, trace::Identity>> ops) {
    const Planned& original = planned_as(row);
    ScenarioRun run{original.run.mode, original.run.device, original.run.threads};
    run.stop_after_step = std::max<std::int64_t>(0, std::max_element(ops.begin(), ops.end())->first);
    run.probe_at = std::move(ops);
    const Exit exit = run_command(prepare(run, original.restore_from, "probe"));
    if (exit.succeeded()) {
      log_.add_probes(row, *run.trace_file);
    } else {
      log_.leave_out(fmt::format("the op at which run {} first differs", row), "its replay " + describe(exit));
    }
  }

  // A probe's result can make the rules ask about another op, so there are several rounds.
  void answer_probe_requests() {
    std::set<std::tuple<std::size_t, std::int64_t, trace::Identity>> asked;
    for (int round = 0; round < kProbeRounds; ++round) {
      std::map<std::size_t, std::vector<std::pair<std::int64_t, trace::Identity>>> by_row;
      for (const audit::ProbeRequest& request : log_.analysis().probe_requests) {
        if (asked.emplace(request.run, request.step, request.identity).second) {
          by_row[request.run].emplace_back(request.step, request.identity);
        }
      }
      for (auto& [row, ops] : by_row) replay_with_probes(row, std::move(ops));
    }
  }

  std::string file_;
  const AuditOptions& options_;
  Workspace workspace_;
  RunLog log_;
  Progress progress_;
  std::vector<Planned> plan_;
  std::size_t executed_ = 0;
};

}  // namespace

report::TargetReport audit_scenario(const Target& target, const AuditOptions& options) {
  return ScenarioAudit(target, options).perform();
}

}  // namespace samebits::runner
