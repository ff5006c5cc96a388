#include "audit/draws/unstable_seeds.h"

#include <fmt/format.h>

#include <algorithm>

namespace samebits::audit {
namespace {

using SeedProof = UnstableSeed::Proof;
using SeedVerdict = SeedProof::Verdict;

constexpr std::size_t kMostHandles = 1U << 16U;  // of one place
constexpr std::size_t kMostSitesTried = 3;       // one at a time, before all the rest together

// True if the draw looks like a name for the run: a program that trains draws one number at its start, which changes no
// state and no fractional number in its text.
bool names_the_run(const UnstableSeed& seed, const Effect& effect, Experiments& experiments) {
  return seed.only_scalars && seed.draws == 1 && seed.sites.front().step <= 0 && experiments.results(0).trains &&
         std::ranges::all_of(effect.changed, [](const Result* one) { return one->is_text() && !one->fraction; });
}

class Prover {
 public:
  Prover(const UnstableSeed& seed, Experiments& experiments) : seed_(seed), experiments_(experiments) {
    const std::optional<std::size_t> run = experiments.find(seed.from_clock ? Factor::clock : Factor::entropy);
    if (run) varied_ = &experiments.effect_of(*run);
  }

  // `alone`: no other generator takes entropy.
  SeedProof prove(bool alone) {
    const UnstableSeed::Site& first = seed_.sites.front();
    if (varied_ != nullptr && varied_->changed.empty() && !varied_->hidden_by_noise) return harmless();
    // With a single candidate, the run with other entropy is proof enough. That does not hold for the clock, which
    // changes timings anyway, or for a changed checkpoint, which may hold the state of an unused generator.
    if (alone && seed_.sites.size() == 1 && varied_ != nullptr && !seed_.from_clock && telling(*varied_) != nullptr) {
      return by(first, *varied_);
    }
    bool hidden_by_noise = false;
    for (std::size_t number = 0; number < seed_.sites.size() && number <= kMostSitesTried; ++number) {
      const UnstableSeed::Site& site = seed_.sites[number];
      if (site.reaches_loss) return proved(site, "the recorded ops lead from this draw to the loss");
      std::vector<std::uint64_t> handles = site.handles;
      for (std::size_t rest = number + 1; number == kMostSitesTried && rest < seed_.sites.size(); ++rest) {
        handles.insert(handles.end(), seed_.sites[rest].handles.begin(), seed_.sites[rest].handles.end());
      }
      const Effect& effect = perturb(handles, site.step);
      if (!effect.measured()) return without_replay(site, alone);
      if (!effect.changed.empty()) return by(site, effect);
      hidden_by_noise |= effect.hidden_by_noise;
    }
    if (hidden_by_noise) {
      return {SeedVerdict::undecided, &first, "the results differ on a plain rerun too, which hides what it changes"};
    }
    return alone && varied_ != nullptr && !seed_.from_clock && telling(*varied_) != nullptr ? by(first, *varied_)
                                                                                            : harmless();
  }

 private:
  static const Result* telling(const Effect& effect) {
    const auto found =
        std::ranges::find_if(effect.changed, [](const Result* one) { return one->kind != Result::Kind::saved; });
    return found == effect.changed.end() ? nullptr : *found;
  }

  const Effect& perturb(const std::vector<std::uint64_t>& handles, std::int64_t step) {
    if (const std::optional<std::int64_t> steps = experiments_.short_run(0, step)) {
      const Effect& early = experiments_.effect_of({0, handles, false, steps});
      if (!early.measured() || early.first(Result::Kind::variable) != nullptr) return early;
    }
    return experiments_.effect_of({0, handles});
  }

  SeedProof harmless() const {
    return {SeedVerdict::harmless, &seed_.sites.front(), "No result was seen to depend on it."};
  }

  SeedProof by(const UnstableSeed::Site& site, const Effect& effect) {
    if (names_the_run(seed_, effect, experiments_)) {
      return {SeedVerdict::harmless, &site, "It changes only words in the program's text, as a name for the run does."};
    }
    const Result* result = telling(effect);
    return proved(site, fmt::format("other values here change {}",
                                    *(result != nullptr ? result : effect.changed.front())->subject));
  }

  SeedProof proved(const UnstableSeed::Site& site, const std::string& effect) {
    const std::optional<std::size_t> rerun = experiments_.find(Factor::rerun);
    const bool steady = rerun && std::ranges::all_of(experiments_.effect_of(*rerun).changed, &Result::may_be_noise);
    return {SeedVerdict::proved, &site,
            fmt::format("proved by pinning: {}{}",
                        steady ? "with its seed pinned a rerun gives the same results, and " : "", effect)};
  }

  SeedProof without_replay(const UnstableSeed::Site& site, bool alone) {
    const bool state = varied_ != nullptr && !std::ranges::all_of(varied_->changed, &Result::is_text);
    if (varied_ != nullptr && telling(*varied_) != nullptr && (state || (alone && !seed_.from_clock))) {
      return by(site, *varied_);
    }
    return {SeedVerdict::undecided, &site, "no replay could show whether a result depends on it"};
  }

