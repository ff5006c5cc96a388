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
#include <string>
#include <vector>

#include "audit/findings/finding.h"
#include "audit/trace/events.h"

namespace samebits::gate {

constexpr std::size_t kSeriesDigestLength = 16;
constexpr std::size_t kStepDigestLength = 4;
constexpr std::size_t kMarkLength = 2;
constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

// Steps are counted in slots: the set-up is slot 0, and step n is slot n + 1.
struct Results {
  struct Series {
    std::map<std::size_t, trace::Digest> by_slot;
    audit::Location first_place;
    audit::Location last_place;
    std::string process;
  };
  std::map<std::string, Series> series;  // "metric loss", "variable w1"
  std::size_t slots = 1;
  trace::Header header;  // of the highest rank
  bool used_opencl = false;
  bool used_cuda = false;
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

  std::size_t slots() const { return steps.size() / kStepDigestLength; }
  std::size_t mark_of(std::size_t slot) const { return slot < early ? slot : early + (slot - early) / span; }
  std::size_t first_slot(std::size_t mark) const { return mark < early ? mark : early + (mark - early) * span; }
  bool operator==(const Digests&) const = default;
};

Results read_results(const std::vector<std::filesystem::path>& traces);

Digests condense(const Results& results);

// Where `results` first part from `locked`: the step, the place, the names and the evidence. The rest of the finding is
// for the caller to word. Its message completes "the results differ ...".
std::optional<audit::Finding> first_change(const Digests& locked, const Results& present);

}  // namespace samebits::gate
