#include "audit/draws/excuses.h"

#include <algorithm>
#include <array>

namespace samebits::audit {
namespace {

using Range = const DrawnRange&;
using Facts = const Circumstances&;
using trace::Purpose;

// Enough for one image's flips, crops and retries.
constexpr std::int64_t kDrawsOfOneSample = 32;
constexpr std::int64_t kFewestClips = 4;
constexpr std::int64_t kMostOfOneSample = 4;  // an image, its mask, its depth map

Reach reach_of(Range first, Range second) { return reach_between(*first.source->process, *second.source->process); }

bool either(Range first, Range second, Purpose purpose) {
  return first.source->purpose == purpose || second.source->purpose == purpose;
}

bool recomputed(Range /*first*/, Range second, Facts /*facts*/) {
  return second.source->redraw == trace::Redraw::backward || second.source->redraw == trace::Redraw::rewound;
}

bool within_one_call(Range /*first*/, Range second, Facts /*facts*/) {
  return second.source->redraw == trace::Redraw::same_call;
}

bool synthesized(Range first, Range second, Facts /*facts*/) { return either(first, second, Purpose::synthesis); }
bool imported_again(Range /*first*/, Range /*second*/, Facts facts) { return facts.reimported; }
bool other_trial(Range /*first*/, Range /*second*/, Facts facts) { return facts.other_trial; }
bool prepares_job(Range /*first*/, Range /*second*/, Facts facts) { return facts.prepares_job; }

// Two evaluation draws of a program are normally not excused if both can be perturbed: a replay then checks that they
// really train nothing.
bool evaluates(Range first, Range second, Facts facts) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  if (a.evaluation && b.evaluation) {
    const bool restored = facts.whole != nullptr && facts.whole->restored_at != nullptr;
    return !a.process->python || !facts.replayable || !a.perturbable || !b.perturbable || restored ||
           reach_of(first, second) == Reach::ranks || either(first, second, Purpose::seeding);
  }
  if (!a.evaluation && !b.evaluation) return false;
  return either(first, second, Purpose::seeding) || (a.sequential && a.process->python);
}

// Splitting a key twice is harmless in itself. If the program draws from the resulting keys, that is a separate
// overlap.
bool split_again(Range first, Range second, Facts /*facts*/) {
  return either(first, second, Purpose::seeding) &&
         (first.source->purpose == second.source->purpose || reach_of(first, second) != Reach::one_process);
}

// Two layers of one model that start alike are not excused.
bool initial_weights(Range first, Range second, Facts /*facts*/) {
  if (!either(first, second, Purpose::initialization) || either(first, second, Purpose::seeding)) return false;
  return first.source->purpose != second.source->purpose || reach_of(first, second) != Reach::one_process ||
         first.step != second.step;
}

bool shared_by_ranks(Range first, Range second, Facts facts) {
  if (reach_of(first, second) != Reach::ranks) return false;
  const DrawSource& b = *second.source;
  if (either(first, second, Purpose::order)) return true;
  if (b.process->helper) return false;
  if (facts.steps == 0) return !facts.between_results || b.single;
  return second.step < 1 || (b.single && b.process->python && facts.draws <= facts.readers * facts.steps);
}

bool shuffled_then_split(Range first, Range second, Facts /*facts*/) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  return reach_of(first, second) == Reach::workers && a.process->streams && a.purpose == Purpose::order &&
         a.place == b.place && first.step == second.step && a.process->worker != b.process->worker;
}

// For stateful generators. Noise that is drawn one number at a time also repeats in small draws, but unlike a paired
// choice it repeats only after many other draws.
bool same_choice_from_state(Range first, Range second, Facts facts) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  const bool close = facts.draws_between <= kDrawsOfOneSample;
  const bool noise = a.place->op.find("normal") != std::string::npos || a.place->op == "gauss";
  // Without an optimizer the whole run is one step, so being in the same step proves little. A state that is restored
  // more often than one sample needs is then not a pairing.
  const bool in_steps = second.step >= 0 || b.process->worker >= 0;
  if (a.place != b.place) return (close || !noise) && (in_steps || facts.readers <= kMostOfOneSample);
  const bool clips = in_steps && facts.draws >= kFewestClips * facts.readers;
  const bool one_pair = facts.readers == 2 && !b.process->pooled;
  return close && (!noise || facts.draws_between == 0) && (one_pair || clips);
}

// For keys: one function, such as a flip, is applied to both items with one key. Samplers that the user calls directly
// on two different lines are not excused.
bool same_choice_from_key(Range first, Range second, Facts facts) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  const bool noise = a.place->op.ends_with("normal") || a.place->op == "dropout";
  const bool in_library = a.process->python && !a.place->direct;
  const bool one_function =
      a.place->location == b.place->location || (in_library && a.place->callee == b.place->callee);
  // A dataset prefetches, so a step may end between the two draws.
  const bool one_line_twice = in_library && facts.readers == 2 && second.step - first.step <= 1;
  return (a.place != b.place || one_line_twice) && !noise && one_function &&
         first.short_digest == second.short_digest && a.generator->variant == b.generator->variant &&
         (a.process->python || !a.generator->is_kernel());
}

