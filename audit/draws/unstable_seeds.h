// Finds generators whose seeds differ from run to run, and shows by experiment which of them affect a result.
//
// An audit pins entropy and the clock, so such a generator gets the same seed in every run except those that vary them.
// If varying them changes a result, replays perturb each generator's draws, place by place, to find the first draw that
// matters.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "audit/read/experiments.h"
#include "audit/read/recorded_run.h"

namespace samebits::audit {

// The generators that were seeded at one place.
struct UnstableSeed {
  struct Site {
    const Place* place = nullptr;
    std::int64_t step = 0;  // of its first draw
    bool seeding = false;   // it only draws a seed for another generator
    bool reaches_loss = false;
    std::vector<std::uint64_t> handles;
  };
  struct Proof {
    enum class Verdict : std::uint8_t { harmless, undecided, proved };
    Verdict verdict = Verdict::harmless;
    const Site* site = nullptr;  // the first that reaches a result
    std::string evidence;
  };

  const Generator* generator = nullptr;
  std::vector<Site> sites;  // in the order of the run, but those that only draw seeds last
  std::int64_t draws = 0;
  bool only_scalars = true;
  bool python = false;
  bool in_worker = false;
  bool pinned = false;
  bool from_clock = false;
};

class UnstableSeeds {
 public:
  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event);
  // The generators seeded from entropy or the time, and those whose explicit seed differs in another run. Earliest
  // first.
  std::vector<const UnstableSeed*> unstable(Experiments& experiments);

 private:
  bool changes_in(Factor factor, const UnstableSeed& seed, Experiments& experiments);

  std::map<std::uint64_t, UnstableSeed> seeds_;
  std::map<std::pair<std::uint64_t, const Place*>, std::size_t> site_numbers_;
  std::set<const Place*> reaches_loss_;
  // By run and by the place that sets them: digests of the seeds.
  std::map<std::size_t, std::map<const Place*, std::set<trace::Digest>>> given_;
};

// Returns one proof for each seed, in order. The seeds must be pinned.
std::vector<UnstableSeed::Proof> prove(std::span<const UnstableSeed* const> seeds, Experiments& experiments);

}  // namespace samebits::audit
