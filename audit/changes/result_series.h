// Compares the order of reported values, which ResultTally's counting of equal values cannot see.
//
// A form is a metric's name, or the words of a printed line without its numbers. A series is what one line of code
// reports under one form. Only the forms that both sides have are compared, so reworded and added logging makes no
// difference.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "audit/changes/cause.h"

namespace samebits::changes {

struct Sighting {
  std::int64_t step = 0;
  Both<Location> locations;
  std::string subject;
};

struct Reading {
  std::uint64_t source = 0;  // the line of code, and the position within what it reports
  double value = 0;
};

// A reported number that is far apart in the two versions.
struct Stray {
  Sighting sighting;
  std::uint64_t source_in_b = 0;
  double distance = 0;  // relative to the largest value of its series
};

class ResultSeries {
 public:
  void add(std::size_t side, std::uint64_t form, std::uint64_t line, trace::Digest values,
           std::span<const Reading> readings, const Sighting& sighting);

  // The first form whose values or their order differ. With `lengths_count`, another length is a difference too.
  std::optional<Sighting> first_difference(bool lengths_count) const;
  // The lines of all such forms.
  std::vector<std::uint64_t> differing_lines() const;
  std::vector<Stray> strays(double least_distance) const;

 private:
  struct Column {
    Reading last;
    double sum = 0;
    double largest = 0;
  };
  struct Side {
    std::uint64_t length = 0;
    trace::Digest values = 0;
    std::map<std::uint64_t, trace::Digest> by_line;
    std::vector<Column> columns;
    Sighting latest;
  };
  struct Form {
    std::size_t order = 0;
    Both<Side> sides;

    bool differs() const;
    Sighting sighting() const;
  };

  std::map<std::uint64_t, Form> forms_;
};

}  // namespace samebits::changes
