#include "src/runner/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "base/descriptor.h"
#include "src/isolation/tracer.h"

namespace samebits::runner {
namespace {

// Workers may still be closing their traces when the command itself has ended.
constexpr std::chrono::seconds kGrace(2);
constexpr timespec kGracePoll{0, 20'000'000};

void tell(int descriptor, const SupervisorVerdict& verdict) {
  if (write(descriptor, &verdict, sizeof verdict) < 0) _exit(1);
}

[[noreturn]] void give_up(const SupervisorPipes& pipes, Exit::Kind kind) {
  tell(pipes.verdict, {kind, errno});
  _exit(1);
}

// For an isolated command, waits until a byte on `permission` says that the tracer is attached.
[[noreturn]] void execute(const Command& command, const SupervisorPipes& pipes, base::Pipe& permission) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  const bool has_input = command.input != Input::none && isatty(pipes.input) == 0;
  dup2(has_input ? pipes.input : open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(pipes.output, STDOUT_FILENO);
  dup2(pipes.errors, STDERR_FILENO);
  for (const auto& [name, value] : command.environment) setenv(name.c_str(), value.c_str(), 1);

  std::vector<std::string> arguments = command.arguments;
  std::vector<char*> argv(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  if (command.isolation) {
    const rlimit no_core{};  // the kernel would write it into the real folder
    setrlimit(RLIMIT_CORE, &no_core);
    permission.writing.close();
    char byte = 0;
    if (read(permission.reading.get(), &byte, 1) != 1) _exit(1);
    if (!isolation::stop_at_file_calls()) give_up(pipes, Exit::Kind::not_isolated);
  }
  execvp(argv[0], argv.data());
  give_up(pipes, Exit::Kind::not_started);
}

// The command's processes: this one's children, and the threads that it traces.
class Descendants {
 public:
  Descendants(pid_t command, isolation::Tracer* tracer) : command_(command), tracer_(tracer) {}

  // The wait status of the command, or nothing if SIGTERM comes first.
  std::optional<int> wait_for_command(const sigset_t& signals) {
    while (attend() && !status_) {
      if (sigwaitinfo(&signals, nullptr) == SIGTERM) break;
    }
    return status_;
  }

  void let_orphans_finish(const sigset_t& signals) {
    const auto deadline = std::chrono::steady_clock::now() + kGrace;
    while (attend() && std::chrono::steady_clock::now() < deadline) {
      if (sigtimedwait(&signals, nullptr, &kGracePoll) == SIGTERM) return;
    }
  }

 private:
  // Collects all pending statuses before handling any, so that a busy thread cannot starve the others. Returns whether
  // any process is left.
  bool attend() {
    pending_.clear();
    int status = 0;
    pid_t changed = 0;
    while ((changed = waitpid(-1, &status, WNOHANG | __WALL)) > 0) pending_.emplace_back(changed, status);
    for (const auto& [thread, its_status] : pending_) {
      if (thread == command_ && !status_ && !WIFSTOPPED(its_status)) status_ = its_status;
      if (tracer_ != nullptr) tracer_->handle(thread, its_status);
    }
    return changed == 0;
  }

  pid_t command_;
  isolation::Tracer* tracer_;
  std::optional<int> status_;
  std::vector<std::pair<pid_t, int>> pending_;
};

bool has_children() {
  pid_t ended = 0;
  while ((ended = waitpid(-1, nullptr, WNOHANG | __WALL)) > 0) continue;
  return ended == 0;
}

// /proc/PID/stat reads "PID (NAME) STATE PARENT ...", where NAME may hold anything.
pid_t parent_of(const std::filesystem::path& process) {
  std::string line;
  std::getline(std::ifstream(process / "stat"), line, '\0');
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  char state = 0;
  pid_t parent = 0;
  fields >> state >> parent;
  return parent;
}

// Killing a child makes its children ours, since this process is a subreaper. So repeat until none is left.
void kill_descendants() {
  while (has_children()) {
    std::set<pid_t> killed;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
      const pid_t pid = std::atoi(entry.path().filename().c_str());
      if (pid > 0 && parent_of(entry.path()) == getpid() && kill(pid, SIGKILL) == 0) killed.insert(pid);
    }
    if (killed.empty()) return;
    // A traced process ends only when each of its threads has been waited for.
    int status = 0;
    for (pid_t changed = 0; !killed.empty() && (changed = waitpid(-1, &status, __WALL)) > 0;) {
      if (!WIFSTOPPED(status)) killed.erase(changed);
    }
  }
}

void run_to_its_end(const Command& command, const SupervisorPipes& pipes, pid_t parent) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  setpgid(0, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) _exit(1);

  base::Pipe permission;
  const pid_t child = fork();
  if (child == 0) execute(command, pipes, permission);
  if (child < 0) give_up(pipes, Exit::Kind::not_started);
  std::optional<isolation::Tracer> tracer;
  if (command.isolation) {
    if (!isolation::Tracer::attach(child)) give_up(pipes, Exit::Kind::not_isolated);
    tracer.emplace(*command.isolation);
    if (write(permission.writing.get(), "", 1) != 1) give_up(pipes, Exit::Kind::not_started);
  }
  Descendants descendants(child, tracer ? &*tracer : nullptr);
  const std::optional<int> status = descendants.wait_for_command(signals);
  if (status) descendants.let_orphans_finish(signals);
  kill_descendants();
  if (tracer) tracer->finish();
  if (status && WIFEXITED(*status)) tell(pipes.verdict, {Exit::Kind::exited, WEXITSTATUS(*status)});
  if (status && WIFSIGNALED(*status)) tell(pipes.verdict, {Exit::Kind::signalled, WTERMSIG(*status)});
}

}  // namespace

void supervise(const Command& command, const SupervisorPipes& pipes, pid_t parent) noexcept {
  try {
    run_to_its_end(command, pipes, parent);
  } catch (...) {
    give_up(pipes, Exit::Kind::not_started);  // a forked child must not unwind into its parent's code
  }
  _exit(0);
}

}  // namespace samebits::runner
