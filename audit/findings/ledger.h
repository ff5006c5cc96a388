// What an audit has concluded so far. It keeps one finding per cause, and knows which differences those explain.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>

#include "audit/findings/analysis.h"
#include "audit/read/experiments.h"

namespace samebits::audit {

// A cause that is one rule's matter at one line.
std::string cause_at(std::string_view rule, const Location& location);

// The cause of results that depend on the time, whether through a seed or not.
inline constexpr std::string_view kClockCause = "the clock";

// Something seen in one run that is a fault only if it turns out to change the results.
enum class Cause : std::uint8_t { stale_file, unseeded, shared_generator, racing_draws, shared_state };

class Ledger {
 public:
  explicit Ledger(Experiments& experiments) : experiments_(experiments) {}

  Experiments& experiments() { return experiments_; }

  // The first of the gravest findings stands for its cause. Others only add their location to it, with `also`.
  void add(const std::string& cause, Finding finding, const std::string& also = "");
  // Makes the finding of `known` stand for `cause` too.
  void alias(const std::string& cause, const std::string& known) { causes_[cause] = find(known); }
  Finding* find(const std::string& cause);
  void not_checked(std::string what, std::string why);
  void request_probe(const ProbeRequest& request);

  void suspect(Cause kind, std::string cause, Finding finding);
  bool suspects(Cause kind) const { return suspects_.contains(kind); }
  // Turns the suspects into findings; false when there are none.
  bool attribute(Cause kind);

  // A difference between runs that starts at this op is the consequence of a finding.
  void explain(const Place& place);
  void explain_kernel(const std::string& op);
  bool explains(const Place& place) const;

  // From this step on the run's values are off because of a finding, in ways that cannot be followed.
  void taint(std::size_t run, std::int64_t step);
  bool tainted(std::size_t run, std::int64_t step) const;

  // What happens at this place differs on a plain rerun, so no other factor is to blame for it.
  void note_unsteady(const Place& place) { unsteady_.insert(&place); }
  bool is_unsteady(const Place& place) const { return unsteady_.contains(&place); }

  // The run's script error is the consequence of a finding.
  void explain_failure(std::size_t run);

  Analysis close(bool cut_short);

 private:
  Experiments& experiments_;
  std::deque<Finding> findings_;
  std::map<std::string, Finding*> causes_;
  std::multimap<Cause, std::pair<std::string, Finding>> suspects_;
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
