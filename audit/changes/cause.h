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

  // What tells it from the consequences of other causes.
  bool same_code = false;                  // both versions do the same here, and get other values
  bool by_setting = false;                 // one argument differs, as it may on other lines for the same reason
  bool only_in_a = false;                  // so its line in B is merely the nearest one
  bool other_shapes = false;               // the same ops on tensors of other sizes
  bool loading = false;                    // within a data loader
  std::vector<trace::Digest> draws;        // the values of the draws that it involves
  std::optional<trace::Value> host_value;  // data that came from the host language
};

}  // namespace samebits::changes
