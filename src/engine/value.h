// A value as a script holds it: a tensor, or a symbolic placeholder in a graph that is being traced.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "audit/trace/events.h"
#include "ops/tensor.h"

namespace samebits::engine {

using trace::Identity;
using trace::SiteId;

// A request that ops run on one device, made by a device scope or by a variable created in one.
struct Pin {
  std::string device;
  SiteId site = 0;
  std::string variable;
};

// Where a value outside the tapes came from, as far as the tracking of batch axes needs to know.
struct Provenance {
  bool per_step = false;
  std::shared_ptr<const trace::Broadcast> crossing;  // an earlier broadcast that spread one batch over two axes
};

// A value's place in the data flow, in runs that record one.
struct FlowTag {
  Identity producer = 0;
  std::int64_t since = 0;  // the stretch in which `producer` is valid
  ops::Tensor precise;     // its float64 values; empty if it has only its actual ones
  SiteId made_at = 0;      // of a tensor that the script made from its own data
  bool computed = false;
  bool of_gradient = false;
};

struct Derivation;

struct ValueData {
  ops::Tensor tensor;  // empty while symbolic
  ops::Type traced_type;
  std::uint64_t builder = 0;  // the graph that a symbolic value belongs to
  int slot = -1;
  const Pin* pin = nullptr;  // only on what was read straight from a pinned variable
  Provenance provenance;
  FlowTag flow;
  SiteId predicate_site = 0;               // of a single bool that the script asked an op for
  std::shared_ptr<Derivation> derivation;  // scalars of recorded runs only
  trace::Digest digest = 0;                // computed on first use

  bool symbolic() const { return !tensor; }
  const ops::Type& type() const { return tensor ? tensor.type() : traced_type; }
};

// Tapes tell values apart by address. Null is a dead value: one that a branch not taken would have computed.
using Value = std::shared_ptr<ValueData>;

inline Value make_value(ops::Tensor tensor) {
  auto value = std::make_shared<ValueData>();
  value->tensor = std::move(tensor);
  return value;
}

struct Variable {
  std::string name;
  std::optional<ops::Type> declared;  // empty until its first value has been computed or traced
  std::optional<Pin> pin;
  Value value;  // null until it is initialised

  const ops::Type& type() const { return value ? value->type() : *declared; }
};

}  // namespace samebits::engine
