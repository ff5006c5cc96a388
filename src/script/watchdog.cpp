#include "src/script/watchdog.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cmath>

#include "audit/trace/writer.h"
#include "ops/memory_limits.h"

namespace samebits::script {
namespace {

constexpr double kTickSeconds = 0.02;
constexpr double kNeverSeconds = 1e9;
// Lua has had this many ticks to reach its next instruction. It is then inside a C function, and its stack at rest.
constexpr int kPatientTicks = 3;

std::atomic<Watchdog*> active_watchdog = nullptr;

timespec timespec_of(double seconds) {
  const double whole = std::floor(seconds);
  return {static_cast<time_t>(whole), std::clamp(std::lround((seconds - whole) * 1e9), 1L, 999'999'999L)};
}

// /proc/self/statm reads "SIZE RESIDENT ...", in pages.
std::size_t resident_pages(int statm) {
  std::array<char, 64> text{};
  const char* end = text.data() + std::max<ssize_t>(0, pread(statm, text.data(), text.size(), 0));
  const char* space = std::find<const char*>(text.data(), end, ' ');
  std::size_t pages = 0;
  if (space != end) std::from_chars(space + 1, end, pages);
  return pages;
}

}  // namespace

Watchdog::Watchdog(lua_State* lua, Host& host)
    : lua_(lua),
      host_(host),
      out_of_time_{kExitOutOfTime, fmt::format("timed out after {:g} s; --timeout SECONDS sets the limit",
                                               host.options.timeout.value_or(0))},
      out_of_memory_{kExitOutOfMemory,
                     fmt::format("out of memory: the run holds more than {}; --max-memory SIZE sets the limit",
                                 ops::size_text(host.most_memory()))},
      most_pages_(host.most_memory() / sysconf(_SC_PAGESIZE)) {
  if (!host.options.overrun_note) return;
  statm_ = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
  active_watchdog = this;
  struct sigaction action {};
  action.sa_handler = &on_tick;
  action.sa_flags = SA_RESTART;
  sigaction(SIGALRM, &action, nullptr);
  // Memory is watched by this thread's processor time, so that a driver's waits are not interrupted.
  start_timer(CLOCK_THREAD_CPUTIME_ID, kTickSeconds, kTickSeconds);
  const double timeout = host.options.timeout.value_or(kNeverSeconds);
  if (timeout < kNeverSeconds) start_timer(CLOCK_MONOTONIC, timeout, kTickSeconds);
}

Watchdog::~Watchdog() {
  active_watchdog = nullptr;
  for (timer_t timer : timers_) timer_delete(timer);
  lua_sethook(lua_, nullptr, 0, 0);
  if (statm_ >= 0) close(statm_);
}

// Without a timer, the parent process still ends a run that takes too long.
void Watchdog::start_timer(clockid_t clock, double first, double interval) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = SIGALRM;
  // glibc 2.36 has no name sigev_notify_thread_id for this field, and glibc 2.28 has no gettid().
  event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
  timer_t timer = nullptr;
  if (timer_create(clock, &event, &timer) != 0) return;
  timers_.push_back(timer);
  const itimerspec times{timespec_of(interval), timespec_of(first)};
  timer_settime(timer, 0, &times, nullptr);
}

const Watchdog::Overrun* Watchdog::find_overrun() const {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started_;
  if (elapsed.count() >= host_.options.timeout.value_or(kNeverSeconds)) return &out_of_time_;
  return resident_pages(statm_) > most_pages_ ? &out_of_memory_ : nullptr;
}

void Watchdog::on_tick(int /*signal*/) {
  Watchdog* self = active_watchdog;
  if (self == nullptr) return;
  const int saved_errno = errno;
  if (self->overrun_ == nullptr) self->overrun_ = self->find_overrun();
  errno = saved_errno;
  if (self->overrun_ == nullptr) return;
  if (self->ticks_since_overrun_++ == kPatientTicks) self->end_process(self->lua_);
  lua_sethook(self->lua_, &on_instruction, LUA_MASKCOUNT, 1);
}

void Watchdog::on_instruction(lua_State* lua, lua_Debug* /*debug*/) {
  const Watchdog* self = active_watchdog.exchange(nullptr);
  if (self == nullptr) return;
  try {
    self->host_.journal.flush();
  } catch (const trace::Error&) {
    // The trace is cut short either way.
  }
  self->end_process(lua);
}

// Runs in a signal handler, so it allocates nothing.
void Watchdog::end_process(lua_State* lua) const {
  const Position position = host_.sources.running_position(lua);
  std::array<char, 16> digits{};
  const std::string_view line(digits.data(), std::to_chars(digits.begin(), digits.end(), position.line).ptr);
  const auto& note = host_.options.overrun_note;
  const int file = note ? open(note->c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666) : -1;
  for (const std::string_view part :
       std::array<std::string_view, 5>{line, "\n", overrun_->cause, "\n", position.file}) {
    if (::write(file, part.data(), part.size()) < 0) break;
  }
  _exit(overrun_->exit_status);
}

}  // namespace samebits::script
