// Tells the user which run an audit is at, the step of that run, and the time left.
//
// The first run that takes all its steps is the measure for the others. The time left in a run comes from its own pace,
// and each planned run counts as the average of those so far. An audit adds runs when it finds a difference, so the
// estimate can grow. Where there is nothing to estimate from, the line says so.
#pragma once

#include <chrono>
#include <list>
#include <set>

#include "src/runner/options.h"
#include "src/runner/process.h"
#include "src/runner/step_watch.h"

namespace samebits::runner {

struct RunToWatch {
  std::string purpose;
  std::filesystem::path traces;       // a file or a folder
  bool of_scenario = false;           // a scenario announces a step at its start, and a program at its end
  std::optional<std::int64_t> steps;  // for a run that is stopped early
};

class Progress {
 public:
  Progress(std::string target, const RunSettings& settings);
  Progress(const Progress&) = delete;

  void set_target(std::string target) { target_ = std::move(target); }

  // Says that at least `count` runs with this purpose are still to begin.
  void expect(std::string_view purpose, std::size_t count = 1);
  // Says that the expected runs with this purpose will not be made.
  void cancel(std::string_view purpose) { expected_.erase(std::string(purpose)); }
  // Says that all the runs that can be foreseen have been expected. Until then the figures are lower bounds.
  void close_plan() { plan_closed_ = true; }

  // Gives the observer for the run's command.
  Observer begin(RunToWatch run);

 private:
  using Clock = std::chrono::steady_clock;

  struct Sample {
    std::int64_t steps = 0;  // finished
    double seconds = 0;      // since the run began
  };

  struct Watched {
    RunToWatch run;
    std::size_t number = 0;
    StepWatch watch;
    Clock::time_point began = Clock::now();
    std::optional<Sample> first;
    std::optional<Sample> latest;
  };

  static void sample(Watched& watched);
  void tick();
  void end(std::list<Watched>::iterator watched);
  std::optional<std::int64_t> steps_of(const Watched& watched) const;
  std::optional<double> seconds_left_in(const Watched& watched) const;
  std::string time_left() const;
  std::string line() const;

  std::string target_;
  std::optional<std::int64_t> max_steps_;
  std::multiset<std::string> expected_;
  bool plan_closed_ = false;
  std::size_t begun_ = 0;
  std::list<Watched> running_;  // the oldest first

  // Of the runs that were not stopped early.
  std::size_t whole_runs_ = 0;
  double whole_seconds_ = 0;
  std::optional<std::int64_t> whole_steps_;
  double seconds_after_steps_ = 0;  // evaluation, saving and shutdown

  Clock::time_point began_ = Clock::now();
  Clock::time_point last_tick_ = began_;
  Clock::time_point last_logged_ = began_;
};

}  // namespace samebits::runner
