#include "audit/draws/overlap.h"

#include <fmt/core.h>

#include <cmath>

#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using trace::Purpose;

// Enough for one image's flips, crops and retries.
constexpr std::int64_t kDrawsOfOneSample = 32;
constexpr std::int64_t kFewestClips = 4;

// Small draws of one step from a generator that was put back: one choice for an image and its mask, or for each frame
// of a clip. Noise that is drawn a number at a time comes back only after many other draws.
bool one_choice(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  const bool close = circumstances.draws_between <= kDrawsOfOneSample;
  const bool noise = a.place->op.find("normal") != std::string::npos || a.place->op == "gauss";
  if (a.place != b.place) return close || !noise;
  const bool clips =
      (second.step >= 0 || b.process->helper) && circumstances.draws >= kFewestClips * circumstances.readers;
  return close && (!noise || circumstances.draws_between == 0) && (circumstances.readers == 2 || clips);
}

// Ranks build one model and one dataset, share a shuffle of which each takes a part, and agree on one number for a
// whole step, such as the size of its images.
bool shared_by_ranks(const DrawnRange& second, const DrawSource& a, const Circumstances& circumstances) {
  const DrawSource& b = *second.source;
  if (a.purpose == Purpose::order || b.purpose == Purpose::order) return true;
  if (b.process->helper) return false;
  if (circumstances.steps == 0) return !circumstances.between_results || b.single;
  return second.step < 1 ||
         (b.single && b.process->python && circumstances.draws <= circumstances.readers * circumstances.steps);
}

// An image and its mask flipped together, or inputs and labels shuffled alike.
bool paired(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  if (a.place->op != b.place->op) return false;
  if (a.purpose == Purpose::order && b.purpose == Purpose::order && a.process->python) {
    return a.place != b.place && first.step == second.step;
  }
  if (!a.small || !b.small) return false;
  if (a.sequential && a.process->python) return first.step == second.step && one_choice(first, second, circumstances);
  // One function makes one choice for both. Noise is no choice, and two bare draws are two places.
  const bool noise = a.place->op.ends_with("normal") || a.place->op == "dropout";
  const bool one_function = a.place->location == b.place->location ||
                            (a.process->python && !a.place->direct && a.place->callee == b.place->callee);
  // A dataset runs ahead of the steps, so one may end between the two.
  const bool one_line_twice =
      a.process->python && !a.place->direct && circumstances.readers == 2 && second.step - first.step <= 1;
  return (a.place != b.place || one_line_twice) && !noise && one_function &&
         first.short_digest == second.short_digest && a.generator->variant == b.generator->variant &&
         (a.process->python || !a.generator->is_kernel());
}

std::string stream_text(const DrawnRange& range) {
  const trace::Address& address = range.address;
  if (range.source->value_bits > 0) return "values " + digest_hex(address.stream);
  if (address.sequential) return "generator state " + digest_hex(address.stream);
  return fmt::format("stream {:x}:{:x}, blocks [{}, {})", address.stream, address.stream_high, address.begin,
                     address.end);
}

std::string draw_text(const DrawnRange& range, const Overlap& overlap) {
  const DrawSource& source = *range.source;
  std::string who = fmt::format("{} at {}, {}", source.place->op,
                                line_of(source.place->location, overlap.second.source->place->location),
                                range.step < 0 ? "set-up" : fmt::format("step {}", range.step));
  if (overlap.reach != Reach::one_process) who += ", " + process_name(*source.process);
  if (overlap.twin_kernels() && !source.generator->variant.empty()) who += ", " + source.generator->variant + " call";
  return who;
}

std::string range_text(const DrawnRange& range, const Overlap& overlap) {
  const std::string value = std::isnan(range.first_value) ? "" : fmt::format(", first value {}", range.first_value);
  return fmt::format("{}: {}{}", draw_text(range, overlap), stream_text(range), value);
}

