// Why two versions of a program give other results. A is the reference, and B the other version.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/compare/alignment.h"
#include "audit/findings/finding.h"

namespace samebits::changes {

using audit::Both;
using audit::Location;

constexpr std::size_t kA = 0;
constexpr std::size_t kB = 1;

enum class Kind : std::uint8_t { rounding, computation, draws, data };

// A point in B's run: the step, and how many ops and draws came before.
using Moment = std::pair<std::int64_t, std::uint64_t>;

struct Cause {
  Kind kind = Kind::computation;
  std::string op;
  Moment moment;
  std::string message;
  Both<Location> locations;
  std::string module;
  std::optional<double> size;           // the distance between the two values, over their norm
  std::vector<audit::Related> related;  // in B
  std::string library;                  // that ran the op for the user's line

  // Facts that tell a cause from a consequence of another cause.
  bool same_code = false;                  // both versions run the same code here, and get different values
  bool by_setting = false;                 // one argument differs; the same setting may cause that on other lines too
  bool only_in_a = false;                  // only A has the op, so the location in B is merely the nearest line
  bool other_shapes = false;               // the same ops on tensors of other sizes
  bool loading = false;                    // within a data loader
  std::vector<trace::Digest> draws;        // the values of the draws that it involves
  std::optional<trace::Value> host_value;  // data that came from the host language
};

}  // namespace samebits::changes
