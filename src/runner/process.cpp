#include "src/runner/process.h"

#include <fmt/format.h>
#include <poll.h>
#include <sched.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <list>

#include "base/descriptor.h"
#include "src/runner/console.h"
#include "src/runner/input_feed.h"
#include "src/runner/supervisor.h"

namespace samebits::runner {
namespace {

constexpr std::size_t kLastOutputBytes = 4096;
constexpr std::size_t kLastOutputLines = 20;
constexpr int kTimeoutCheckMilliseconds = 50;

std::string last_lines(std::string text) {
  text.erase(text.find_last_not_of("\r\n") + 1);
  std::size_t start = text.size();
  for (std::size_t lines = 0; lines < kLastOutputLines; ++lines) {
    start = start == 0 ? std::string::npos : text.rfind('\n', start - 1);
    if (start == std::string::npos) return text;
  }
  return text.substr(start + 1);
}

// While it lives, the signals that would end this process arrive through a descriptor instead.
class Interruptions {
 public:
  Interruptions() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&signals, number);
    }
    descriptor_ =
        base::Descriptor(base::checked(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "cannot watch for signals"));
    sigprocmask(SIG_BLOCK, &signals, &previous_);
  }
  ~Interruptions() { sigprocmask(SIG_SETMASK, &previous_, nullptr); }

  int descriptor() const { return descriptor_.get(); }

  void throw_if_any() const {
    signalfd_siginfo info{};
    if (read(descriptor_.get(), &info, sizeof info) > 0) throw Interrupted(static_cast<int>(info.ssi_signo));
  }

 private:
  base::Descriptor descriptor_;
  sigset_t previous_{};
};

class Process {
 public:
  Process(std::size_t job, const Command& command)
      : job_(job), timeout_(command.timeout), echo_(command.echo), observer_(command.observer) {
    base::Pipe output;
    base::Pipe errors;
    base::Pipe verdict;
    // One pipe keeps the two streams in order, where they need not stay apart.
    const base::Pipe& for_output = echo_ == Echo::pass_through ? output : errors;
    if (command.input == Input::replayed) input_.emplace();
    const pid_t parent = getpid();
    supervisor_ = base::checked(fork(), "cannot start a process");
    if (supervisor_ == 0) {
      const int input = input_ ? input_->take_in_child() : STDIN_FILENO;
      supervise(command, {input, for_output.writing.get(), errors.writing.get(), verdict.writing.get()}, parent);
    }
    output_ = std::move(output.reading);
    errors_ = std::move(errors.reading);
    verdict_ = std::move(verdict.reading);
    for (const base::Descriptor* end : {&output_, &errors_, &verdict_}) fcntl(end->get(), F_SETFL, O_NONBLOCK);
  }

  ~Process() {
    if (echo_ != Echo::nothing) end_echo();
    if (verdict_.get() >= 0) stop();
    siginfo_t info{};
    waitid(P_PID, supervisor_, &info, WEXITED | WNOWAIT);
    // in case the supervisor itself was killed; until it is reaped, its id cannot be reused
    kill(-supervisor_, SIGKILL);
    waitpid(supervisor_, nullptr, 0);
  }

  std::size_t job() const { return job_; }

  void watch(std::vector<pollfd>& descriptors) const {
    for (const base::Descriptor* end : {&output_, &errors_, &verdict_}) descriptors.push_back({end->get(), POLLIN, 0});
    if (input_) descriptors.push_back(input_->awaited());
  }

  // Reads what has arrived. Returns the exit once the supervisor is gone.
  std::optional<Exit> advance() {
    if (input_) input_->advance();
    receive(verdict_, told_);
    const bool ended = verdict_.get() < 0;
    while (relay_output() && ended) continue;
    if (observer_) observer_(ended);
    if (ended) return exit();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started_;
    if (!timed_out_ && timeout_ && elapsed.count() > *timeout_) {
      timed_out_ = true;
      stop();
    }
    return std::nullopt;
  }

