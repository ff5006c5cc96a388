// Condenses a run's results into digests that are small enough for a lock, and can still say where another run first
// differs from them.
//
// A series is the values of one metric, variable or output over the steps. A full digest of every series at every step
// would be too large to commit, so a lock stores three kinds:
// - One 64-bit digest for each series. It detects any change.
// - One 24-bit digest for each step, over all series. It finds the first step that changed.
// - One 12-bit "mark" for each series and each span of steps. It says which series changed there.
//
// A span is a single step, unless the marks would then exceed their budget. Even then the set-up and the first ten
// steps, where most changes of a program show, keep a mark each. So the first changed step is exact, but later in a
// long run the report may also name series that changed slightly later in the same span. A new run is condensed with
// the lock's spans, so that their marks compare. Step digests and marks are stored as base64url digits.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/findings/finding.h"
#include "audit/trace/reader.h"
#include "src/gate/text.h"

namespace samebits::gate {

constexpr std::size_t kSeriesDigestLength = 16;
constexpr std::size_t kStepDigestLength = 4;
constexpr std::size_t kMarkLength = 2;
constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
constexpr std::string_view kFilePrefix = "file ";

// Steps are counted in slots: the set-up is slot 0, and step n is slot n + 1.
struct Results {
  struct Series {
    std::map<std::size_t, trace::Digest> by_slot;
    audit::Location first_place;
    audit::Location last_place;
    std::string process;
    std::string label;  // like its key, but with the user's name for a variable; never stored in a lock
  };
  std::map<std::string, Series> series;  // "metric loss", "variable w1"
  std::size_t slots = 1;
  trace::Header header;  // of the highest rank
  bool used_opencl = false;
  bool used_cuda = false;

  // The rest is set only by `read_all_results`.
  bool complete = false;
  std::map<std::string, trace::Digest> totals;    // results that belong to no step: those of files, threads and workers
  std::map<std::string, audit::Location> places;  // of some totals
  std::set<std::string> files_read;               // under the names that their totals would have
  Text text;
  bool reads_clock = false;

  bool empty() const { return series.empty() && totals.empty(); }
};

// What a lock stores. Its derivation from `Results` is part of the lock's format.
struct Digests {
  struct Series {
    std::string digest;
    std::string marks;
    bool operator==(const Series&) const = default;
  };
  std::string steps;
  std::size_t early = 0;  // this many first slots have a mark each
  std::size_t span = 1;   // after those, this many slots share a mark
  std::map<std::string, Series> series;
  std::optional<trace::Settings> totals;  // absent for a scenario, and in the entries of the first release

  std::size_t slots() const { return steps.size() / kStepDigestLength; }
  std::size_t mark_of(std::size_t slot) const { return slot < early ? slot : early + (slot - early) / span; }
  std::size_t first_slot(std::size_t mark) const { return mark < early ? mark : early + (mark - early) * span; }
  bool operator==(const Digests&) const = default;
};

// Reads the metrics, variables and outputs of the processes that are not helpers. That is all of a scenario's results,
// and all that the first release locked.
Results read_results(const std::vector<std::filesystem::path>& traces);

std::size_t slot_of(const trace::Reader& reader);
trace::Frame user_frame(const trace::Site& site);
// Adds a value to the series `name` of the reader's process, at the reader's current step.
void add_value(std::map<std::string, Results::Series>& all, const trace::Reader& reader, const std::string& name,
               const std::string& label, trace::SiteId site, const trace::Value& value);

// A series' name, as a message gives it.
std::string shown_name(std::string name);

Digests condense(const Results& results);

// Finds where `results` first differ from `locked`. The finding has the step, the location, the names and the evidence,
// and the caller fills in the rest. Its message completes "the results differ ...".
std::optional<audit::Finding> first_change(const Digests& locked, const Results& results);

}  // namespace samebits::gate
