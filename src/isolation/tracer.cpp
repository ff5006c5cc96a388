#include "src/isolation/tracer.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>

#include "src/isolation/failure.h"

namespace samebits::isolation {
namespace {

constexpr int kLeavingCall = SIGTRAP | 0x80;
constexpr SystemCall kMapScratch{
    SYS_mmap, {0, PATH_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, static_cast<std::uint64_t>(-1), 0}};

}  // namespace

bool Tracer::attach(pid_t child) {
  constexpr long kOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                            PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
  return ptrace(PTRACE_SEIZE, child, nullptr, kOptions) == 0;
}

void Tracer::handle(pid_t thread, int status) {
  if (!WIFSTOPPED(status)) {
    threads_.erase(thread);
    return;
  }
  const int event = status >> 16;
  long signal = 0;
  try {
    if (event == PTRACE_EVENT_SECCOMP) {
      enter_call(thread);
    } else if (WSTOPSIG(status) == kLeavingCall) {
      leave_call(thread);
    } else if (event == PTRACE_EVENT_EXEC) {
      unsigned long former_id = 0;  // a thread that calls exec takes over the id of its process
      ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &former_id);
      threads_.erase(static_cast<pid_t>(former_id));
      threads_.erase(thread);
    } else if (event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP) {
      ptrace(PTRACE_LISTEN, thread, nullptr, nullptr);  // job control: it stays stopped until SIGCONT
      return;
    } else if (event == 0) {
      signal = WSTOPSIG(status);
    }
  } catch (const Failure&) {
    kill(thread, SIGKILL);  // either it is already dying, or it would make its call unchanged
  }
  ptrace(threads_[thread].changed ? PTRACE_SYSCALL : PTRACE_CONT, thread, nullptr, signal);
}

void Tracer::enter_call(pid_t id) {
  ThreadState& state = threads_[id];
  Thread thread(id);
  Decision decision = translator_.decide(thread);
  if (decision.argument && decision.argument->bytes.size() > PATH_MAX) decision = {.result = -ENAMETOOLONG};
  if (!decision.call) {
    if (decision.result) thread.skip_call(*decision.result);
    return;
  }
  // The path cannot go on the stack, since a goroutine's may have no room. So first replace the call with an mmap of
  // scratch memory, and then repeat it.
  if (decision.argument && state.scratch == 0) {
    state.changed = {thread, {}, true};
    thread.replace_call(kMapScratch);
    return;
  }
  SystemCall call = *decision.call;
  if (decision.argument) {
    thread.write(state.scratch, decision.argument->bytes);
    call.arguments.at(decision.argument->index) = state.scratch;
  }
  state.changed = {thread, std::move(decision)};
  thread.replace_call(call);
}

void Tracer::leave_call(pid_t id) {
  ThreadState& state = threads_[id];
  const std::optional<Changed> changed = std::exchange(state.changed, std::nullopt);
  if (!changed) return;
  Thread thread(id);
  const long result = thread.result();
  const Decision& decision = changed->decision;
  if (result < 0) {
    thread.finish_call(changed->entered, result);
  } else if (changed->maps_scratch) {
    state.scratch = result;
    thread.repeat_call(changed->entered);
  } else {
    if (decision.patch) thread.write(decision.patch->address, decision.patch->bytes);
    thread.finish_call(changed->entered, decision.result.value_or(result));
  }
}

}  // namespace samebits::isolation
