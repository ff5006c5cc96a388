#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <set>

#include "audit/findings/rule.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using trace::BatchProbe;
using trace::Obstacle;
using trace::OpClass;
using trace::PaddingSource;
using trace::Variation;

constexpr RuleManual kBatchDependence = {
    .id = "batch-dependence",
    .summary = "In evaluation, a sample's output depends on the other samples, its index or its padding",
    .severity = "warning beyond rounding; note within it",
    .explanation =
        "A model's prediction for a sample should not depend on the rest of the batch. If it does, the score changes "
        "with the batch size and the data order, and the model behaves differently when it serves one sample at a "
        "time. The usual causes are batch norm left in training mode, attention or a softmax along the batch axis, "
        "and pooling over padding.\n\n"
        "When a PyTorch program evaluates a model, the audit calls the model again with the same sample alone, "
        "beside other samples, at another index, and without its padding. It also compares cached decoding with one "
        "pass over the whole sequence. The finding is at the first op where the sample's values change. Kernels "
        "choose their summation order by shape, so a change that disappears in float64 is rounding, and gives a "
        "note.\n\n"
        "The rule ignores dropout that is left on, and calls whose output is trained on or never read. If the rows "
        "may be parts of one sample, as in a graph, a set or a single sequence, the report lists the call as not "
        "checked.",
    .faulty_example = R"(import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
with torch.no_grad():
    print(model(torch.randn(6, 4)).mean().item())
)",
    .repaired_example = R"(import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
model.eval()
with torch.no_grad():
    print(model(torch.randn(6, 4)).mean().item())
)",
};

// Float64 makes rounding 2^29 times smaller than float32 does, and leaves a real dependence as it is.
bool beyond_rounding(const BatchProbe& probe) {
  // A model in float64 can only be compared with float32. The limit lies midway between the two types' errors, in bits.
  constexpr double kHalfwayToFloat64 = 0x1p-15;
  // The cache was filled in the model's own precision, so its errors stay in the float64 step.
  constexpr double kErrorsInACache = 16;
  const double allowance = probe.dtype == "float64"              ? kHalfwayToFloat64
                           : probe.variation == Variation::cache ? kErrorsInACache
                                                                 : 1;
  return probe.precise_difference > allowance * probe.rounding_error;
}

bool varies_rows(const BatchProbe& probe) {
  return probe.variation != Variation::padding && probe.variation != Variation::cache;
}

// A reason why the rows may be meant to affect each other. Empty if they are separate samples, which should not.
std::string doubt_about_rows(const BatchProbe& probe) {
  const OpClass op = probe.op_class;
  if (!varies_rows(probe) || op == OpClass::running_batch_norm || op == OpClass::batch_norm) return "";
  if (probe.pairwise) return "the model scores all pairs of them";
  if (probe.axis_known) return "";
  if (probe.other_axis_fits) return "those along another axis do not, so that one may be the batch axis";
  const bool statistic = op == OpClass::reduction || op == OpClass::softmax;
  const bool along_samples = !probe.flat && op != OpClass::convolution && op != OpClass::other;
  if (probe.one_sample || !(statistic || along_samples)) {
    return "they may be the parts of one sample, such as a sequence, a set or a graph";
  }
  return "";
}

std::string obstacle_text(const BatchProbe& probe) {
  switch (probe.obstacle) {
    case Obstacle::no_batch_axis:
      return "its batch axis is unknown: shortening an axis of the inputs shortens no output";
    case Obstacle::unsteady:
      return "it draws random numbers or carries a state, so the same rows give other values again";
    case Obstacle::no_precision:
      return fmt::format("a row changes by {:.1e}, and that may be rounding: in another precision it raises {}",
                         probe.difference, probe.error);
    default:
      return "when it is called again it raises " + probe.error;
  }
}

std::string circumstance(const BatchProbe& probe) {
  switch (probe.variation) {
    case Variation::alone:
      return "when it is evaluated alone";
    case Variation::neighbours:
      return "beside other samples";
    case Variation::place:
      return "in another place of its batch";
    case Variation::padding:
      return fmt::format("without its padding ({} positions of {})", probe.padded_length - probe.length,
                         probe.padded_length);
    default:
      return fmt::format("between decoding with the cache and one pass over all {} positions", probe.length);
  }
}

struct Advice {
  std::string why;
  std::string fix;
};

