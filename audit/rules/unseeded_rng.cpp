#include <fmt/format.h>

#include <algorithm>

#include "audit/compare/difference.h"
#include "audit/draws/unstable_seeds.h"
#include "audit/findings/repairs.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kUnseededRng = {
    .id = "unseeded-rng",
    .summary = "Values from an entropy- or time-seeded generator reach the results",
    .severity = "error; warning where replays cannot decide; note if no result depends on it",
    .explanation =
        "A program has several random generators: Python's `random`, NumPy's global one, each `default_rng()`, and "
        "the framework's. Seeding one does not seed the others. This rule finds generators whose seed comes from the "
        "operating system, the clock, or anything else that changes between runs.\n\n"
        "The audit pins such generators: it gives them the same seeds in every run but one. If only that run has "
        "other results, replays change each generator's draws in turn, and the finding is at the first draw that "
        "changes a result. A generator that no result depends on gives a note, and one that is never drawn from is "
        "ignored.\n\n"
        "`samebits run --pin` pins a real training run in the same way.",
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

using Proof = UnstableSeed::Proof;

const Location& seeding_of(const Generator& generator) { return generator.seeded_at->location; }

// The facts about the program's other seedings that a suggested repair depends on.
struct Seedings {
  // By family: the first seed that a process gave a global generator after drawing from it.
  std::map<std::string, const Generator*> late;
  std::set<Location> repeated;  // lines that run more than once in a process: one fixed seed would repeat their draws
};

std::string repair(const UnstableSeed& source, const Place& place, const Seedings& seedings) {
  const Generator& generator = *source.generator;
  const bool has_no_seeding = generator.seeded_at->location.file.empty();
  if (!source.python) return "Set a global seed with sb.random.set_seed(n), or pass the draw a seed or a key.";
  if (generator.family == "system") return "Draw from a seeded generator instead, such as `random.Random(0)`.";
  if (generator.family == "numba" && has_no_seeding) {
    return "Seed it in compiled code, in each thread that draws: `numba.njit(lambda: np.random.seed(0))()`, and "
           "likewise random.seed. A seed that Python sets does not reach it.";
  }
  if (has_no_seeding && generator.library == "keras") {
    return "Call keras.utils.set_random_seed(n): tf.random.set_seed does not reach the seeds of Keras' layers.";
  }
  if (source.in_worker) {
    return give_seed(generator, place, other_seed(generator) + " + task", place.location) +
           ", where task is the number of the task or worker. A seed in the main process does not reach it.";
  }
  if (!has_no_seeding && seedings.repeated.contains(seeding_of(generator))) {
    return give_changing_seed(generator, place, place.location);
  }
  if (!has_no_seeding) return give_seed(generator, place, "0", place.location) + ".";
  if (const auto late = seedings.late.find(generator.family); late != seedings.late.end()) {
    return fmt::format("It is seeded too late: move `{}` from {} to the start of the program, before this draw.",
                       seeding_code(generator, seed_of(*late->second)),
                       line_of(late->second->seeded_at->location, place.location));
  }
  return fmt::format("Put `{}` at the start of the program.", seeding_code(generator, "0"));
}