 private:
  // Appends what can be read at once, and closes `source` at its end.
  static void receive(base::Descriptor& source, std::string& text) {
    if (source.get() < 0) return;
    std::array<char, 1 << 16> buffer;
    const ssize_t count = read(source.get(), buffer.data(), buffer.size());
    if (count == 0) source.close();
    if (count > 0) text.append(buffer.data(), count);
  }

  bool relay(base::Descriptor& source, std::ostream& destination) {
    std::string text;
    receive(source, text);
    if (text.empty()) return false;
    if (echo_ != Echo::nothing) echo_output(destination, text);
    tail_ += text;
    if (tail_.size() > kLastOutputBytes) tail_.erase(0, tail_.size() - kLastOutputBytes);
    return true;
  }

  bool relay_output() {
    const bool had_output = relay(output_, std::cout);
    return relay(errors_, std::cerr) || had_output;
  }

  void stop() const {
    kill(supervisor_, SIGTERM);
    kill(supervisor_, SIGCONT);
  }

  Exit exit() const {
    SupervisorVerdict verdict{timed_out_ ? Exit::Kind::timed_out : Exit::Kind::signalled, SIGKILL};
    if (told_.size() >= sizeof verdict) std::memcpy(&verdict, told_.data(), sizeof verdict);
    return {verdict.kind, verdict.code, last_lines(tail_)};
  }

  std::size_t job_;
  std::optional<double> timeout_;
  Echo echo_;
  Observer observer_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  pid_t supervisor_ = 0;
  std::optional<InputFeed> input_;
  base::Descriptor output_;
  base::Descriptor errors_;
  base::Descriptor verdict_;
  std::string told_;
  std::string tail_;
  bool timed_out_ = false;
};

}  // namespace

std::string describe(const Exit& exit) {
  switch (exit.kind) {
    case Exit::Kind::exited:
      return fmt::format("exited with status {}", exit.code);
    case Exit::Kind::signalled:
      return fmt::format("was killed by signal {} ({})", exit.code, strsignal(exit.code));
    case Exit::Kind::timed_out:
      return "timed out; --timeout SECONDS sets the limit";
    case Exit::Kind::not_isolated:
      return fmt::format(
          "was not started, since your files cannot be protected from it here: ptrace or seccomp is refused ({}). "
          "--in-place runs it on the real files",
          std::strerror(exit.code));
    case Exit::Kind::not_started:
      break;
  }
  return fmt::format("could not be started: {}", std::strerror(exit.code));
}

void run_commands(std::size_t count, std::size_t slots, const std::function<std::optional<Command>(std::size_t)>& start,
                  const std::function<void(std::size_t, const Exit&)>& finish) {
  const Interruptions interruptions;
  std::list<Process> running;
  std::size_t next = 0;
  while (true) {
    for (; next < count && running.size() < slots; ++next) {
      if (const std::optional<Command> command = start(next)) running.emplace_back(next, *command);
    }
    if (running.empty()) return;

    std::vector<pollfd> descriptors{{interruptions.descriptor(), POLLIN, 0}};
    for (const Process& process : running) process.watch(descriptors);
    poll(descriptors.data(), descriptors.size(), kTimeoutCheckMilliseconds);
    interruptions.throw_if_any();
    running.remove_if([&](Process& process) {
      const std::optional<Exit> exit = process.advance();
      if (exit) finish(process.job(), *exit);
      return exit.has_value();
    });
  }
}

Exit run_command(const Command& command) {
  Exit result;
  run_commands(
      1, 1, [&](std::size_t) { return command; }, [&](std::size_t, const Exit& exit) { result = exit; });
  return result;
}

std::size_t available_processors() {
  cpu_set_t processors;
  return sched_getaffinity(0, sizeof processors, &processors) == 0 ? CPU_COUNT(&processors) : 1;
}

std::string own_executable() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace samebits::runner
