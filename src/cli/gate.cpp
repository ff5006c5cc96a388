// `samebits gate`
#include "src/gate/gate.h"

#include <fmt/format.h>

#include <fstream>

#include "src/cli/configuration.h"
#include "src/cli/gate.h"
#include "src/cli/options.h"
#include "src/cli/report_output.h"
#include "src/gate/parts.h"
#include "src/runner/console.h"
#include "src/runner/process.h"
#include "src/runner/scenario_run.h"
#include "src/runner/workspace.h"

namespace samebits::cli {
namespace {

namespace fs = std::filesystem;

const Usage kGateUsage{{"[OPTIONS] [TARGET...]", "[OPTIONS] -- COMMAND..."},
                       "Audits each target, then compares its findings and the digests of its results with the lock, a "
                       "file that you commit. Exits 1 for a new finding or a changed result. --update writes the lock, "
                       "and keeps the entries of other targets.\n"
                       "\n"
                       "It takes the same targets and commands as `samebits audit`, and also reads them and its "
                       "options from [tool.samebits] in pyproject.toml."};

constexpr std::int64_t kMostJobs = 1024;

struct Request {
  gate::Options options;
  Output output;
  report::Report report;
  bool update = false;
  std::size_t jobs = 1;
  std::optional<gate::Shard> shard;
  std::vector<runner::Target> targets;  // this shard's
  std::vector<std::string> folders;
  std::optional<fs::path> named_lock;
  fs::path moved_to;
  std::string notice;

  bool writes_part() const { return shard && output.format == Format::json; }
};

gate::Shard parse_shard(const std::string& text) {
  const std::size_t slash = text.find('/');
  if (slash == std::string::npos) throw runner::InputError(fmt::format("'{}' is not I/N, such as 1/4", text));
  const std::int64_t count = parse_integer(text.substr(slash + 1), 1);
  return {parse_integer(text.substr(0, slash), 1, count), count};
}

// Sorted, so that every shard deals the same hands however the shell ordered its arguments.
std::vector<runner::Target> deal(std::vector<runner::Target> all, gate::Shard shard) {
  std::stable_sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  all.erase(std::unique(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.name == b.name; }),
            all.end());
  std::vector<runner::Target> own;
  for (std::size_t i = shard.index - 1; i < all.size(); i += shard.count) own.push_back(std::move(all[i]));
  return own;
}

void add_gate_options(Parser& parser, Request& request) {
  gate::Options& options = request.options;
  parser.flag("update", "Accept the present findings and results, and write them to the lock.", request.update)
      .in_file(InFile::never);
  parser.option("lock", "FILE",
                "The lock. Default: samebits.lock, beside the pyproject.toml if that has [tool.samebits].",
                store(request.named_lock));
  parser
      .choice("digests", "WHICH",
              "Which results to lock and compare: all (the default), portable (only those that are the same on every "
              "machine) or none.",
              {"all", "portable", "none"}, "choice",
              [&](std::size_t chosen) { options.digests = static_cast<gate::Coverage>(chosen); })
      .in_file(InFile::always);
  parser
      .option("jobs,j", "N", "Audit up to N targets at once. Default: 1.",
              [&](const std::string& value) { request.jobs = parse_integer(value, 1, kMostJobs); })
      .limit([&] { return request.jobs; });
  parser
      .option("shard", "I/N",
              "Split the targets into N shares and audit share I, counting from 1. See `samebits merge`.",
              [&](const std::string& value) { request.shard = parse_shard(value); })
      .in_file(InFile::never);
  add_report_options(parser, request.output, request.report);
  add_audit_options(parser, options.audit);
  add_configuration_options(parser);
}

Request parse_request(const Arguments& arguments) {
  Request request;
  gate::Options& options = request.options;
  Parser parser("gate", kGateUsage);
  add_gate_options(parser, request);
  const Selection selection = parse_configured(parser, arguments, parser.options());
  if (options.audit.resume_command && !options.audit.resume_at)
    parser.refuse("--resume-command needs --resume-at STEP");
  // Whoever merges the parts may want the pictures.
  options.audit.pictures = request.output.format == Format::html || request.writes_part();
  options.fail_on = request.report.fail_on;
  options.lock_file = request.named_lock.value_or(selection.project / options.lock_file);
  options.lock_is_elsewhere = !request.named_lock && !selection.project.empty();
  request.moved_to = selection.moved_to;
  request.notice = selection.notice;
  request.targets = deal(selection.targets, request.shard.value_or(gate::Shard()));
  std::copy_if(selection.paths.begin(), selection.paths.end(), std::back_inserter(request.folders),
               [](const std::string& path) {
                 std::error_code error;
                 return fs::is_directory(path, error);
               });
  return request;
}

void gate_here(Request& request, const gate::Lock& lock) {
  gate::Lock changes;
  for (const runner::Target& target : request.targets) {
    const report::TargetReport& result = request.report.targets.emplace_back(
        request.update ? gate::relock(target, request.options, changes) : gate::check(target, request.options, lock));
    if (result.bad_input) runner::notice("error: " + report::describe(*result.bad_input));
  }
  if (changes.empty()) return;
  gate::update_lock(request.options.lock_file, changes, request.folders);
  for (const auto& change : changes) {
    runner::notice(fmt::format("locked {} in {}", change.first.target, request.options.lock_file.string()));
  }
}

// An audit forks and waits for signals, so each needs a process of its own and not a thread.
void gate_in_jobs(Request& request, const fs::path& started_in, const Arguments& arguments) {
  runner::Workspace workspace;
  const fs::path folder = workspace.new_folder("jobs");
  const auto part_of = [&](std::size_t job) { return (folder / std::to_string(job)).string(); };
  std::vector<std::string> parts;
  const auto start = [&](std::size_t job) {
    Arguments line{runner::own_executable(), std::string(kGateJobCommand), request.targets[job].name, part_of(job),
                   started_in};
    line.insert(line.end(), arguments.begin(), arguments.end());
    return runner::Command{.arguments = line,
                           .environment = {{runner::kWorkspacesVariable, folder}},
                           .echo = runner::Echo::to_stderr,
                           .input = runner::Input::replayed};
  };
  const auto finish = [&](std::size_t job, const runner::Exit& exit) {
    if (exit.succeeded()) return parts.push_back(part_of(job));
    report::TargetReport failed{.target = request.targets[job].name,
                                .not_checked = {{"everything", "its job " + runner::describe(exit)}},
                                .incomplete = true};
    if (exit.kind == runner::Exit::Kind::exited && exit.code == kExitBadInput) failed.bad_input = {exit.last_output};
    request.report.targets.push_back(std::move(failed));
  };
  try {
    runner::run_commands(request.targets.size(), request.jobs, start, finish);
  } catch (const runner::Interrupted&) {
    gate::merge_parts(parts, request.report);
    throw;
  }
  gate::merge_parts(parts, request.report);
}

// Read before the first audit even for an update, which must not find a damaged lock only at its end.
gate::Lock lock_of(const Request& request) {
  if (request.options.audit.settings.limits.untrusted) runner::refuse_links(request.options.lock_file);
  std::error_code error;
  if (request.update && !fs::exists(request.options.lock_file, error)) return {};
  return gate::read_lock(request.options.lock_file);
}

}  // namespace

