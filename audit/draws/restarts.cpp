#include "audit/draws/restarts.h"

#include <algorithm>
#include <iterator>

namespace samebits::audit {
namespace {

// A program may train twice with one seed to check itself. Three identical trials are an ensemble or a study whose seed
// never changed.
constexpr int kFewestCopies = 3;

}  // namespace

void Restarts::see(Cursor& cursor, const Process& process, const trace::Event& event) {
  if (const auto* write = std::get_if<trace::Write>(&event)) {
    if (process.python && !write->incidental) see_write(*write, cursor.step());
  } else if (std::holds_alternative<trace::Trial>(event)) {
    trials_.push_back({.step = cursor.step()});
  } else if (const auto* checkpoint = std::get_if<trace::Checkpoint>(&event)) {
    see_checkpoint(cursor, process, *checkpoint);
  } else if (const auto* file = std::get_if<trace::File>(&event); file != nullptr && !process.helper) {
    Job& job = jobs_[&process];
    (file->written ? job.written : job.read).insert(file->path);
  }
}

void Restarts::see_write(const trace::Write& write, std::int64_t step) {
  // If an older optimizer is still stepping, the newer ones train beside it, as a critic does, and are not new trials.
  if (write.optimizer != 0) {
    const std::int64_t first = first_updates_.try_emplace(write.optimizer, step).first->second;
    while (trials_.back().step > first) trials_.pop_back();
  }
  trials_.back().writes = mix(trials_.back().writes, write.value.digest);
}

void Restarts::see_checkpoint(Cursor& cursor, const Process& process, const trace::Checkpoint& checkpoint) {
  const auto weights = checkpoint.state.find("weights");
  const bool known = process.python && weights != checkpoint.state.end();
  if (!checkpoint.restored) {
    if (known) saved_after_[weights->second] = checkpoint.step;
  } else if (process.python && cursor.step() <= 0) {
    jobs_[&process].restored_at = &cursor.place(checkpoint.site);
  } else {
    const auto saved = known ? saved_after_.find(weights->second) : saved_after_.end();
    restores_.try_emplace(cursor.step(), Restore{&cursor.place(checkpoint.site),
                                                 saved == saved_after_.end() ? cursor.step() : saved->second});
  }
}

void Restarts::end_trace() {
  std::unordered_map<std::uint64_t, int> copies;
  for (const Trial& trial : trials_) ++copies[trial.writes];
  for (const Trial& trial : trials_) {
    std::uint64_t& number = starts_[trial.step];
    if (copies[trial.writes] >= kFewestCopies) number = trial.writes;
  }
  trials_ = {Trial()};
  first_updates_.clear();
  saved_after_.clear();
}

bool Restarts::may_repeat(std::int64_t earlier, std::int64_t later) const {
  if (earlier == later) return false;
  const auto one = std::prev(starts_.upper_bound(earlier));
  const auto other = std::prev(starts_.upper_bound(later));
  if (one != other) return one->second == 0 || one->second != other->second || earlier < 0 || earlier == one->first;
  // A trial's first step also holds the draws that the previous trial made after its last update.
  if (earlier == one->first) return true;
  return std::any_of(restores_.lower_bound(earlier), restores_.upper_bound(later), [&](const auto& entry) {
    const std::int64_t last_kept = entry.second.last_kept_step;
    return last_kept + 1 < entry.first && last_kept < earlier;
  });
}

const Place* Restarts::restore_between(std::int64_t earlier, std::int64_t later) const {
  const auto restore = restores_.upper_bound(earlier);
  return restore != restores_.end() && restore->first <= later ? restore->second.place : nullptr;
}

const Place* Restarts::continuation(const Process& first, const Process& job) const {
  const auto before = jobs_.find(&first);
  const auto after = jobs_.find(&job);
  if (before == jobs_.end() || after == jobs_.end() || before->second.restored_at != nullptr ||
      after->second.restored_at == nullptr) {
    return nullptr;
  }
  const std::set<std::string>& written = before->second.written;
  const bool linked = std::any_of(written.begin(), written.end(),
                                  [&](const std::string& path) { return after->second.read.contains(path); });
  return linked ? after->second.restored_at : nullptr;
}

}  // namespace samebits::audit