Finding describe(const UnstableSeed& source, const UnstableSeed::Site& site, const Seedings& seedings) {
  const Generator& generator = *source.generator;
  const Place& place = *site.place;
  Finding finding{.rule = std::string(kUnseededRng.id), .location = place.location, .step = reported_step(site.step)};
  const std::string name = source.python ? generator_name(generator) : "a generator";
  std::string origin = "run";
  if (generator.source == trace::SeedSource::entropy) {
    origin = "entropy";
    const char* how = generator.seeded_at->location.file.empty() ? "was never given a seed" : "was seeded from entropy";
    finding.message = generator.family == "system" ? fmt::format("{} takes entropy from the operating system", name)
                                                   : fmt::format("{} draws from {}, which {}", place.op, name, how);
    finding.why =
        "It took its seed from the operating system, so every run draws other values. Seeding another "
        "generator or library does not reach it.";
  } else if (source.from_clock) {
    origin = "time";
    finding.message = fmt::format("{} draws from {}, which was seeded from the clock", place.op, name);
    finding.why = "Runs that start at different times draw other values.";
  } else {
    finding.message = fmt::format("{} draws from {}, whose seed changes from run to run", place.op, name);
    finding.why = "The seed is computed from something like the clock or a process id.";
  }
  finding.fix = repair(source, place, seedings);
  relate(finding, generator.seeded_at->location, "it gets its seed here");
  relate_seeding_call(finding, *generator.seeded_at, place);
  finding.evidence = {{"family", generator.family}, {"seed_source", origin}, {"draws", source.draws}};
  if (!generator.library.empty()) finding.evidence.push_back({"library", generator.library});
  return finding;
}

std::string cause_of(const UnstableSeed& source) {
  const Location& seeded = source.generator->seeded_at->location;
  if (!source.python) return "no global seed";
  if (source.generator->family == "system") return cause_at(kUnseededRng.id, source.sites.front().place->location);
  return seeded.file.empty() ? "unseeded " + source.generator->family : cause_at(kUnseededRng.id, seeded);
}

// True if a library both seeds the generator and draws from it, as for the wait before a retry. Such a generator is not
// worth a note unless it is proved to matter.
bool librarys_own(const UnstableSeed& source) {
  const Place& seeded = *source.generator->seeded_at;
  return !source.sites.front().place->direct && !seeded.direct && !seeded.location.file.empty();
}

class SeedCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    sources_.see(run, cursor, event);
    const auto* seed = std::get_if<trace::Seed>(&event);
    if (seed == nullptr || cursor.process().helper) return;
    const Generator& generator = cursor.generator(seed->generator);
    if (generator.unseeded() && !seed->copied && !unseeded_at_.insert(seeding_of(generator)).second) {
      seedings_.repeated.insert(seeding_of(generator));
    }
    if (seed->kind != trace::GeneratorKind::global) return;
    if (seed->source == trace::SeedSource::entropy) {
      drew_unseeded_.insert(seed->family);
    } else if (seed->source == trace::SeedSource::given && !seed->copied && drew_unseeded_.contains(seed->family)) {
      seedings_.late.try_emplace(seed->family, &generator);
    }
  }

  void end_trace(const RunInfo& /*run*/, Cursor& /*cursor*/) override {
    drew_unseeded_.clear();
    unseeded_at_.clear();
  }

  void end_run(const RunInfo& run, std::span<const Overlap> /*overlaps*/) override { runs_.push_back(run.index); }

  void end_audit() override {
    std::vector<const UnstableSeed*> pinned;
    std::vector<const UnstableSeed*> loose;
    for (const UnstableSeed* source : sources_.unstable(ledger_.experiments())) {
      (source->pinned && ledger_.experiments().run(0).replayable ? pinned : loose).push_back(source);
    }
    const std::vector<Proof> proofs = prove(pinned, ledger_.experiments());
    for (std::size_t i = 0; i < pinned.size(); ++i) report(*pinned[i], proofs[i]);
    if (std::ranges::none_of(pinned, [](const UnstableSeed* one) { return !one->from_clock; })) report_unseen_entropy();
    suspect(loose);
  }

 private:
  void report(const UnstableSeed& source, const Proof& proof) {
    Finding finding = describe(source, *proof.site, seedings_);
    if (proof.verdict == Proof::Verdict::harmless && (librarys_own(source) || !source.generator->unseeded())) return;
    if (proof.verdict == Proof::Verdict::harmless) {
      finding.severity = Severity::note;
      finding.why += " " + proof.evidence;
      ledger_.add(cause_of(source), std::move(finding));
      return;
    }
    const bool proved = proof.verdict == Proof::Verdict::proved;
    if (!proved) finding.severity = Severity::warning;
    if (ledger_.experiments().find(Factor::rerun)) finding.factor = reported_factor(Factor::entropy);
    finding.evidence_lines.push_back(proof.evidence);
    finding.evidence.push_back({"pinned", proved});
    ledger_.add(cause_of(source), std::move(finding), "this draw is unseeded too");
    if (source.from_clock && proved) ledger_.alias(std::string(kClockCause), cause_of(source));
  }

  // Reports results that change with the entropy although no recorded draw is unseeded. Compiled code may have drawn
  // from a pinned generator, or the program may have read its seed.
  void report_unseen_entropy() {
    Experiments& experiments = ledger_.experiments();
    const std::optional<std::size_t> run = experiments.find(Factor::entropy);
    if (!run) return;
    for (const Result* result : experiments.effect_of(*run).changed) {
      // A checkpoint may hold the state of a generator that nothing draws from.
      if (result->kind == Result::Kind::saved || (result->by_library && !result->fraction)) continue;
      ledger_.add("unseen entropy",
                  {.rule = std::string(kUnseededRng.id),
                   .message = fmt::format("{} depends on a generator that was never given a seed", *result->subject),
                   .why = "It is the same while all such generators are pinned, and differs with other entropy.",
                   .fix = "Put whichever it lacks of `random.seed(0)`, `np.random.seed(0)` and `torch.manual_seed(0)` "
                          "at the start of the "
                          "program, and pass a seed to each generator that it makes.",
                   .location = result->place->location,
                   .factor = reported_factor(Factor::entropy),
                   .step = reported_step(result->step),
                   .evidence = {{"seed_source", std::string("entropy")}, {"pinned", true}}});
      return;
    }
  }

  // These seeds are not pinned, so they differ in every run. They are blamed if a rerun's results differ and nothing
  // else explains that.
  void suspect(std::vector<const UnstableSeed*> sources) {
    // A random name for the run, or a library's wait before a retry, is the least likely to matter.
    const auto slight = [](const UnstableSeed* one) {
      return one->only_scalars && (one->draws <= 1 || !one->sites.front().place->direct);
    };
    if (!std::ranges::all_of(sources, slight)) std::erase_if(sources, slight);
    const bool has_rerun = ledger_.experiments().find(Factor::rerun).has_value();
    for (const UnstableSeed* source : sources) {
      const UnstableSeed::Site& site = source->sites.front();
      Finding finding = describe(*source, site, seedings_);
      if (!source->python || (!has_rerun && !slight(source) && !librarys_own(*source))) {
        ledger_.add(cause_of(*source), finding, "this draw is unseeded too");
        for (const std::size_t run : runs_) ledger_.taint(run, source->python ? trace::kSetupStep : site.step);
        continue;
      }
      finding.factor = reported_factor(Factor::rerun);
      ledger_.suspect(Suspect::unseeded, cause_of(*source), finding);
      if (!source->generator->unseeded() || librarys_own(*source)) continue;
      finding.severity = Severity::note;
      finding.factor.reset();
      finding.why += " No result was seen to depend on it.";
      ledger_.add(cause_of(*source), std::move(finding));
    }
  }

  UnstableSeeds sources_;
  std::set<std::string> drew_unseeded_;  // the families of global generators, in the trace at hand
  std::set<Location> unseeded_at_;       // in the trace at hand
  Seedings seedings_;
  std::vector<std::size_t> runs_;
};

bool judge_unseeded(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  const bool kernel = difference.independent() && difference.op_kind == trace::OpKind::kernel;
  const bool arrival = difference.op_kind == trace::OpKind::arrival;
  return comparison.factor == Factor::rerun && !kernel && !arrival && !ledger.suspects(Suspect::stale_file) &&
         ledger.attribute(Suspect::unseeded);
}

}  // namespace

Rule unseeded_rng() { return {kUnseededRng, make_check<SeedCheck>, judge_unseeded}; }

}  // namespace samebits::audit
