#include "src/isolation/thread.h"

#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <climits>

#include "src/isolation/failure.h"

namespace samebits::isolation {
namespace {

#if defined(__x86_64__)
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_X86_64;
auto argument_registers(auto& all) { return std::array{&all.rdi, &all.rsi, &all.rdx, &all.r10, &all.r8, &all.r9}; }
auto& number_register(auto& all) { return all.orig_rax; }
auto& result_register(auto& all) { return all.rax; }
void set_number(pid_t /*thread*/, user_regs_struct& all, long number) { all.orig_rax = number; }
void step_back(user_regs_struct& all) {
  all.rax = all.orig_rax;
  all.rip -= 2;
}
#elif defined(__aarch64__)
constexpr std::uint32_t kArchitecture = AUDIT_ARCH_AARCH64;
auto argument_registers(auto& all) {
  return std::array{&all.regs[0], &all.regs[1], &all.regs[2], &all.regs[3], &all.regs[4], &all.regs[5]};
}
auto& number_register(auto& all) { return all.regs[8]; }
auto& result_register(auto& all) { return all.regs[0]; }
void set_number(pid_t thread, user_regs_struct& /*all*/, long number) {
  int value = static_cast<int>(number);
  iovec span{&value, sizeof value};
  or_fail(ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &span));
}
void step_back(user_regs_struct& all) { all.pc -= 4; }
#else
#error "src/isolation/thread.cpp needs this processor's registers"
#endif

constexpr std::size_t kSmallestPage = 4096;

iovec remote_span(std::uint64_t address, std::size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr): another process's address
}

}  // namespace

Thread::Thread(pid_t id) : id_(id) {
  iovec span{&registers_, sizeof registers_};
  or_fail(ptrace(PTRACE_GETREGSET, id_, NT_PRSTATUS, &span));
}

SystemCall Thread::call() const {
  SystemCall call{static_cast<long>(number_register(registers_))};
  for (std::size_t i = 0; i < call.arguments.size(); ++i) call.arguments[i] = *argument_registers(registers_)[i];
  return call;
}

void Thread::replace_call(const SystemCall& call) {
  for (std::size_t i = 0; i < call.arguments.size(); ++i) *argument_registers(registers_)[i] = call.arguments[i];
  set_number(id_, registers_, call.number);
  store_registers();
}

void Thread::skip_call(long result) {
  set_number(id_, registers_, -1);
  result_register(registers_) = result;
  store_registers();
}

long Thread::result() const { return static_cast<long>(result_register(registers_)); }

void Thread::finish_call(const Thread& entered, long result) {
  registers_ = entered.registers_;
  result_register(registers_) = result;
  store_registers();
}

void Thread::repeat_call(const Thread& entered) {
  registers_ = entered.registers_;
  step_back(registers_);
  store_registers();
}

void Thread::store_registers() {
  iovec span{&registers_, sizeof registers_};
  or_fail(ptrace(PTRACE_SETREGSET, id_, NT_PRSTATUS, &span));
}

std::string Thread::read(std::uint64_t address, std::size_t size) const {
  std::string bytes(size, '\0');
  const iovec local{bytes.data(), size};
  const iovec remote = remote_span(address, size);
  if (or_fail(process_vm_readv(id_, &local, 1, &remote, 1, 0)) != static_cast<ssize_t>(size)) throw Failure{EFAULT};
  return bytes;
}

// Reads page by page, since the page after the path's end may not be mapped.
std::string Thread::read_path(std::uint64_t address) const {
  std::string path;
  while (path.size() < PATH_MAX) {
    const std::uint64_t next = address + path.size();
    const std::string part = read(next, kSmallestPage - next % kSmallestPage);
    const std::size_t end = part.find('\0');
    path.append(part, 0, end);
    if (end != std::string::npos) return path;
  }
  throw Failure{ENAMETOOLONG};
}

void Thread::write(std::uint64_t address, std::string_view bytes) const {
  const iovec local{const_cast<char*>(bytes.data()), bytes.size()};
  const iovec remote = remote_span(address, bytes.size());
  if (or_fail(process_vm_writev(id_, &local, 1, &remote, 1, 0)) != static_cast<ssize_t>(bytes.size())) {
    throw Failure{EFAULT};
  }
}

std::uint32_t native_architecture() { return kArchitecture; }

}  // namespace samebits::isolation
