// Runs commands as child processes that cannot outlive this one.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "src/isolation/places.h"

namespace samebits::runner {

enum class Echo : std::uint8_t { nothing, to_stderr, pass_through };

// A terminal is never passed on as input: a process in a background group is stopped when it reads one.
enum class Input : std::uint8_t { none, inherited, replayed };

using Environment = std::map<std::string, std::string>;

// Is called many times a second while a command runs, and once when it has ended.
using Observer = std::function<void(bool ended)>;

struct Command {
  std::vector<std::string> arguments;  // the first is looked up on PATH
  Environment environment;             // added to this process's own
  std::optional<double> timeout;       // seconds
  Echo echo = Echo::nothing;
  Input input = Input::none;
  std::optional<isolation::Places> isolation;  // keeps the command from changing the real files
  Observer observer;
};

struct Exit {
  enum class Kind : std::uint8_t { exited, signalled, timed_out, not_started, not_isolated };
  Kind kind = Kind::exited;
  int code = 0;  // the exit status, the signal or errno
  std::string last_output;

  bool succeeded() const { return kind == Kind::exited && code == 0; }
};

// "exited with status 1", "was killed by signal 11 (Segmentation fault)"
std::string describe(const Exit& exit);

// SIGINT, SIGTERM or SIGHUP came while commands ran. They and their descendants have been ended.
struct Interrupted : std::runtime_error {
  explicit Interrupted(int number) : std::runtime_error("interrupted"), signal(number) {}
  int signal;
};

// Runs jobs 0 to count-1 in order, up to `slots` at once. `start` may skip a job by giving nothing.
// The caller must have no other threads, since this forks.
void run_commands(std::size_t count, std::size_t slots, const std::function<std::optional<Command>(std::size_t)>& start,
                  const std::function<void(std::size_t, const Exit&)>& finish);

Exit run_command(const Command& command);

// How many processors this process may use.
std::size_t available_processors();

// The real path of the running binary.
std::string own_executable();

}  // namespace samebits::runner
