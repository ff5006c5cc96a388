// Compares the results of two versions by their values, since names and lines may have changed.
//
// Each value cancels an equal one from the other side. Trained variables must all cancel within their step. Other
// results differ if both sides have values left over, or if a series that both report differs. Values left over on one
// side alone are taken for logging that was added or removed.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "audit/changes/result_series.h"
#include "audit/read/cursor.h"

namespace samebits::changes {

// The sources (a place, and a position in what it reports) whose values change on a plain rerun, such as timings.
using Noise = std::unordered_set<std::uint64_t>;

enum class Pairing : std::uint8_t {
  versions,
  traces,       // as versions, but every metric must have its twin
  one_version,  // values pair only if they come from the same place
};

struct ResultDifferences {
  std::optional<Sighting> state;    // variables, buffers and fitted models
  std::optional<Sighting> numbers;  // metrics, and what is printed or saved
  std::optional<Sighting> words;    // printed lines without a number
  Both<std::uint64_t> extra{};      // values that only this side reports
  bool any_but_words = false;       // there are results to compare
  bool trains = false;              // variables are among the results
  Noise unsteady;                   // the sources of the values that differ
};

class ResultTally {
 public:
  ResultTally(Both<Noise> noise, Pairing pairing) : noise_(std::move(noise)), pairing_(pairing) {}

  // `in_step` says that the matching process of the other side is being read in lockstep with this one.
  void see(std::size_t side, audit::Cursor& cursor, const trace::Event& event, bool in_step);
  void end_step();
  bool variables_differ() const { return variables_.has_value(); }
  bool others_differ() const;
  ResultDifferences finish() const;
  std::vector<Stray> strays(double least_distance) const { return series_.strays(least_distance); }

 private:
  struct Entry {
    std::int64_t surplus = 0;  // of B over A
    std::uint64_t order = 0;
    std::uint64_t source = 0;
    Sighting sighting;
  };
  struct Pool {
    std::unordered_map<std::uint64_t, Entry> entries;
    Both<std::uint64_t> left{};
    // Once `entries` is full, the pool is compared by the sums of each source's hashed values instead.
    bool overflowed = false;
    Both<std::unordered_map<std::uint64_t, std::uint64_t>> sums;

    bool both_have_left() const { return !overflowed && left[kA] > 0 && left[kB] > 0; }
    bool differs() const;
    std::optional<Sighting> first() const;
  };
  // One metric, line or array.
  struct Report {
    std::size_t side;
    const audit::Place& place;
    Sighting sighting;
    bool ordered;  // false for a worker, whose order of tasks depends on scheduling
    std::uint64_t form = 0;
    trace::Digest values = 0;
    std::vector<Reading> readings;
  };

  void add(Pool& pool, Report& report, std::uint64_t part, trace::Digest value, std::optional<double> number = {});
  void add_to_series(const Report& report);
  void see_line(Report& report, const trace::Write& write, const audit::Cursor& cursor);

  Both<Noise> noise_;
  Pairing pairing_;
  Pool of_step_, state_, numbers_, metrics_, losses_, words_;
  ResultSeries series_;
  std::optional<Sighting> variables_;
  std::uint64_t count_ = 0;
  bool trains_ = false;
  bool any_but_words_ = false;
};

}  // namespace samebits::changes
