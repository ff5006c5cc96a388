#include "src/runner/capsules.h"

#include <fmt/format.h>

#include "audit/findings/op_evidence.h"
#include "audit/trace/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "src/capsule/capsule.h"
#include "src/runner/console.h"
#include "src/runner/program_run.h"
#include "src/runner/scenario_run.h"
#include "src/runner/workspace.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

constexpr double kShrinkingTimeout = 300;  // far above the shrinker's own limits; only catches a hung driver
constexpr std::string_view kNotReached = "a replay of the run did not reach the op";

// Says why a finding gets no capsule.
struct NoCapsule : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Subject {
  std::string op;
  std::int64_t step = 0;
  std::vector<std::string> identities;
  std::string factor;
  report::RunRecord run;
  int reference_threads = 1;
};

// Empty if the finding cites no op, or is a note: a note has no fault to reproduce.
std::optional<Subject> subject_of(audit::Finding& finding, const report::TargetReport& report) {
  const auto* op = audit::find_fact<std::string>(finding, "op");
  const auto* row = audit::find_fact<std::int64_t>(finding, audit::kRunFact);
  const auto* identities = audit::find_fact<std::vector<std::string>>(finding, audit::kIdentitiesFact);
  if (finding.severity == audit::Severity::note || op == nullptr || row == nullptr || identities == nullptr) return {};
  const report::RunRecord& run = report.runs.at(*row);
  const report::RunRecord& reference = report.runs.at(run.reference.value_or(*row));
  return Subject{*op,         finding.step.value_or(trace::kSetupStep),
                 *identities, finding.factor.value_or(""),
                 run,         reference.threads.value_or(1)};
}

// The faults that the shrinker tries to reproduce, in order.
std::vector<capsule::Fault> likely_faults(const std::string& factor) {
  using capsule::Fault;
  if (factor == "threads") return {Fault::threads};
  if (factor == "device") return {Fault::wrong, Fault::device};
  if (factor == "mode") return {Fault::wrong, Fault::unstable};
  return {Fault::unstable};
}

bool is_staged(const fs::path& folder) { return fs::exists(folder / kOwnValuesFile); }

void stage_from_scenario(const Target& target, const RunSettings& settings, const Subject& subject,
                         const fs::path& folder) {
  ScenarioRun run{subject.run.mode, subject.run.device, subject.run.threads.value_or(kDefaultThreads)};
  run.result_file = folder / "result";
  run.trace_file = folder / kScenarioTraceName;
  run.stop_after_step = std::max<std::int64_t>(0, subject.step);
  for (const std::string& identity : subject.identities) {
    run.probe_at.emplace_back(subject.step, std::stoull(identity, nullptr, 16));
  }
  Command replay = scenario_command(target.name, settings, run);
  replay.arguments.push_back("--capture=" + folder.string());
  run_command(replay);

  // Of a fused kernel's ops, any may be the faulty one.
  for (const auto& [step, identity] : run.probe_at) {
    const fs::path captured = capsule::captured_file(folder, identity);
    if (!fs::exists(captured)) continue;
    Command shrink{.arguments = {own_executable(), std::string(kShrinkCommand), captured, folder,
                                 std::to_string(subject.reference_threads)},
                   .timeout = kShrinkingTimeout};
    for (const capsule::Fault fault : likely_faults(subject.factor)) shrink.arguments.emplace_back(name(fault));
    const Exit exit = run_command(shrink);
    if (is_staged(folder)) return;
    if (!exit.succeeded()) throw NoCapsule(fmt::format("the op's process {}\n{}", describe(exit), exit.last_output));
  }
}

// The recorder ends the program once it has the capsule, so the run's exit status is ignored.
void stage_from_program(const Target& target, const RunSettings& settings, const Subject& subject,
                        const fs::path& folder, Workspace& workspace) {
  const int threads = subject.run.threads.value_or(1);
  const std::string request =
      fmt::format("{} {} {} {} {} {}", subject.step, subject.identities.front(), subject.op, threads,
                  subject.factor == "threads" ? subject.reference_threads : threads, folder.string());
  run_program(target, settings,
              {.trace_dir = workspace.new_folder("capture"),
               .run_dir = workspace.new_folder("run"),
               .changes = {{"SAMEBITS_CAPTURE", request},
                           {"SAMEBITS_MAX_STEPS", std::to_string(std::max<std::int64_t>(0, subject.step) + 1)}},
               .layer = workspace.new_folder("layer")});
}

// The name is stable from audit to audit. The location is hashed, so that the name reveals nothing about the script.
std::string stem_of(const Target& target, const audit::Finding& finding, const Subject& subject) {
  const trace::Digest place = trace::digest_text(
      fmt::format("{} {} {} {}", target.name, finding.location.text(), subject.factor, subject.run.device));
  return fmt::format("{}-{}-{:08x}", finding.rule, subject.op, place >> 32U);
}

void publish(const fs::path& folder, const fs::path& stem, audit::Finding& finding) {
  std::vector<std::string> files;
  for (const std::string_view extension : std::array<std::string_view, 3>{capsule::kExtension, ".npz", ".py"}) {
    const fs::path staged = folder / fmt::format("{}{}", kStagedStem, extension);
    if (!fs::exists(staged)) continue;
    files.push_back(fmt::format("{}{}", stem.string(), extension));
    base::write_file_atomically(files.back(), base::read_file(staged));
  }
  const std::string own = base::read_file(folder / kOwnValuesFile);
  finding.evidence_lines.push_back("capsule: " + audit::listed(files));
  finding.evidence_lines.push_back(
      own.empty() ? "its inputs are synthetic: it holds none of your values"
                  : fmt::format("it holds your own values (input {}); check that you may share them", own));
  finding.evidence.push_back({"capsule", files.at(0)});
  finding.evidence.push_back({"capsule_has_own_values", !own.empty()});
}

void write_capsule(const Target& target, const AuditOptions& options, const Subject& subject, audit::Finding& finding) {
  if (target.kind == Target::Kind::recorded) throw NoCapsule("a trace holds no values; audit the program itself");
  show_progress(fmt::format("{}: making a capsule of {}", target.name, subject.op));
  Workspace workspace;
  const fs::path folder = workspace.new_folder("capsule");
  if (target.kind == Target::Kind::scenario) {
    stage_from_scenario(target, options.settings, subject, folder);
  } else {
    stage_from_program(target, options.settings, subject, folder, workspace);
  }
  if (!is_staged(folder)) {
    const fs::path refusal = folder / kRefusalFile;
    throw NoCapsule(fs::exists(refusal) ? base::read_file(refusal) : std::string(kNotReached));
  }
  publish(folder, fs::path(*options.capsule_dir) / stem_of(target, finding, subject), finding);
}

}  // namespace

void add_capsules(const Target& target, const AuditOptions& options, report::TargetReport& report) {
  for (audit::Finding& finding : report.findings) {
    const std::optional<Subject> subject = subject_of(finding, report);
    if (!subject) continue;
    if (!options.capsule_dir) {
      if (target.kind == Target::Kind::recorded) continue;
      finding.fix += " To hand the op to someone else, audit with --capsules DIR.";
      continue;
    }
    const std::string what = fmt::format("the capsule of {} at {}", subject->op, finding.location.text());
    try {
      write_capsule(target, options, *subject, finding);
    } catch (const NoCapsule& reason) {
      report.not_checked.push_back({what, reason.what()});
    } catch (const base::Error& error) {
      report.not_checked.push_back({what, error.what()});
      report.incomplete = true;
    }
  }
}

}  // namespace samebits::runner
