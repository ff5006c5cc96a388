// Checks ops on the very inputs they were given: against higher precision, and against repeats of themselves.
#pragma once

#include <set>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "ops/device.h"
#include "src/engine/context.h"
#include "src/engine/graph.h"
#include "src/engine/journal.h"

namespace samebits::engine {

struct ProbeOptions {
  bool scheduled = true;
  std::set<std::pair<std::int64_t, Identity>> requested;  // (step, identity)
  // If set, it is called for each requested op.
  std::function<void(Identity, const ops::Device&, const action::Compute&, std::span<const ops::Tensor> inputs,
                     const ops::Tensor& output)>
      capture;
};

class Prober {
 public:
  Prober(Journal& journal, ProbeOptions options) : journal_(journal), options_(std::move(options)) {}

  // Counts one execution of the kernel at `site` on these shapes. True for the first few, then ever more rarely.
  bool due(SiteId site, std::span<const ops::Tensor> inputs);
  bool has_requests() const;  // in this step

  // Probes a node that has just run, if it is due, was requested, or has a user's kernel.
  void probe_node(ops::Device& device, const Node& node, const action::Compute& compute,
                  std::span<const ops::Tensor> inputs, const ops::Tensor& output, bool due, const Context& context);

 private:
  bool requested(Identity identity) const { return options_.requested.contains({journal_.step(), identity}); }
  // `origin` has the full identity. Only a `thorough` probe repeats an unordered kernel.
  void probe(ops::Device& device, const action::Compute& compute, Origin origin, std::span<const ops::Tensor> inputs,
             const ops::Tensor& output, bool thorough);
  void seek_witness(ops::Device& device, const ops::Call& call, std::span<const ops::Tensor> inputs,
                    const ops::Tensor& output, trace::Probe& probe);

  Journal& journal_;
  ProbeOptions options_;
  std::unordered_map<trace::Digest, std::uint64_t> executions_;
  std::unordered_set<SiteId> witnessed_;
};

}  // namespace samebits::engine
