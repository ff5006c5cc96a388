// The registers and the memory of a thread that ptrace has stopped in a system call.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <array>
#include <cstdint>
#include <string>

namespace samebits::isolation {

struct SystemCall {
  long number = 0;
  std::array<std::uint64_t, 6> arguments{};
};

// Its functions throw Failure.
class Thread {
 public:
  explicit Thread(pid_t id);

  pid_t id() const { return id_; }

  // For a thread that is entering a call.
  SystemCall call() const;
  void replace_call(const SystemCall& call);
  void skip_call(long result);

  // For a thread that is leaving a call. Apart from the result, the program expects its registers as they were in
  // `entered`.
  long result() const;
  void finish_call(const Thread& entered, long result);
  void repeat_call(const Thread& entered);

  std::string read(std::uint64_t address, std::size_t size) const;
  std::string read_path(std::uint64_t address) const;
  void write(std::uint64_t address, std::string_view bytes) const;

 private:
  void store_registers();

  pid_t id_;
  user_regs_struct registers_{};
};

// The AUDIT_ARCH_ value of the calls that Thread understands.
std::uint32_t native_architecture();

}  // namespace samebits::isolation
