// What a rule is: a manual, a check that reads single runs, and a judge of the differences between two.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "audit/findings/analysis.h"
#include "audit/findings/ledger.h"
#include "audit/read/recorded_run.h"

namespace samebits::audit {

struct Comparison;
struct Difference;
struct Overlap;

// Sees every run once, event by event, and then the overlapping draws of that run.
class Check {
 public:
  explicit Check(Ledger& ledger) : ledger_(ledger) {}
  virtual ~Check() = default;

  virtual void see(const RunInfo& /*run*/, Cursor& /*cursor*/, const trace::Event& /*event*/) {}
  virtual void end_trace(const RunInfo& /*run*/, Cursor& /*cursor*/) {}
  virtual void end_run(const RunInfo& /*run*/, std::span<const Overlap> /*overlaps*/) {}
  // After the last run, and before any two are compared.
  virtual void end_audit() {}

 protected:
  Ledger& ledger_;
};

template <class Derived>
std::unique_ptr<Check> make_check(Ledger& ledger) {
  return std::make_unique<Derived>(ledger);
}

struct Rule {
  RuleManual manual;
  std::unique_ptr<Check> (*check)(Ledger&) = nullptr;
  // Is offered each origin of a difference that no finding explains yet. Returns true if this rule takes it.
  bool (*judge)(const Comparison&, const Difference&, Ledger&) = nullptr;
};

// The rules listed in meson.build, in the order in which they are asked.
std::span<const Rule> rules();

}  // namespace samebits::audit