Advice advise_on_padding(const BatchProbe& probe) {
  const std::string why = "The padding reaches the result, so that depends on the longest sample in the batch.";
  const std::string positions = "count positions from each row's first token: `(mask.cumsum(-1) - 1).clamp(min=0)`";
  if (probe.op_class == OpClass::reduction) {
    return {why,
            "Leave the padding out of the pooling. For a mean, sum the masked values and divide by each row's own "
            "length. For a maximum, first set the padding to `-inf` with `masked_fill`."};
  }
  if (probe.op_class == OpClass::selection) {
    return {why, probe.left_padded ? "Take each row's own first position, or pad on the right."
                                   : "Take each row's own last position: `x[torch.arange(len(x)), lengths - 1]`."};
  }
  if (probe.op_class == OpClass::recurrence) {
    return {why, "Pad on the right, and give the recurrent layer `pack_padded_sequence(x, lengths, ...)`."};
  }
  if (probe.op_class == OpClass::convolution) {
    return {why, "Set the padded positions to zero before each convolution, as its own padding is."};
  }
  const bool masked = probe.padding == PaddingSource::mask || probe.padding == PaddingSource::lengths;
  if (probe.left_padded && probe.op_class != OpClass::attention && probe.op_class != OpClass::softmax) {
    return {
        "Padding on the left shifts the sample's positions, by as much as the longest sample in the batch is longer.",
        masked ? "Pad on the right, or " + positions + "."
               : "Give the model the attention mask, and " + positions +
                     ". A causal model needs neither if you pad on the right."};
  }
  if (probe.op_class == OpClass::attention || probe.op_class == OpClass::softmax) {
    return {why,
            "Mask the padded keys: pass `attention_mask` or `key_padding_mask` on to every layer, or set their scores "
            "to `-inf` before the softmax."};
  }
  return {why, "Mask the padded positions at this op, and use each row's own length in place of the batch's."};
}

Advice advise(const BatchProbe& probe) {
  const OpClass op = probe.op_class;
  if (op == OpClass::running_batch_norm) {
    return {"Batch norm is in training mode, so it normalises by this batch, and moves its running statistics too.",
            "Call `model.eval()` before evaluating, and `model.train()` afterwards. `torch.no_grad()` does not change "
            "the mode. Give `F.batch_norm` the argument `training=self.training`."};
  }
  if (op == OpClass::batch_norm) {
    return {"This batch norm keeps no running statistics, so it normalises by the batch in either mode.",
            "Make it with `track_running_stats=True` and evaluate after `model.eval()`, or use `LayerNorm` or "
            "`GroupNorm`."};
  }
  if (probe.variation == Variation::cache) {
    return {"A step that uses the cache does not compute what the whole forward pass does.",
            op == OpClass::attention || op == OpClass::softmax
                ? "Let each position attend to exactly the keys up to its own, in both forms. `is_causal=True` aligns "
                  "the mask with the first key, so it is wrong for one query after a cache."
                : "Offset the step's positions by the length of the cache, and keep in the cache all that the step "
                  "needs from earlier positions."};
  }
  if (probe.variation == Variation::padding) return advise_on_padding(probe);
  if (op == OpClass::attention || op == OpClass::recurrence) {
    return {"The layer takes the batch axis for the sequence, so the samples see each other.",
            "Make the layer with `batch_first=True` if its input is [batch, sequence, features]. Otherwise move the "
            "axes with `transpose`: `view` and `reshape` do not move them."};
  }
  if (op == OpClass::softmax) {
    return {"The softmax runs along the batch axis, so the samples share one unit of probability.",
            "Take it along the classes or the positions, which is usually `dim=-1`."};
  }
  if (op == OpClass::reduction) {
    return {"A statistic of the whole batch enters each sample's result.",
            "Reduce within each sample, with a `dim` that leaves out the batch axis, or use statistics that were "
            "computed once from the training data."};
  }
  if (probe.same_with_other_neighbours) {
    return {"The op uses the sample's index in the batch, or the batch's size.",
            "Index positions by the sequence axis, as in `table[: x.size(1)]` for [batch, sequence, features], and "
            "keep the batch's size out of the arithmetic."};
  }
  return {"The op combines values of several samples.",
          "Keep the batch axis apart in this op and in the `view`, `reshape` or `transpose` before it."};
}

