#include "audit/draws/overlap.h"

#include <fmt/format.h>

#include <cmath>

#include "audit/draws/excuses.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

using trace::Purpose;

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

// Adds the facts from which a report draws the two ranges.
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

bool Overlap::splits() const {
  return first.source->purpose == Purpose::seeding || second.source->purpose == Purpose::seeding;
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
  const Judgement& judgement = overlap.judgement;
  if (judgement.evidence.empty()) return finding;
  finding.evidence.push_back({"influence", judgement.evidence});
  finding.evidence.push_back({"decided", overlap.is_fault()});
  if (overlap.is_fault()) {
    finding.evidence_lines.push_back("it matters: " + judgement.evidence);
    return finding;
  }
  finding.severity = Severity::warning;
  finding.evidence_lines.push_back("it may be meant: " + judgement.evidence);
  finding.evidence_lines.push_back(fmt::format("if it is, put the comment `samebits: allow {}` on this line", rule));
  return finding;
}

void note_excuse(std::string_view rule, const Overlap& overlap, Ledger& ledger) {
  const DrawSource& source = *overlap.second.source;
  const Excuse& excuse = *overlap.judgement.excuse;
  // In a scenario, the author has marked the draws with sb.evaluate, so no note is needed.
  if (!source.process->python && (source.evaluation || overlap.first.source->evaluation)) return;
  Finding finding{.rule = std::string(rule),
                  .severity = Severity::note,
                  .message = fmt::format("{} reads a part of a random stream again, which is excused: {}",
                                         source.place->op, excuse.name),
                  .why = std::string(excuse.reason),
                  .fix = "Nothing, if that is what the program does here. Otherwise give each draw a seed of its own.",
                  .location = source.place->location,
                  .step = reported_step(overlap.second.step),
                  .evidence = {{"excuse", std::string(excuse.name)}}};
  relate(finding, overlap.first.source->place->location, "it is first read here");
  ledger.add(fmt::format("excuse {}", excuse.name), std::move(finding), "this is excused too");
}

}  // namespace samebits::audit
