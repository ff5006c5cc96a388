// A Difference is a place at which two runs start to differ, as opposed to one that only passes a difference on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "audit/compare/alignment.h"
#include "audit/compare/resume_point.h"
#include "audit/findings/rule.h"

namespace samebits::audit {

// One run's side of a difference.
struct Outcome {
  trace::Value value;
  std::vector<double> values;  // the leading elements, where the trace has them
  std::optional<trace::Probe> probe;
  std::string text;  // of a printed line
  trace::Address address;
  const Generator* generator = nullptr;
  std::optional<trace::Branch> branch;
};

struct Difference {
  enum class Kind : std::uint8_t {
    op,       // same inputs, other bits
    input,    // an op whose inputs differ, although no earlier difference led to them
    draw,     // another part of the stream, or other values from it
    batch,    // a loader yielded other data
    branch,   // a predicate took the other value
    result,   // a write or a metric differs, although no earlier difference led to it
    missing,  // only one run has this step, write, metric or process
    ending,   // only the final digests differ, or one run failed
  };
  Kind kind = Kind::op;
  std::int64_t step = 0;
  const Place* place = nullptr;
  std::string subject;  // "sum", "the metric 'loss'"
  Both<Outcome> sides;
  std::size_t present = kReference;  // the side that has what is `missing`

  std::vector<trace::Identity> identities;  // of an op, and then of those fused into it
  trace::OpKind op_kind = trace::OpKind::kernel;
  bool accumulates = false;
  bool inputs_compared = true;  // false when only one side is fused, and the inputs merely seem to agree
  bool reordered = false;       // the same items in another order
  bool order_restored = false;  // and a later op gave them in the same order again, as a sort does
  trace::Digest elements = 0;
  const Place* first_reader = nullptr;
  const Place* comparison = nullptr;  // the comparison whose result the branch tests

  bool reaches_results = false;
  trace::ResultKind result_kind = trace::ResultKind::variable;  // of a `result`, or of what is `missing`
  bool may_be_noise = false;  // a library's message or file, which may hold a native time stamp, or a model's buffer
  bool words_only = false;    // no number differs in a printed line
  bool failure = false;       // one run failed
  // How far apart the metrics are, relative to their size: before this difference, and right after it.
  double distance_before = 0;
  std::optional<double> distance_after;

  bool is_text() const { return result_kind == trace::ResultKind::printed || result_kind == trace::ResultKind::saved; }
  // True if a kernel gave other bits from equal inputs. That proves a fault of its own, whatever went wrong before.
  bool independent() const;
  // Whether both runs computed the same thing here: an op on equal inputs, or a draw from one part of a stream.
  bool arithmetic() const;
};

// Two runs that should agree.
struct Comparison {
  Both<const RunInfo*> runs;
  Factor factor = Factor::rerun;
  std::optional<ResumePoint> resume;
  std::vector<Difference> differences;
  bool after_rounding = false;  // the difference at hand follows one that was only rounding

  bool python() const { return runs[kVaried]->python; }
  bool reproducible() const { return runs[kReference]->reproducible() && runs[kVaried]->reproducible(); }
  // "graph mode", "opencl:0", "2 threads", "the rerun"
  std::string label(std::size_t side) const;
};

enum class Closeness : std::uint8_t { rounding, beyond_rounding, unclassified };

// The largest difference over the largest magnitude.
double relative_distance(const std::vector<double>& left, const std::vector<double>& right);
Closeness closeness(const Difference& difference);
// True if the metrics agreed up to rounding before this difference, and diverge right after it.
bool parts_the_metrics(const Difference& difference);

// "the metric 'loss' differs between graph mode and eager mode at step 3"
std::string statement(const Comparison& comparison, const Difference& difference);
// An error at the difference, with both outcomes as its evidence.
Finding start_finding(std::string_view rule, const Comparison& comparison, const Difference& difference);
// Reports the same op giving other bits in two modes or on two devices.
void report_other_bits(std::string_view rule, const Comparison& comparison, const Difference& difference,
                       Ledger& ledger);

}  // namespace samebits::audit
