#include <fmt/format.h>

#include <map>

#include "audit/draws/overlap.h"
#include "audit/findings/repairs.h"
#include "audit/findings/rule.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kSeedReuse = {
    .id = "seed-reuse",
    .summary = "Two places in the code read overlapping parts of one random stream",
    .severity =
        "error; warning where replays cannot decide; warning or note for a key that is both split and drawn from",
    .explanation =
        "Two draws that should be independent are made from the same random bits. Their values need not look alike, "
        "since one may be uniform and the other normal. But they are correlated, and a model can learn that.\n\n"
        "Each draw records which part of which stream it read, so one run shows the overlap. Where that cannot be "
        "recorded, the rule compares the values, and requires a match that chance would give less than once in a "
        "million audits.\n\n"
        "To learn whether the overlap matters, the audit replays the run twice, each time with other values in one "
        "of the two draws. It reports an error if both replays change the same result, and a warning if they cannot "
        "decide. Some deliberate overlaps, such as one seed given to several libraries, give only a note.\n\n"
        "If you both split a key and draw from it, the new keys are made from the same bits as the draw. They are "
        "hashed again before use, so this is only a note, or a warning if it happens step after step.",
    .faulty_example = R"(for step in sb.steps(5) do
  local key = sb.key(7):fold(step)
  local x = sb.random.uniform({ 32 }, { key = key })
  local noise = sb.random.normal({ 32 }, { key = key })
  sb.metric("y", sb.mean(x + noise))
end
)",
    .repaired_example = R"(for step in sb.steps(5) do
  local x_key, noise_key = sb.key(7):fold(step):split(2)
  local x = sb.random.uniform({ 32 }, { key = x_key })
  local noise = sb.random.normal({ 32 }, { key = noise_key })
  sb.metric("y", sb.mean(x + noise))
end
)",
};

bool splits(const DrawnRange& range) { return range.source->purpose == trace::Purpose::seeding; }

Finding describe_split(const Overlap& overlap, const Place& split, const Place& sampler) {
  Finding finding = start_finding(kSeedReuse.id, overlap);
  finding.severity = overlap.recurs ? Severity::warning : Severity::note;
  finding.location = sampler.location;
  finding.message = fmt::format("{} draws from a key that is also split at {}, {}{}", sampler.op,
                                line_of(split.location, sampler.location), overlap.count > 1 ? "first " : "",
                                at_step(overlap.second.step));
  finding.why = "The parts of the key are made from the same bits as this draw, so they are not independent of it.";
  finding.fix = "Split off one more part, and draw from that. A key that was split or drawn from is spent.";
  relate(finding, split.location, "the key is split here");
  return finding;
}

// For the generators of Python, NumPy and PyTorch.
void explain_sequential(const Overlap& overlap, Finding& finding) {
  // The repair changes the generator in a worker, or else the copied one, or else the later one.
  const DrawSource* source = overlap.second.source;
  const DrawSource* other = overlap.first.source;
  if (source->process->helper != other->process->helper ? other->process->helper
                                                        : other->generator->copied && !source->generator->copied) {
    std::swap(source, other);
  }
  const Generator& generator = *source->generator;
  const std::string name = generator_name(generator);
  if (overlap.reach == Reach::one_process) {
    finding.why = generator.copied
                      ? fmt::format("Both draws start from one state, which was copied or put back into {}.", name)
                      : fmt::format("Both draws start from one state: {} is given a seed that was used before.", name);
    finding.fix = repair_shared_state(generator, *source->place, *other->generator, finding.location);
    return;
  }
  finding.why = fmt::format("Both processes start from the same state of {}.", name);
  finding.fix = overlap.reach == Reach::ranks
                    ? repair_ranks(generator, finding.location)
                    : repair_workers(generator, *source->place, *source->process, finding.location);
}

void explain(const Overlap& overlap, Finding& finding) {
  const DrawSource& source = *overlap.second.source;
  const Generator& generator = *source.generator;
  const bool python = source.process->python;
  const std::string seed = generator.seed.empty() ? "one seed" : "the seed " + generator.seed;
  if (generator.is_kernel()) {
    finding.why = fmt::format(
        "Each op has a kernel of its own, and both kernels start from {}. Equal op seeds do that, and so do automatic "
        "ones, which count from 0 again in every graph function, branch and loop body.",
        seed);
    finding.fix = python ? "Give each op its own seed=, or draw both from one tf.random.Generator."
                         : "Give each draw its own op seed, as in { seed = 1 } and { seed = 2 }, or its own key.";
  } else if (python && is_sequential_family(generator)) {
    explain_sequential(overlap, finding);
  } else if (overlap.reach != Reach::one_process) {
    finding.why = "Both processes start from the same generator state.";
    finding.fix = "Seed each process differently, from the base seed and its rank or worker number.";
  } else if (source.sequential || source.value_bits > 0 || (!python && !generator.is_key())) {
    finding.why = fmt::format("Both draws start from one generator state: {} was set or copied twice.", seed);
    finding.fix = "Seed once and let both places draw from that generator, or give each a seed of its own.";
  } else if (python && source.purpose == trace::Purpose::initialization) {
    finding.why = "Both initializers have one seed, so the two layers start from the same or from correlated weights.";
    finding.fix = "Give each layer an initializer of its own, with another seed or with none after set_random_seed.";
  } else if (python && generator.family == "tensorflow") {
    finding.why = "Both draws were given the same seed, so they are made from the same bits and are correlated.";
    finding.fix = "Give each layer its own seed=, and each stateless op its own part of tf.random.split(seed).";
  } else {
    finding.why = "Both draws were given the same key, so they are made from the same bits and are correlated.";
    finding.fix = python ? "Split the key and use each part once. A key that was split or drawn from is spent."
                         : "Give each draw its own key: local a, b = key:split(2).";
  }
}

