// What an audit has concluded so far. It keeps one finding per cause, and knows which differences those explain. A
// cause is a string key: findings that are added under the same key are merged.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>

#include "audit/findings/analysis.h"
#include "audit/read/experiments.h"

namespace samebits::audit {

// The key for a cause that belongs to one rule at one line.
std::string cause_at(std::string_view rule, const Location& location);

// The cause of results that depend on the time, whether through a seed or not.
inline constexpr std::string_view kClockCause = "the clock";

// Something seen in one run that is a fault only if it turns out to change the results.
enum class Suspect : std::uint8_t { stale_file, unseeded, shared_generator, racing_draws, shared_state };

class Ledger {
 public:
  explicit Ledger(Experiments& experiments) : experiments_(experiments) {}

  Experiments& experiments() { return experiments_; }

  // Each cause keeps the first of its most severe findings. Any other only adds its location, if `also` gives a note
  // for it.
  void add(const std::string& cause, Finding finding, const std::string& also = "");
  // Makes the finding of `known` stand for `cause` too.
  void alias(const std::string& cause, const std::string& known) { causes_[cause] = find(known); }
  Finding* find(const std::string& cause);
  void not_checked(std::string what, std::string why);
  void request_probe(const ProbeRequest& request);

  void suspect(Suspect kind, std::string cause, Finding finding);
  bool suspects(Suspect kind) const { return suspects_.contains(kind); }
  // Turns the suspects of this kind into findings. Returns false if there are none.
  bool attribute(Suspect kind);

  // Records that a difference which starts at this op is the consequence of a finding.
  void explain(const Place& place);
  void explain_kernel(const std::string& op);
  bool explains(const Place& place) const;

  // Records that a finding affects the run's values from this step on, in ways that cannot be traced.
  void taint(std::size_t run, std::int64_t step);
  bool tainted(std::size_t run, std::int64_t step) const;

  // Records that this place differs on a plain rerun, so that no other factor is blamed for it.
  void note_unsteady(const Place& place) { unsteady_.insert(&place); }
  bool is_unsteady(const Place& place) const { return unsteady_.contains(&place); }

  // Records that the run's script error is the consequence of a finding.
  void explain_failure(std::size_t run);

  Analysis close(bool cut_short);

 private:
  Experiments& experiments_;
  std::deque<Finding> findings_;
  std::map<std::string, Finding*> causes_;
  std::multimap<Suspect, std::pair<std::string, Finding>> suspects_;
  std::vector<NotChecked> not_checked_;
  std::set<std::pair<std::string, std::string>> known_gaps_;
  std::vector<ProbeRequest> requests_;
  std::set<std::string> explained_places_;
  std::set<std::string> explained_kernels_;
  std::map<std::size_t, std::int64_t> tainted_from_;
  std::set<std::size_t> explained_failures_;
  std::set<const Place*> unsteady_;
};

}  // namespace samebits::audit
