#include "src/runner/supervisor.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace samebits::runner {
namespace {

// Workers may still be closing their traces when the command itself has ended.
constexpr std::chrono::seconds kGrace(2);
constexpr timespec kGracePoll{0, 20'000'000};

void tell(int descriptor, const SupervisorVerdict& verdict) {
  if (write(descriptor, &verdict, sizeof verdict) < 0) _exit(1);
}

[[noreturn]] void execute(const Command& command, const SupervisorPipes& pipes) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (!command.inherit_input || isatty(STDIN_FILENO) != 0) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(pipes.output, STDOUT_FILENO);
  dup2(pipes.errors, STDERR_FILENO);
  for (const auto& [name, value] : command.environment) setenv(name.c_str(), value.c_str(), 1);

  std::vector<std::string> arguments = command.arguments;
  std::vector<char*> argv(arguments.size() + 1);
  for (std::size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
  execvp(argv[0], argv.data());
  tell(pipes.verdict, {Exit::Kind::not_started, errno});
  _exit(1);
}

// The wait status of `child`, or nothing when told to stop first.
std::optional<int> wait_for(pid_t child, const sigset_t& signals) {
  while (true) {
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child) return status;
    }
    if (sigwaitinfo(&signals, nullptr) == SIGTERM) return std::nullopt;
  }
}

bool has_children() {
  pid_t ended = 0;
  while ((ended = waitpid(-1, nullptr, WNOHANG)) > 0) continue;
  return ended == 0;
}

void let_orphans_finish(const sigset_t& signals) {
  const auto deadline = std::chrono::steady_clock::now() + kGrace;
  while (has_children() && std::chrono::steady_clock::now() < deadline) {
    if (sigtimedwait(&signals, nullptr, &kGracePoll) == SIGTERM) return;
  }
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

// Each round makes the next generation our children.
void kill_descendants() {
  while (has_children()) {
    std::vector<pid_t> killed;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", error)) {
      const pid_t pid = std::atoi(entry.path().filename().c_str());
      if (pid > 0 && parent_of(entry.path()) == getpid() && kill(pid, SIGKILL) == 0) killed.push_back(pid);
    }
    if (killed.empty()) return;
    for (const pid_t pid : killed) waitpid(pid, nullptr, 0);
  }
}

}  // namespace

void supervise(const Command& command, const SupervisorPipes& pipes, pid_t parent) noexcept {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  std::signal(SIGCHLD, SIG_DFL);
  setpgid(0, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (getppid() != parent) _exit(1);

  const pid_t child = fork();
  if (child == 0) execute(command, pipes);
  if (child < 0) {
    tell(pipes.verdict, {Exit::Kind::not_started, errno});
    _exit(1);
  }
  const std::optional<int> status = wait_for(child, signals);
  if (status) let_orphans_finish(signals);
  kill_descendants();
  if (status && WIFEXITED(*status)) tell(pipes.verdict, {Exit::Kind::exited, WEXITSTATUS(*status)});
  if (status && WIFSIGNALED(*status)) tell(pipes.verdict, {Exit::Kind::signalled, WTERMSIG(*status)});
  _exit(0);
}

}  // namespace samebits::runner