Finding describe_reuse(const Overlap& overlap) {
  const Place& first = *overlap.first.source->place;
  const Place& second = *overlap.second.source->place;
  Finding finding = start_finding(kSeedReuse.id, overlap);
  // A helper function draws at the same line for all its callers, so name the calling lines.
  const bool one_line = first.location == second.location && first.outermost != second.outermost;
  finding.message =
      one_line
          ? fmt::format("{} here reads the same random stream for the calls at {} and {}", second.op,
                        line_of(first.outermost, second.location), line_of(second.outermost, second.location))
          : fmt::format("{} at {} reads the same random stream as {} at {}", second.op,
                        line_of(second.location, second.location), first.op, line_of(first.location, second.location));
  finding.message += overlap.count > 1
                         ? fmt::format(", {} times, first {}", overlap.count, at_step(overlap.second.step))
                         : ", " + at_step(overlap.second.step);
  relate(finding, one_line ? first.outermost : first.location, fmt::format("{} reads the stream first", first.op));
  if (one_line) relate(finding, second.outermost, "and this call reads it again");
  if (overlap.second.source->sequential) relate(finding, overlap.seeded_at().location, "the generator is seeded here");
  if (overlap.second.source->generator->is_key() && overlap.second.source->process->python) {
    relate(finding, overlap.first.source->generator->seeded_at->location, "the key is made here");
    relate(finding, overlap.seeded_at().location, "the same key is made here again");
  }
  explain(overlap, finding);
  return finding;
}

class ReuseCheck : public Check {
 public:
  using Check::Check;

  void end_run(const RunInfo& /*run*/, std::span<const Overlap> overlaps) override {
    for (const Overlap& overlap : overlaps) {
      if (overlap.same_place()) continue;
      if (overlap.judgement.excuse != nullptr) note_excuse(kSeedReuse.id, overlap, ledger_);
      if (!overlap.matters() || overlap.restored_at != nullptr || overlap.splits()) continue;
      const Place& first = *overlap.first.source->place;
      const Place& second = *overlap.second.source->place;
      // A generator that restarts repeats its stream to whichever place draws next. That is the same fault, so skip it
      // if it is already reported.
      const bool key_returns =
          overlap.second.source->generator->family == "jax" && overlap.first.step != overlap.second.step;
      const bool restarts = overlap.second.source->sequential || overlap.reach != Reach::one_process || key_returns;
      if (restarts && !causes_.contains(&first) && !causes_.contains(&second) &&
          (ledger_.explains(first) || ledger_.explains(second))) {
        continue;
      }
      const std::string cause = cause_of(overlap);
      Finding finding = describe_reuse(overlap);
      if (overlap.is_fault()) {
        ledger_.explain(first);
        ledger_.explain(second);
      }
      ledger_.add(cause, std::move(finding), fmt::format("{} reads it too", second.op));
    }
    for (const Overlap& overlap : overlaps) {
      if (overlap.splits() && overlap.matters()) report_split(overlap);
    }
  }

 private:
  void report_split(const Overlap& overlap) {
    const Place& split = *(splits(overlap.first) ? overlap.first : overlap.second).source->place;
    const Place& sampler = *(splits(overlap.first) ? overlap.second : overlap.first).source->place;
    if (overlap.restored_at != nullptr || ledger_.explains(sampler)) return;
    ledger_.add(cause_at("split", sampler.location), describe_split(overlap, split, sampler));
  }

  // All the places that share a stream, or a generator's seeding, have one cause.
  std::string cause_of(const Overlap& overlap) {
    const Place* first = overlap.first.source->place;
    const Place* second = overlap.second.source->place;
    std::string cause =
        cause_at(kSeedReuse.id, (overlap.second.source->sequential ? overlap.seeded_at() : *second).location);
    if (causes_.contains(second)) cause = causes_[second];
    if (causes_.contains(first)) cause = causes_[first];
    causes_.emplace(first, cause);
    causes_.emplace(second, cause);
    return cause;
  }

  std::map<const Place*, std::string> causes_;
};

}  // namespace

Rule seed_reuse() { return {kSeedReuse, make_check<ReuseCheck>}; }

}  // namespace samebits::audit
