#include "src/engine/prober.h"

#include <bit>

#include "audit/trace/digest.h"
#include "ops/oracle.h"

namespace samebits::engine {
namespace {

constexpr std::uint32_t kMostRepeats = 20;
constexpr std::int64_t kSampleSize = 4096;

trace::Accuracy stored(ops::Accuracy accuracy) {
  if (accuracy == ops::Accuracy::rounding) return trace::Accuracy::rounding;
  return accuracy == ops::Accuracy::wrong ? trace::Accuracy::wrong : trace::Accuracy::unclassified;
}

}  // namespace

bool Prober::due(SiteId site, std::span<const ops::Tensor> inputs) {
  if (!options_.scheduled) return false;
  trace::Digest key = site;
  for (const ops::Tensor& input : inputs) {
    key = trace::combine(key, trace::digest_bytes(std::as_bytes(std::span(input.shape()))));
  }
  // The second execution matters: the first often sees only zeros, which hide most faults.
  const std::uint64_t execution = ++executions_[key];
  return execution <= 2 || (std::has_single_bit(execution) && std::countr_zero(execution) % 2 == 0);
}

bool Prober::has_requests() const {
  const auto next = options_.requested.lower_bound({journal_.step(), 0});
  return next != options_.requested.end() && next->first == journal_.step();
}

void Prober::probe_node(ops::Device& device, const Node& node, const action::Compute& compute,
                        std::span<const ops::Tensor> inputs, const ops::Tensor& output, bool due,
                        const Context& context) {
  // A user's kernel may be wrong for some values only, so it is judged every time.
  const bool wanted = due || (options_.scheduled && device.is_custom(*compute.call.op, compute.data_dtype));
  if (!wanted && !has_requests()) return;
  const auto probe_if = [&](bool condition, Origin origin) {
    origin.identity = context.identify(origin.identity);
    const bool asked = requested(origin.identity);
    if (asked && options_.capture) options_.capture(origin.identity, device, compute, inputs, output);
    if (condition || asked) probe(device, compute, origin, inputs, output, due || asked);
  };
  probe_if(wanted, node.origin);
  for (const Origin& merged : node.merged) probe_if(false, merged);
}

void Prober::probe(ops::Device& device, const action::Compute& compute, Origin origin,
                   std::span<const ops::Tensor> inputs, const ops::Tensor& output, bool thorough) {
  const ops::Verdict verdict = ops::judge(device, compute.call, inputs, output);
  trace::Probe probe;
  probe.site = origin.site;
  probe.identity = origin.identity;
  probe.device = device.info().id;
  for (const ops::Tensor& input : inputs) probe.inputs.push_back(describe(input));
  probe.output = describe(output);
  probe.accumulates = compute.call.op->accumulates;
  probe.custom_kernel = device.is_custom(*compute.call.op, compute.data_dtype);
  probe.accuracy = stored(verdict.accuracy);
  probe.wrong_count = verdict.wrong_count;
  probe.index = verdict.index;
  probe.value = verdict.value;
  probe.expected = verdict.expected;
  probe.bound = verdict.bound;
  probe.ulps = verdict.ulps;
  probe.unordered = device.unordered(compute.call, inputs);
  if (probe.unordered && thorough && !witnessed_.contains(origin.site)) {
    seek_witness(device, compute.call, inputs, output, probe);
  }
  if (requested(origin.identity)) probe.sample = leading_values(output, kSampleSize);
  journal_.write(std::move(probe));
}

void Prober::seek_witness(ops::Device& device, const ops::Call& call, std::span<const ops::Tensor> inputs,
                          const ops::Tensor& output, trace::Probe& probe) {
  while (probe.repeats < kMostRepeats) {
    ++probe.repeats;
    const ops::Tensor again = device.run(call, inputs, output.type());
    const trace::Digest digest = digest_of(again);
    if (digest == probe.output.digest) continue;
    const ops::Difference difference = ops::compare(output, again);
    probe.witness = digest;
    probe.witness_count = difference.count;
    probe.witness_index = difference.index;
    probe.witness_first = difference.left;
    probe.witness_second = difference.right;
    probe.witness_ulps = difference.ulps;
    witnessed_.insert(probe.site);
    return;
  }
}

}  // namespace samebits::engine
