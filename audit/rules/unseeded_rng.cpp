#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "audit/compare/difference.h"
#include "audit/findings/wording.h"
#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kUnseededRng = {
    .id = "unseeded-rng",
    .summary = "Values from an entropy- or time-seeded generator reach the results",
    .severity = "error",
    .explanation =
        "A program has more generators than it seems: Python's `random`, NumPy's global one, each `default_rng()`, and "
        "the framework's. Seeding one does nothing for the others. The finding is at the first draw from a generator "
        "that took its seed from the system, from the clock, or from anything else that changes between runs.\n\n"
        "If a rerun gives the same results all the same, the values went nowhere that matters, and the finding is a "
        "note. A generator that nothing draws from raises nothing.",
    .faulty_example = R"(import numpy as np

np.random.seed(0)
rng = np.random.default_rng()  # ignores np.random.seed
print(rng.normal(size=8).mean())
)",
    .repaired_example = R"(import numpy as np

rng = np.random.default_rng(0)
print(rng.normal(size=8).mean())
)",
};

// The first telling draw from the generators that were seeded at one place.
struct Use {
  const Generator* generator = nullptr;
  const Place* place = nullptr;
  std::int64_t step = 0;
  bool only_seeding = true;
  std::int64_t draws = 0;
  bool only_scalars = true;
  bool python = false;
};

Finding describe(const Use& use) {
  const Generator& generator = *use.generator;
  Finding finding{
      .rule = std::string(kUnseededRng.id), .location = use.place->location, .step = reported_step(use.step)};
  const std::string name = use.python && !generator.owner.empty() ? generator.owner : "a generator";
  std::string source = "run";
  if (generator.source == trace::SeedSource::entropy) {
    source = "entropy";
    finding.message = fmt::format("{} draws from {}, which was never given a seed", use.place->op, name);
    finding.why =
        "It took its seed from the operating system, so every run draws other values. Seeding another "
        "generator or library does not reach it.";
  } else if (generator.source == trace::SeedSource::time) {
    source = "time";
    finding.message = fmt::format("{} draws from {}, which was seeded from the clock", use.place->op, name);
    finding.why = "Runs that start at different times draw other values.";
  } else {
    finding.message = fmt::format("{} draws from {}, whose seed changes from run to run", use.place->op, name);
    finding.why = "The seed is computed from something like the clock or a process id.";
  }
  finding.fix =
      !use.python ? "Set a global seed with sb.random.set_seed(n), or pass the draw a seed or a key."
      : generator.seeded_at->location.file.empty() && use.place->innermost.file.find("/keras/") != std::string::npos
          ? "Call keras.utils.set_random_seed(n): tf.random.set_seed does not reach the seeds of Keras' layers."
      : generator.seeded_at->location.file.empty()
          ? "Seed this library too, at the start of the program."
          : "Give it a fixed seed, or one derived from the run's seed and the worker's number.";
  relate(finding, generator.seeded_at->location, "it gets its seed here");
  finding.evidence = {{"family", generator.family}, {"seed_source", source}, {"draws", use.draws}};
  return finding;
}

class SeedCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    if (const auto* draw = std::get_if<trace::Draw>(&event)) {
      const Generator& generator = cursor.generator(draw->generator);
      if (generator.unseeded() || (run.python && generator.source == trace::SeedSource::given)) {
        count(uses_[key_of(generator)], run, cursor, *draw);
      }
    } else if (const auto* seed = std::get_if<trace::Seed>(&event); seed != nullptr && run.python) {
      const Generator& generator = cursor.generator(seed->generator);
      if (seed->source != trace::SeedSource::given) return;
      std::set<trace::Digest>& seeds = given_[{run.index, key_of(generator)}];
      seeds.insert(trace::digest_text(seed->seed));
      if (seeds.size() > kMostSeeds) seeds.erase(std::prev(seeds.end()));
    }
  }

  void end_run(const RunInfo& run, std::span<const Overlap> /*overlaps*/) override {
    if (run.factor == Factor::rerun && run.reference) reruns_.emplace_back(*run.reference, run.index);
    if (run.factor != Factor::probe) runs_.push_back(run.index);
  }

  void end_audit() override {
    std::vector<const Use*> uses = suspects();
    // A name for the run, or a library's wait before a retry, is less likely to matter than anything else.
    const auto slight = [](const Use* use) { return use->only_scalars && (use->draws <= 1 || !use->place->direct); };
    if (!std::all_of(uses.begin(), uses.end(), slight)) std::erase_if(uses, slight);
    const auto librarys_own = [](const Use* use) {
      const Place& seeded = *use->generator->seeded_at;
      return !use->place->direct && !seeded.direct && !seeded.location.file.empty();
    };
    for (const Use* use : uses) {
      const Location& seeded = use->generator->seeded_at->location;
      const std::string cause = !use->python          ? "no global seed"
                                : seeded.file.empty() ? "unseeded " + use->generator->family
                                                      : cause_at(kUnseededRng.id, seeded);
      Finding finding = describe(*use);
      const bool needs_no_rerun = !use->python || (reruns_.empty() && !slight(use) && !librarys_own(use));
      if (needs_no_rerun) {
        ledger_.add(cause, finding, "this draw is unseeded too");
        for (const std::size_t run : runs_) ledger_.taint(run, use->python ? trace::kSetupStep : use->step);
        continue;
      }
      finding.factor = "rerun";
      ledger_.suspect(Cause::unseeded, cause, finding);
      if (!use->generator->unseeded() || librarys_own(use)) continue;
      finding.severity = Severity::note;
      finding.factor.reset();
      finding.why += " No result was seen to depend on it.";
      ledger_.add(cause, std::move(finding));
    }
  }

 private:
  // The smallest digests of a set are a fair sample of it.
  static constexpr std::size_t kMostSeeds = 256;

  static std::uint64_t key_of(const Generator& generator) {
    return hash_of(generator.seeded_at->id, generator.family_key, generator.source);
  }

  static void count(Use& use, const RunInfo& run, Cursor& cursor, const trace::Draw& draw) {
    const bool seeding = draw.purpose == trace::Purpose::seeding;
    if (use.place == nullptr || (use.only_seeding && !seeding)) {
      use.generator = &cursor.generator(draw.generator);
      use.place = &cursor.place(draw.site);
      use.step = cursor.step();
      use.only_seeding = seeding;
      use.python = run.python;
    }
    if (run.index == 0) ++use.draws;
    use.only_scalars &= draw.value.shape.empty();
  }

  // The unseeded generators, or else those whose given seeds differ between reruns. Earliest first.
  std::vector<const Use*> suspects() {
    std::vector<const Use*> uses;
    std::vector<const Use*> changing;
    for (const auto& [key, use] : uses_) {
      bool changes = false;
      for (const auto& [first, second] : reruns_) {
        const std::set<trace::Digest>& seeds = given_[{first, key}];
        const std::set<trace::Digest>& again = given_[{second, key}];
        changes |= !std::includes(seeds.begin(), seeds.end(), again.begin(), again.end()) &&
                   !std::includes(again.begin(), again.end(), seeds.begin(), seeds.end());
      }
      if (use.generator->unseeded()) uses.push_back(&use);
      if (changes) changing.push_back(&use);
    }
    if (uses.empty()) uses = changing;
    std::stable_sort(uses.begin(), uses.end(), [](const Use* a, const Use* b) {
      return std::tie(a->step, a->place->location.line) < std::tie(b->step, b->place->location.line);
    });
    return uses;
  }

  std::map<std::uint64_t, Use> uses_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::set<trace::Digest>> given_;
  std::vector<std::pair<std::size_t, std::size_t>> reruns_;
  std::vector<std::size_t> runs_;
};

bool judge_unseeded(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  const bool kernel = difference.independent() && difference.op_kind == trace::OpKind::kernel;
  const bool arrival = difference.op_kind == trace::OpKind::arrival;
  return comparison.factor == Factor::rerun && !kernel && !arrival && !ledger.suspects(Cause::stale_file) &&
         ledger.attribute(Cause::unseeded);
}

}  // namespace

Rule unseeded_rng() { return {kUnseededRng, make_check<SeedCheck>, judge_unseeded}; }

}  // namespace samebits::audit