  const UnstableSeed& seed_;
  Experiments& experiments_;
  const Effect* varied_ = nullptr;
};

}  // namespace

void UnstableSeeds::see(const RunInfo& run, Cursor& cursor, const trace::Event& event) {
  if (const auto* influence = std::get_if<trace::Influence>(&event); influence != nullptr && influence->loss) {
    reaches_loss_.insert(&cursor.place(influence->site));
  }
  const auto* draw = std::get_if<trace::Draw>(&event);
  if (draw == nullptr) return;
  const Generator& generator = cursor.generator(draw->generator);
  if (!generator.unseeded() && !(run.python && generator.source == trace::SeedSource::given)) return;
  const Place& place = cursor.place(draw->site);
  // A draw straight from the system's entropy has no seeding, so each place counts as its own source.
  const bool direct = draw->address.sequential && draw->address.begin == draw->address.end;
  const std::uint64_t key =
      hash_of(direct ? place.id : generator.seeded_at->id, generator.family_key, generator.source);
  UnstableSeed& seed = seeds_[key];
  if (seed.generator == nullptr) {
    seed = {.generator = &generator,
            .python = run.python,
            .in_worker = cursor.process().helper,
            .pinned = generator.pinned && run.index == 0,
            .from_clock = generator.source == trace::SeedSource::time};
  }
  const auto [entry, added] = site_numbers_.try_emplace({key, &place}, seed.sites.size());
  if (added) seed.sites.push_back({&place, cursor.step(), draw->purpose == trace::Purpose::seeding});
  seed.only_scalars &= draw->value.shape.empty();
  if (run.index != 0) return;
  ++seed.draws;
  std::vector<std::uint64_t>& handles = seed.sites[entry->second].handles;
  if (handles.size() < kMostHandles) handles.push_back(draw->handle);
}

// Whether varying `factor` changes the seeds set at this place. A subset is no change, since one run may end sooner.
bool UnstableSeeds::changes_in(Factor factor, const UnstableSeed& seed, Experiments& experiments) {
  const std::optional<std::size_t> other = experiments.find(factor);
  if (!other) return false;
  const auto seeds_of = [&](std::size_t run) -> const std::set<trace::Digest>& {
    const auto [entry, added] = given_.try_emplace(run);
    if (added) {
      for (const Result& result : experiments.results(run).results) {
        if (result.kind == Result::Kind::seed) entry->second[result.place].insert(result.value);
      }
    }
    return entry->second[seed.generator->seeded_at];
  };
  const std::set<trace::Digest>& first = seeds_of(0);
  const std::set<trace::Digest>& again = seeds_of(*other);
  return !std::ranges::includes(first, again) && !std::ranges::includes(again, first);
}

std::vector<const UnstableSeed*> UnstableSeeds::unstable(Experiments& experiments) {
  std::vector<const UnstableSeed*> found;
  const auto any_found = [&](const auto& test) {
    return std::ranges::any_of(
        seeds_, [&](const auto& entry) { return entry.second.generator->unseeded() && test(entry.second); });
  };
  // An explicit seed may have been drawn from an unseeded generator. It then changes too, but is not a separate cause.
  const bool loose_entropy = any_found([](const UnstableSeed& one) { return !one.pinned; });
  const bool clock_seed = any_found([](const UnstableSeed& one) { return one.from_clock; });
  for (auto& [key, seed] : seeds_) {
    if (seed.draws == 0 && experiments.run(0).replayable && seed.python) continue;
    if (!seed.generator->unseeded()) {
      if (!changes_in(Factor::rerun, seed, experiments)) {
        if (clock_seed || !changes_in(Factor::clock, seed, experiments)) continue;
        seed.pinned = seed.from_clock = true;
      } else if (loose_entropy) {
        continue;
      }
    }
    for (UnstableSeed::Site& site : seed.sites) site.reaches_loss = reaches_loss_.contains(site.place);
    std::ranges::stable_sort(seed.sites, {},
                             [](const UnstableSeed::Site& site) { return std::pair(site.seeding, site.step); });
    found.push_back(&seed);
  }
  std::ranges::stable_sort(found, {}, [](const UnstableSeed* seed) {
    return std::pair(seed->sites.front().step, seed->sites.front().place->location.position());
  });
  return found;
}

std::vector<UnstableSeed::Proof> prove(std::span<const UnstableSeed* const> seeds, Experiments& experiments) {
  const bool alone = std::ranges::count(seeds, false, &UnstableSeed::from_clock) == 1;
  std::vector<SeedProof> proofs;
  proofs.reserve(seeds.size());
  for (const UnstableSeed* seed : seeds) proofs.push_back(Prover(*seed, experiments).prove(alone));
  return proofs;
}

}  // namespace samebits::audit
