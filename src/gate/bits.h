// A run's results, condensed until they fit a lock and can still say where another run parts from them.
//
// Three sizes of digest share the work. One of 64 bits for each metric and variable detects a change. One of 24 bits
// for each step finds the first step. A mark of 12 bits for each metric or variable and each span of steps says which
// of them changed there. Spans are single steps until the marks would outgrow their budget, and even then
// at the start of the run, where most changes of a program show.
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
    std::string label;  // with the user's name for a variable, which no lock holds
  };
  std::map<std::string, Series> series;  // "metric loss", "variable w1"
  std::size_t slots = 1;
  trace::Header header;  // of the highest rank
  bool used_opencl = false;
  bool used_cuda = false;

  // The rest is set only by `read_all_results`.
  bool complete = false;
  std::map<std::string, trace::Digest> totals;    // results that belong to no step: of files, threads and workers
  std::map<std::string, audit::Location> places;  // of some totals
  std::set<std::string> files_read;               // named as their totals would be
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
  std::size_t early = 0;  // so many slots have a mark each
  std::size_t span = 1;   // and from there on, so many share one
  std::map<std::string, Series> series;
  std::optional<trace::Settings> totals;  // absent for a scenario, and in the entries of the first release

  std::size_t slots() const { return steps.size() / kStepDigestLength; }
  std::size_t mark_of(std::size_t slot) const { return slot < early ? slot : early + (slot - early) / span; }
  std::size_t first_slot(std::size_t mark) const { return mark < early ? mark : early + (mark - early) * span; }
  bool operator==(const Digests&) const = default;
};

// The metrics, variables and outputs of the principal processes: all of a scenario, and what the first release locked.
Results read_results(const std::vector<std::filesystem::path>& traces);

std::size_t slot_of(const trace::Reader& reader);
trace::Frame user_frame(const trace::Site& site);
// At the reader's step, and to the series of its process.
void add_value(std::map<std::string, Results::Series>& all, const trace::Reader& reader, const std::string& name,
               const std::string& label, trace::SiteId site, const trace::Value& value);

// A series' name, as a message gives it.
std::string shown_name(std::string name);

Digests condense(const Results& results);

// Where `results` first part from `locked`: the step, the place, the names and the evidence. The rest of the finding is
// for the caller to word. Its message completes "the results differ ...".
std::optional<audit::Finding> first_change(const Digests& locked, const Results& results);

}  // namespace samebits::gate
