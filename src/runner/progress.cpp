#include "src/runner/progress.h"

#include <fmt/format.h>

#include <cmath>

#include "src/runner/console.h"

namespace samebits::runner {
namespace {

constexpr double kSecondsBetweenTicks = 0.25;
// A log gets its lines further apart as the audit goes on.
constexpr double kLeastSecondsBetweenLogLines = 5;
constexpr double kMostSecondsBetweenLogLines = 60;

double seconds_since(std::chrono::steady_clock::time_point then) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - then).count();
}

std::string rough_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::max(seconds, 1.0));
  if (seconds < 100 * 60) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

}  // namespace

Progress::Progress(std::string target, const RunSettings& settings)
    : target_(std::move(target)), max_steps_(settings.max_steps) {}

void Progress::expect(std::string_view purpose, std::size_t count) {
  while (expected_.count(std::string(purpose)) < count) expected_.emplace(purpose);
}

Observer Progress::begin(RunToWatch run) {
  if (const auto planned = expected_.find(run.purpose); planned != expected_.end()) expected_.erase(planned);
  StepWatch watch(run.traces);
  const auto watched = running_.insert(running_.end(), Watched{std::move(run), ++begun_, std::move(watch)});
  show_progress(line());
  return [this, watched](bool ended) { ended ? end(watched) : tick(); };
}

void Progress::sample(Watched& watched) {
  const std::int64_t steps = watched.watch.latest().value_or(0);
  if (steps <= watched.latest.value_or(Sample()).steps) return;
  watched.latest = {steps, seconds_since(watched.began)};
  if (!watched.first) watched.first = watched.latest;
}

void Progress::tick() {
  if (seconds_since(last_tick_) < kSecondsBetweenTicks) return;
  last_tick_ = Clock::now();
  for (Watched& watched : running_) sample(watched);
  show_progress(line());
  const double pause = std::clamp(seconds_since(began_) / 4, kLeastSecondsBetweenLogLines, kMostSecondsBetweenLogLines);
  if (seconds_since(last_logged_) >= pause && log_progress(line())) last_logged_ = Clock::now();
}

void Progress::end(std::list<Watched>::iterator watched) {
  if (!watched->run.steps) {
    if (whole_runs_++ == 0) {
      sample(*watched);
      if (const std::optional<Sample>& last = watched->latest) {
        whole_steps_ = last->steps + (watched->run.of_scenario && last->steps < INT64_MAX ? 1 : 0);
        seconds_after_steps_ = seconds_since(watched->began) - last->seconds;
      }
    }
    whole_seconds_ += seconds_since(watched->began);
  }
  running_.erase(watched);
}

std::optional<std::int64_t> Progress::steps_of(const Watched& watched) const {
  std::optional<std::int64_t> steps;
  for (const std::optional<std::int64_t>& limit : {watched.run.steps, max_steps_, whole_steps_}) {
    if (limit) steps = std::min(steps.value_or(*limit), *limit);
  }
  return steps && *steps >= watched.latest.value_or(Sample()).steps ? steps : std::nullopt;
}

std::optional<double> Progress::seconds_left_in(const Watched& watched) const {
  const double elapsed = seconds_since(watched.began);
  const std::optional<std::int64_t> steps = steps_of(watched);
  std::optional<double> duration;
  if (steps && watched.first && watched.latest && watched.latest->steps > watched.first->steps) {
    const Sample& latest = *watched.latest;
    const double pace =
        (latest.seconds - watched.first->seconds) / static_cast<double>(latest.steps - watched.first->steps);
    duration = latest.seconds + pace * static_cast<double>(*steps - latest.steps) + seconds_after_steps_;
  } else if (whole_runs_ > 0) {
    duration = whole_seconds_ / static_cast<double>(whole_runs_);
  }
  // A run that is well past its estimate may have hung.
  if (!duration || elapsed > 1.25 * *duration + 1) return std::nullopt;
  return std::max(0.0, *duration - elapsed);
}

std::string Progress::time_left() const {
  double longest = 0;
  double seconds_of_runs = whole_seconds_;
  for (const Watched& watched : running_) {
    const std::optional<double> left = seconds_left_in(watched);
    if (!left) return "time left unknown";
    longest = std::max(longest, *left);
    seconds_of_runs += seconds_since(watched.began) + *left;
  }
  const double average = seconds_of_runs / static_cast<double>(whole_runs_ + running_.size());
  const double turns = std::ceil(static_cast<double>(expected_.size()) / static_cast<double>(running_.size()));
  // The program may end before --max-steps, so until one run has ended this is no lower bound.
  const bool is_least = !plan_closed_ && whole_runs_ > 0;
  return fmt::format("{} {} left", is_least ? "at least" : "about", rough_duration(longest + turns * average));
}

std::string Progress::line() const {
  const Watched& oldest = running_.front();
  std::string text = fmt::format("{}: run {} of {}{} ({})", target_, oldest.number, begun_ + expected_.size(),
                                 plan_closed_ ? "" : "+", oldest.run.purpose);
  if (oldest.latest) {
    text += fmt::format(", step {}", oldest.latest->steps);
    const bool may_end_sooner = whole_runs_ == 0;
    if (const auto steps = steps_of(oldest)) text += fmt::format(" of {}{}", may_end_sooner ? "at most " : "", *steps);
  }
  return text + ", " + time_left();
}

}  // namespace samebits::runner
