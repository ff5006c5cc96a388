#include "audit/findings/ledger.h"

#include <fmt/format.h>

#include <algorithm>

#include "audit/findings/wording.h"

namespace samebits::audit {

std::string cause_at(std::string_view rule, const Location& location) {
  return fmt::format("{} {}", rule, location.text());
}

void Ledger::add(const std::string& cause, Finding finding, const std::string& also) {
  Finding*& known = causes_[cause];
  if (known == nullptr) {
    known = &findings_.emplace_back(std::move(finding));
  } else if (finding.severity > known->severity) {
    *known = std::move(finding);
  } else if (!also.empty()) {
    relate(*known, finding.location, also);
  }
}

Finding* Ledger::find(const std::string& cause) {
  const auto found = causes_.find(cause);
  return found == causes_.end() ? nullptr : found->second;
}

void Ledger::not_checked(std::string what, std::string why) {
  if (known_gaps_.emplace(what, why).second) not_checked_.push_back({std::move(what), std::move(why)});
}

void Ledger::request_probe(const ProbeRequest& request) {
  const auto same = [&](const ProbeRequest& other) {
    return other.run == request.run && other.step == request.step && other.identity == request.identity;
  };
  if (std::none_of(requests_.begin(), requests_.end(), same)) requests_.push_back(request);
}

void Ledger::suspect(Suspect kind, std::string cause, Finding finding) {
  suspects_.emplace(kind, std::make_pair(std::move(cause), std::move(finding)));
}

bool Ledger::attribute(Suspect kind) {
  const auto [first, last] = suspects_.equal_range(kind);
  for (auto entry = first; entry != last; ++entry) add(entry->second.first, entry->second.second);
  return first != last;
}

void Ledger::explain(const Place& place) { explained_places_.insert(cause_at(place.op, place.location)); }

void Ledger::explain_kernel(const std::string& op) { explained_kernels_.insert(op); }

bool Ledger::explains(const Place& place) const {
  return explained_kernels_.contains(place.op) || explained_places_.contains(cause_at(place.op, place.location));
}

void Ledger::taint(std::size_t run, std::int64_t step) {
  std::int64_t& from = tainted_from_.try_emplace(run, step).first->second;
  from = std::min(from, step);
}

bool Ledger::tainted(std::size_t run, std::int64_t step) const {
  const auto found = tainted_from_.find(run);
  return found != tainted_from_.end() && found->second <= step;
}

void Ledger::explain_failure(std::size_t run) { explained_failures_.insert(run); }

Analysis Ledger::close(bool cut_short) {
  Analysis analysis;
  for (const Severity severity : {Severity::error, Severity::warning, Severity::note}) {
    for (const Finding& finding : findings_) {
      if (finding.severity == severity) analysis.findings.push_back(finding);
    }
  }
  analysis.not_checked = std::move(not_checked_);
  analysis.probe_requests = std::move(requests_);
  analysis.replay_requests = experiments_.take_requests();
  analysis.cut_short = cut_short;
  analysis.explained_failures.assign(explained_failures_.begin(), explained_failures_.end());
  return analysis;
}

}  // namespace samebits::audit