// For the picture of the two ranges.
void add_range(Finding& finding, const std::string& side, const DrawnRange& range, const Overlap& overlap) {
  finding.evidence.push_back({side + "_draw", draw_text(range, overlap)});
  if (range.source->value_bits > 0 || range.address.sequential) return;
  finding.evidence.push_back({side + "_begin", static_cast<std::int64_t>(range.address.begin)});
  finding.evidence.push_back({side + "_end", static_cast<std::int64_t>(range.address.end)});
}

}  // namespace

bool Overlap::same_place() const {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  // Two layers built on one line are two places, although their initialisers share a call path.
  if (a.purpose == Purpose::initialization && b.purpose == Purpose::initialization) return false;
  return a.place == b.place || (a.generator->variant != b.generator->variant && a.place->op == b.place->op &&
                                a.place->location == b.place->location);
}

bool Overlap::twin_kernels() const {
  const Generator& a = *first.source->generator;
  const Generator& b = *second.source->generator;
  return same_place() && (a.variant != b.variant ||
                          (a.id != b.id && a.is_kernel() && first.source->global_seed == second.source->global_seed));
}

const Place& Overlap::seeded_at() const {
  const DrawSource& source = *second.source;
  const bool follows_global_seed = source.generator->is_kernel();
  return follows_global_seed ? *source.global_seed : *source.generator->seeded_at;
}

Reach reach_between(const Process& first, const Process& second) {
  if (&first == &second) return Reach::one_process;
  return first.rank != second.rank ? Reach::ranks : Reach::workers;
}

bool deliberate(const DrawnRange& first, const DrawnRange& second, const Circumstances& circumstances) {
  const DrawSource& a = *first.source;
  const DrawSource& b = *second.source;
  const Reach reach = reach_between(*a.process, *b.process);
  if (a.evaluation && b.evaluation) return true;
  // A key that is split twice gives the same parts twice, which shows if anything draws from them.
  if (a.purpose == Purpose::seeding || b.purpose == Purpose::seeding) {
    return a.purpose == b.purpose || a.evaluation || b.evaluation || reach != Reach::one_process;
  }
  // Evaluation under a fixed seed often borrows the seed that the program began with.
  if ((a.evaluation || b.evaluation) && a.sequential && a.process->python) return true;
  if (a.purpose == Purpose::initialization || b.purpose == Purpose::initialization) {
    return a.purpose != b.purpose || reach != Reach::one_process || first.step != second.step;
  }
  // Processes that each train a model of their own are the trials of a sweep.
  const auto own_model = [](const Process& process) { return process.python && (!process.helper || process.trains); };
  if (reach == Reach::workers && own_model(*a.process) && own_model(*b.process)) return true;
  if (reach == Reach::ranks) return shared_by_ranks(second, a, circumstances);
  // The workers of one epoch must shuffle a stream alike, if each is to take a part of its own.
  if (reach == Reach::workers) {
    return a.process->streams && a.purpose == Purpose::order && a.place == b.place && first.step == second.step &&
           a.process->worker != b.process->worker;
  }
  return paired(first, second, circumstances);
}

Finding start_finding(std::string_view rule, const Overlap& overlap) {
  const DrawSource& source = *overlap.second.source;
  Finding finding{
      .rule = std::string(rule), .location = source.place->location, .step = reported_step(overlap.second.step)};
  finding.evidence_lines = {range_text(overlap.first, overlap), range_text(overlap.second, overlap)};
  finding.evidence = {{"first_range", stream_text(overlap.first)},   {"first_step", overlap.first.step},
                      {"second_range", stream_text(overlap.second)}, {"second_step", overlap.second.step},
                      {"overlapping_draws", overlap.count},          {"draws", overlap.draws}};
  add_range(finding, "first", overlap.first, overlap);
  add_range(finding, "second", overlap.second, overlap);
  if (!source.generator->seed.empty()) finding.evidence.push_back({"seed", source.generator->seed});
  if (overlap.reach != Reach::one_process) {
    finding.evidence.push_back({"processes", std::vector<std::string>{process_name(*overlap.first.source->process),
                                                                      process_name(*source.process)}});
  }
  return finding;
}

}  // namespace samebits::audit