Finding describe(Cursor& cursor, const BatchProbe& probe, bool real) {
  constexpr std::array kVariations{"alone", "neighbours", "place", "padding", "cache"};
  const Place& call = cursor.place(probe.site);
  const Place& origin = probe.origin != 0 ? cursor.place(probe.origin) : call;
  Finding finding{.rule = std::string(kBatchDependence.id),
                  .severity = real ? Severity::warning : Severity::note,
                  .location = origin.location,
                  .factor = reported_factor(Factor::batch),
                  .step = reported_step(probe.called_at)};
  finding.message =
      fmt::format("a sample's {} {} changes by {:.1e} {}{}", probe.outside ? "value in the code around" : "output from",
                  probe.model, probe.difference, circumstance(probe), real ? "" : ", which is rounding");
  const Advice advice =
      real
          ? advise(probe)
          : Advice{"Kernels choose their order of summation by the shapes that they are given.",
                   "Nothing, unless you need the same bits in every batch: then evaluate one sample at a time, without "
                   "padding or a cache."};
  finding.why = advice.why;
  finding.fix = advice.fix;
  finding.evidence = {{"variation", std::string(kVariations.at(std::min<std::size_t>(
                                        static_cast<std::size_t>(probe.variation), kVariations.size() - 1)))},
                      {"model", probe.model},
                      {"dtype", probe.dtype},
                      {"difference", probe.difference},
                      {"precise_difference", probe.precise_difference},
                      {"rounding_error", probe.rounding_error}};
  if (probe.origin != 0) {
    finding.evidence_lines.push_back(fmt::format("its values first change at {}{}", origin.op,
                                                 probe.module.empty() ? "" : " in the module '" + probe.module + "'"));
    finding.evidence.push_back({"first_op", origin.op});
    finding.evidence.push_back({"module", probe.module});
  }
  finding.evidence_lines.push_back(
      probe.dtype == "float64"
          ? fmt::format("the values reach {:.1e}, and float32 would round them by {:.1e}", probe.magnitude,
                        probe.rounding_error)
          : fmt::format("in float64 the change is {:.1e}; the values reach {:.1e}, and {} rounds them by {:.1e}",
                        probe.precise_difference, probe.magnitude, probe.dtype, probe.rounding_error));
  relate(finding, call.location, "the model is evaluated here");
  if (probe.origin != 0) relate(finding, origin.innermost, fmt::format("the library calls {} here", origin.op));
  return finding;
}

class BatchDependenceCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& /*run*/, Cursor& cursor, const trace::Event& event) override {
    const auto* probe = std::get_if<BatchProbe>(&event);
    if (probe == nullptr || probe->use == trace::OutputUse::trained) return;
    const Location& call = cursor.place(probe->site).location;
    const std::string what = fmt::format("batch dependence of {} at {}", probe->model, call.text());
    if (probe->obstacle != Obstacle::none) {
      ledger_.not_checked(probe->variation == Variation::cache ? what + ", with its cache" : what,
                          obstacle_text(*probe));
    } else if (probe->difference == 0) {
      return;
    } else if (!beyond_rounding(*probe)) {
      note_rounding(cursor, *probe);
    } else if (probe->use == trace::OutputUse::read) {
      judge(cursor, *probe, what);
    }
  }

  void end_audit() override {
    for (auto& [key, note] : notes_) {
      if (warned_.contains(key.first)) continue;
      ledger_.add(fmt::format("{} rounding {} {}", kBatchDependence.id, key.first, key.second),
                  std::move(note.finding));
    }
  }

 private:
  struct Note {
    std::int64_t ops_before = 0;
    Finding finding;
  };

  // One note for each model, at the earliest op, and one more for its cache.
  void note_rounding(Cursor& cursor, const BatchProbe& probe) {
    const std::int64_t ops_before = probe.origin != 0 ? probe.ops_before : std::numeric_limits<std::int64_t>::max();
    const auto [entry, added] = notes_.try_emplace({probe.model, probe.variation == Variation::cache});
    if (added || ops_before < entry->second.ops_before) entry->second = {ops_before, describe(cursor, probe, false)};
  }

  void judge(Cursor& cursor, const BatchProbe& probe, const std::string& what) {
    if (const std::string doubt = doubt_about_rows(probe); !doubt.empty()) {
      ledger_.not_checked(what, fmt::format("the rows along axis {} of its {} input affect each other, but {}",
                                            probe.axis, shape_text(probe.shape), doubt));
      return;
    }
    warned_.insert(probe.model);
    Finding finding = describe(cursor, probe, true);
    const std::string cause = cause_at(kBatchDependence.id, finding.location);
    ledger_.add(cause, std::move(finding));
    relate(*ledger_.find(cause), cursor.place(probe.site).location, "the model is evaluated here");
  }

  std::map<std::pair<std::string, bool>, Note> notes_;
  std::set<std::string> warned_;  // models
};

}  // namespace

Rule batch_dependence() { return {kBatchDependence, make_check<BatchDependenceCheck>}; }

}  // namespace samebits::audit