bool paired(Range first, Range second, Facts facts) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  if (reach_of(first, second) != Reach::one_process || a.place->op != b.place->op) return false;
  if (either(first, second, Purpose::seeding) || either(first, second, Purpose::initialization)) return false;
  if (a.purpose == Purpose::order && b.purpose == Purpose::order && a.process->python) {
    return a.place != b.place && first.step == second.step;
  }
  if (!a.small || !b.small) return false;
  if (!a.sequential || !a.process->python) return same_choice_from_key(first, second, facts);
  return first.step == second.step && same_choice_from_state(first, second, facts);
}

// Not excused: two arrays that hold the very same numbers, and a generator that was copied and never reseeded.
bool one_seed_for_all(Range first, Range second, Facts facts) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  const Overlap* whole = facts.whole;
  if (whole == nullptr || whole->same_place() || whole->recurs || whole->restored_at != nullptr) return false;
  if (!b.sequential || !b.process->python || b.purpose == Purpose::initialization) return false;
  if (a.generator->copied || b.generator->copied) return false;
  const bool by_libraries = !a.generator->library.empty() && !b.generator->library.empty();
  if (whole->reach == Reach::ranks || (whole->reach == Reach::workers && !by_libraries)) return false;
  if (a.in_fit || b.in_fit || either(first, second, Purpose::order)) return true;
  const bool same_numbers = b.floats && !b.small && first.short_digest == second.short_digest;
  return (!a.place->direct || !b.place->direct) && !same_numbers;
}

// TensorFlow numbers the ops of each graph from 0, so a dataset's first op and a model's first op share a seed.
bool numbered_alike(Range first, Range second, Facts /*facts*/) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  return b.process->python && a.generator->is_kernel() && b.generator->is_kernel() && a.place != b.place &&
         a.caller->maps_a_dataset() != b.caller->maps_a_dataset() && (!a.place->direct || !b.place->direct) &&
         first.short_digest != second.short_digest;
}

// The repeated number is only the base of a seed. If that seed repeated too, the seeded generator would not start a new
// stream, and its own draws would overlap.
bool base_of_seeds(Range /*first*/, Range /*second*/, Facts facts) { return facts.begins_new_streams; }

bool made_again_from_its_seed(Range first, Range second, Facts facts) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  return facts.whole != nullptr && facts.whole->seed_changes && facts.whole->same_values && a.no_gradients &&
         b.no_gradients && !a.reaches_loss && !b.reaches_loss && a.place != b.place &&
         a.place->location == b.place->location && facts.whole->reach == Reach::one_process;
}

// JAX programs often compute a loss to print it, and then its gradient with the same key.
bool shows_the_loss(Range first, Range second, Facts facts) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  return b.process->python && b.generator->is_key() && a.generator->variant == b.generator->variant &&
         facts.whole != nullptr && facts.whole->same_values && a.place != b.place &&
         a.place->location == b.place->location && a.no_gradients != b.no_gradients && second.step - first.step <= 1;
}

constexpr std::array kExcuses{
    Excuse{"recomputation", "A forward pass is computed again for a gradient, and needs the same values.", recomputed},
    Excuse{"one call", "Both draws belong to one call of a library, which repeats its own work on purpose.",
           within_one_call},
    Excuse{"sample from its index", "The dataset stores no samples, and makes each from a seed of its own.",
           synthesized},
    Excuse{"imported again", "A spawned worker imports the main module again.", imported_again},
    Excuse{"trials", "Trials of a sweep, folds and restarts may share a seed: each trains other weights.", other_trial},
    Excuse{"job set-up", "A job makes its data and its model again before it loads its checkpoint.", prepares_job},
    Excuse{"evaluation", "Evaluation under a fixed seed is meant to repeat.", evaluates},
    Excuse{"split again", "The key is split twice, which matters only if both parts are drawn from.", split_again},
    Excuse{"initial weights", "Models, ranks and trials may start from the same weights.", initial_weights},
    Excuse{"shared by ranks",
           "Ranks build one model and one data set, share a shuffle that they then split, and agree on one number for "
           "a whole step.",
           shared_by_ranks},
    Excuse{"shuffled then split", "Workers must shuffle a stream alike, if each is to take a part of its own.",
           shuffled_then_split},
    Excuse{"paired", "An image and its mask, the frames of a clip, or inputs and labels get the same choice.", paired},
    Excuse{"one seed for all", "One number seeds several shuffles or libraries, which use it for unrelated things.",
           one_seed_for_all},
    Excuse{"numbered alike",
           "TensorFlow gives an op of a dataset and one of a model the same seed, for unrelated things.",
           numbered_alike},
    Excuse{"base of seeds", "One number is drawn again, and something such as the epoch makes a new seed of it.",
           base_of_seeds},
    Excuse{"made again", "Noise is made again from its seed to take it back or to apply it, as in a zeroth-order step.",
           made_again_from_its_seed},
    Excuse{"shown loss", "A loss is computed once for its gradient and once to show it.", shows_the_loss},
};

constexpr Excuse kEstimators{"estimators", "Estimators may share a random_state when they are fitted differently.",
                             nullptr};

}  // namespace

const Excuse* find_excuse(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances) {
  const auto* found =
      std::ranges::find_if(kExcuses, [&](const Excuse& one) { return one.applies(first, second, circumstances); });
  return found == kExcuses.end() ? nullptr : found;
}

const Excuse& estimator_excuse() { return kEstimators; }

}  // namespace samebits::audit