std::vector<Option> gate_options() {
  Request unused;
  Parser parser("gate", kGateUsage);
  add_gate_options(parser, unused);
  return parser.options();
}

int gate_command(const Arguments& arguments) {
  std::error_code error;
  const fs::path started_in = fs::current_path(error);  // parsing may move to the project's folder
  Request request = parse_request(arguments);
  if (!request.notice.empty()) runner::notice(request.notice);
  if (request.output.replaces(request.options.lock_file)) {
    throw runner::InputError(request.options.lock_file.string() + ": a report will not replace the lock");
  }
  const gate::Lock lock = lock_of(request);
  fill_report(request.output, request.report, request.targets, [&] {
    if (request.jobs > 1 && request.targets.size() > 1) {
      gate_in_jobs(request, started_in, arguments);
    } else {
      gate_here(request, lock);
    }
  });
  if (!request.writes_part()) return print_report(request.output, request.report);
  request.output.write([&](std::ostream& out, const report::Style&) {
    gate::write_part(out, request.report, request.shard, request.moved_to);
  });
  return exit_status(request.report);
}

int gate_job_command(const Arguments& arguments) {
  if (arguments.size() < 3) throw runner::InputError("this command is internal to `samebits gate --jobs`");
  fs::current_path(arguments[2]);
  Request request = parse_request({arguments.begin() + 3, arguments.end()});
  std::erase_if(request.targets, [&](const runner::Target& target) { return target.name != arguments[0]; });
  if (request.targets.empty()) throw runner::InputError(arguments[0] + ": it has gone");
  gate_here(request, lock_of(request));
  std::ofstream part(arguments[1]);
  gate::write_part(part, request.report, std::nullopt);
  return part.flush() ? kExitSuccess : kExitIncomplete;
}

}  // namespace samebits::cli
