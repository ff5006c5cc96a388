// What a program prints, writes and saves, reduced to the words that a lock may hold.
//
// A lock must not hold transients: timings, and names that are new in each run. They are found by a second run, whose
// clock gives another date and longer durations. A word that this run changes is left out. So is the word at that
// position in all lines of the same form, since two rounded timings can agree by chance.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "audit/read/words.h"
#include "audit/trace/events.h"

namespace samebits::gate {

struct Word {
  enum class Kind : std::uint8_t {
    number,
    plain,
    place,  // a path or a line number
  };
  trace::Digest digest = 0;
  Kind kind = Kind::plain;
  bool may_be_a_name = false;  // it looks like a name of this one run
};

// A line of text, or the parts of a saved object.
struct Line {
  std::vector<Word> words;
  trace::Digest form = 0;  // lines of the same form have the same kind of value at each position
  std::size_t order = 0;   // among the lines of its run
  std::size_t slot = 0;
};

// The lines of one place in the program, or of one file.
struct Source {
  std::string series;  // the series in the lock that these lines go to
  std::vector<Line> lines;
  trace::Frame place;
  bool printed = false;
  bool in_order = false;  // its lines belong to steps; false for those of threads, workers and files
  bool by_library = false;
};

// Its keys pair the sources of two runs of one program. They may hold line numbers, so they never enter a lock.
using Text = std::map<std::string, Source>;

Line printed_line(std::string_view text, const trace::Site& site, const audit::OneRunNames& names);
Line line_of_file(std::string_view text, const audit::OneRunNames& names);
// `digests` has one word for each part of the object.
Line saved_parts(std::string_view digests);

// The positions of the words that change from run to run: timings and temporary names.
class Transients {
 public:
  Transients(const Text& baseline, const Text& delayed);

  // A digest of the line's other words; 0 if there are none.
  trace::Digest digest(const std::string& key, const Source& source, const Line& line) const;

 private:
  std::set<std::string> sources_;
  std::map<std::pair<std::string, trace::Digest>, std::set<std::size_t>> positions_;  // by source and form
};

// The first source in the user's own code whose words differ between two runs with the same clock; null if none does.
const Source* first_unstable(const Text& baseline, const Text& rerun);

}  // namespace samebits::gate
