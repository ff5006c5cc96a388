// Ends the process when a script runs too long or the process grows too large, and notes the script's line.
//
// It works by timers and a signal, so it also ends a run that is stuck in a graph's loop, a pattern match or a driver.
// A thread would do too, but would make every allocation and reference count of the run atomic.
#pragma once

#include <array>
#include <chrono>
#include <csignal>
#include <ctime>

#include "src/script/host.h"

namespace samebits::script {

// There is one at a time, on the thread that runs the script. Without RunOptions::overrun_note it does nothing.
class Watchdog {
 public:
  Watchdog(lua_State* lua, Host& host);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

 private:
  struct Overrun {
    int exit_status;
    std::string cause;
  };

  static void on_tick(int signal);
  static void on_instruction(lua_State* lua, lua_Debug* debug);
  void start_timer(clockid_t clock, double first, double interval);
  const Overrun* find_overrun() const;
  [[noreturn]] void end_process(lua_State* lua) const;

  lua_State* lua_;
  Host& host_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  Overrun out_of_time_;
  Overrun out_of_memory_;
  std::size_t most_pages_;
  int statm_ = -1;
  std::vector<timer_t> timers_;
  const Overrun* overrun_ = nullptr;
  int ticks_since_overrun_ = 0;
};

}  // namespace samebits::script
