// `samebits diff`
#include <fmt/format.h>

#include "audit/report/changes/formats.h"
#include "base/files.h"
#include "src/cli/options.h"
#include "src/diff/explain.h"
#include "src/runner/console.h"
#include "src/runner/program_run.h"
#include "src/runner/scenario_run.h"

namespace samebits::cli {
namespace {

using Versions = changes::Both<diff::Version>;

const Usage kDiffUsage{{"[OPTIONS] A B", "[OPTIONS] --rev REV TARGET", "[OPTIONS] --python OLD --python NEW TARGET",
                        "[OPTIONS] --command LINE --command LINE"},
                       "Runs two versions of a program or a scenario, and names each cause of a difference in their "
                       "results. A and B are .py scripts, .ipynb notebooks, .lua scenarios, or traces from `samebits "
                       "run --trace`. `-- COMMAND...` may stand for TARGET.\n"
                       "\n"
                       "Exits 1 if the results differ, and 3 if they could not be compared in full."};

struct DiffRequest {
  runner::RunSettings settings;
  Names pythons;
  Names lines;
  std::optional<std::string> revision;
  bool allow_rounding = false;
  Output output;
  Operands operands;
};

runner::Target target_at(const std::string& path) {
  if (!base::has_extension(path, ".py") && !base::has_extension(path, ".ipynb") && !base::has_extension(path, ".lua")) {
    return {.kind = runner::Target::Kind::recorded, .name = path, .runs = {runner::traces_at(path)}};
  }
  runner::Target target = runner::find_targets({path}).front();
  if (target.kind == runner::Target::Kind::invalid) throw runner::InputError(target.problem);
  return target;
}

diff::Version version_of(const Parser& parser, const DiffRequest& request, std::size_t side) {
  const Operands& operands = request.operands;
  diff::Version version{.settings = request.settings};
  if (!request.lines.empty()) {
    version.shell_line = side == changes::kA ? request.lines.front() : request.lines.back();
    version.target = runner::command_target({*version.shell_line});
  } else if (operands.command) {
    version.target = targets_of(parser, operands).front();
  } else {
    version.target = target_at(side == changes::kA ? operands.paths.front() : operands.paths.back());
  }
  version.name = version.target.name;
  if (!request.pythons.empty()) {
    std::string& python = version.settings.python =
        side == changes::kA ? request.pythons.front() : request.pythons.back();
    if (python.find('/') != std::string::npos) python = std::filesystem::absolute(python);
  }
  if (request.pythons.size() == 2) {
    if (version.target.kind != runner::Target::Kind::program)
      parser.refuse("two --python need a Python script or a command");
    version.name += " on " + request.pythons[side];
  }
  runner::check_trust(version.target, version.settings);
  return version;
}

void check_form(const Parser& parser, const DiffRequest& request) {
  const std::size_t targets = request.operands.paths.size() + (request.operands.command ? 1 : 0) + request.lines.size();
  if (request.pythons.size() > 2 || request.lines.size() > 2)
    parser.refuse("--python and --command are each given at most twice");
  if (!request.lines.empty() && targets != request.lines.size()) parser.refuse("give either --command or targets");
  const bool has_two_sides = request.revision || request.pythons.size() == 2;
  if (targets != 2 && !(targets == 1 && has_two_sides)) {
    parser.refuse(
        fmt::format("diff takes two scripts, scenarios, traces or --command lines, or one with --rev or with two "
                    "--python, and got {}",
                    report::counted(targets, "argument")));
  }
}

// The user may have named the script by a path that leads into their own checkout.
void move_to_revision(diff::Version& version, const runner::Revision& revision) {
  if (version.target.kind == runner::Target::Kind::recorded)
    throw runner::InputError(version.name + ": --rev needs a script, a scenario or a command");
  const auto move_path = [&](std::string& path) {
    const std::filesystem::path within = std::filesystem::weakly_canonical(path).lexically_relative(revision.checkout);
    if (path.starts_with('/') && !within.empty() && *within.begin() != "..")
      path = (revision.copy / within).lexically_relative(revision.working_folder);
  };
  if (version.target.command.empty()) {
    move_path(version.target.name);
    if (!std::filesystem::exists(revision.working_folder / version.target.name)) {
      throw runner::InputError(fmt::format("{}: commit {} has no such file", version.name, revision.commit));
    }
    if (std::filesystem::equivalent(revision.working_folder / version.target.name, version.name)) {
      throw runner::InputError(fmt::format("{}: git does not track this file, so commit {} has no version of it",
                                           version.name, revision.commit));
    }
  }
  for (std::string& argument : version.target.command) argument = revision.redirected(argument);
  if (version.shell_line) version.shell_line = revision.redirected(*version.shell_line);
  version.name += " at " + revision.commit;
  version.revision = revision;
}

}  // namespace

int diff_command(const Arguments& arguments) {
  DiffRequest request;
  Parser parser("diff", kDiffUsage);
  add_output_options(parser, request.output, {Format::text, Format::json, Format::markdown, Format::html});
  parser.option("rev", "REV", "Compare the target at this git commit (A) with the working tree (B).",
                store(request.revision));
  parser.repeatable("python", "PATH",
                    "The interpreter. Give it twice to run A with the first and B with the second. Default: python3.",
                    [&](const std::string& value) { store(request.pythons.emplace_back())(value); });
  parser.repeatable("command", "LINE", "A shell line to run in place of a target. Give it twice, for A and for B.",
                    [&](const std::string& value) { store(request.lines.emplace_back())(value); });
  parser.flag("allow-rounding", "Exit 0 if every cause is rounding.", request.allow_rounding);
  parser.flag("in-place", "Let a program change your real files.", request.settings.in_place);
  add_experiment_settings(parser, request.settings);
  request.operands = parser.parse(arguments);
  // Before there were commands, `--` only ended the options.
  if (Operands& given = request.operands; given.command && !request.revision && request.pythons.size() < 2) {
    given.paths.insert(given.paths.end(), given.command->begin(), given.command->end());
    given.command.reset();
  }
  check_form(parser, request);

  Versions versions{version_of(parser, request, changes::kA), version_of(parser, request, changes::kB)};
  std::optional<runner::Workspace> checkouts;  // apart from the runs' own, so that the runs cannot change it
  if (request.revision)
    move_to_revision(versions[changes::kA],
                     runner::check_out(*request.revision, checkouts.emplace().new_folder("rev")));
  const changes::Explanation explanation = diff::explain(versions);
  runner::clear_progress();
  request.output.write([&](std::ostream& out, const report::Style& style) {
    if (request.output.format == Format::json) return report::write_json(out, explanation);
    if (request.output.format == Format::markdown) return report::write_markdown(out, explanation);
    if (request.output.format == Format::html) return report::write_html(out, explanation);
    report::write_text(out, explanation, style);
  });
  if (explanation.verdict == changes::Verdict::incomplete) return kExitIncomplete;
  return explanation.verdict == changes::Verdict::same || (request.allow_rounding && explanation.only_rounding())
             ? kExitSuccess
             : kExitFindings;
}

}  // namespace samebits::cli
