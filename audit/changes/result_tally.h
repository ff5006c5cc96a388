// Compares the results of two versions by their values alone, since names and lines may have changed.
//
// Each value cancels an equal one of the other side. Trained variables must all cancel within their step. Other results
// differ only if both sides have some left: what one side alone reports is logging that was added or removed.
#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "audit/changes/cause.h"
#include "audit/read/cursor.h"

namespace samebits::changes {

// The numbers that change when one version merely runs again, such as timings. Each is named by its place.
using Noise = std::unordered_set<std::uint64_t>;

struct Sighting {
  std::int64_t step = 0;
  Both<Location> locations;
  std::string subject;
};

struct ResultDifferences {
  std::optional<Sighting> state;    // variables, buffers and fitted models
  std::optional<Sighting> numbers;  // metrics, and what is printed or saved
  std::optional<Sighting> words;    // printed lines without a number
  Both<std::uint64_t> extra{};      // values that only this side reports
  bool any_but_words = false;       // there are results to compare
  Noise unsteady;                   // the places of the numbers that differ
};

class ResultTally {
 public:
  // With `same_version`, values pair only if they come from the same place.
  ResultTally(Both<Noise> noise, bool same_version) : noise_(std::move(noise)), same_version_(same_version) {}

  // `in_step` says that the other side's twin process is being read in step with this one.
  void see(std::size_t side, audit::Cursor& cursor, const trace::Event& event, bool in_step);
  void end_step();
  bool variables_differ() const { return variables_.has_value(); }
  bool others_differ() const;
  ResultDifferences finish() const;

 private:
  struct Entry {
    std::int64_t surplus = 0;  // of B over A
    std::uint64_t order = 0;
    std::uint64_t series = 0;
    Sighting sighting;
  };
  struct Pool {
    std::unordered_map<std::uint64_t, Entry> entries;
    Both<std::uint64_t> left{};
    Both<std::uint64_t> overflow{};  // the sum of the values that found no room

    bool differs() const { return (left[kA] > 0 && left[kB] > 0) || overflow[kA] != overflow[kB]; }
    std::optional<Sighting> first() const;
  };
  struct Source {
    std::size_t side;
    const audit::Place& place;
    std::int64_t step;
    std::string subject;
  };

  void add(Pool& pool, const Source& source, std::uint64_t part, trace::Digest value);
  void see_line(const Source& source, const trace::Write& write, const audit::Cursor& cursor);

  Both<Noise> noise_;
  bool same_version_;
  Pool of_step_, state_, numbers_, losses_, words_;
  std::optional<Sighting> variables_;
  std::uint64_t count_ = 0;
  bool trains_ = false;
  bool any_but_words_ = false;
};

}  // namespace samebits::changes
