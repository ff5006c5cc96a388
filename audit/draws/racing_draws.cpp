#include "audit/draws/racing_draws.h"

#include <fmt/format.h>

#include "audit/findings/wording.h"

namespace samebits::audit {

bool runs_in_parallel(const Place& caller) {
  return caller.role == trace::SiteRole::parallel_map || caller.role == trace::SiteRole::parallel_loop;
}

void report_racing_draw(std::string_view rule, std::size_t run, Cursor& cursor, const trace::Draw& draw,
                        Ledger& ledger) {
  if (cursor.generator(draw.generator).unseeded()) return;
  const Place& place = cursor.place(draw.site);
  const Place& caller = cursor.place(draw.caller);
  const bool loop = caller.role == trace::SiteRole::parallel_loop;
  Finding finding{
      .rule = std::string(rule),
      .severity = loop ? Severity::warning : Severity::error,
      .message = fmt::format("the {} race for the one generator that {} draws from",
                             loop ? "iterations of a loop" : "parallel calls of a map", place.op),
      .why = loop ? "Nothing makes an iteration's draw wait for the one before, so which iteration gets which values "
                    "is up to the scheduler, even with op determinism enabled."
                  : "Which element gets which values is up to the scheduler, whatever the seed.",
      .fix = loop ? "Pass parallel_iterations=1, draw from a tf.random.Generator, or draw once before the loop."
                  : "Use stateless ops with a seed made from the element's index, as Dataset.enumerate gives it.",
      .location = place.location,
      .step = reported_step(cursor.step())};
  relate(finding, caller.location, loop ? "the loop is here" : "the map is here");
  const std::string cause = cause_at("race", caller.location);
  if (loop) {
    ledger.taint(run, trace::kSetupStep);
  } else {
    ledger.suspect(Suspect::racing_draws, cause, finding);
    finding.severity = Severity::note;
    finding.why += " No two runs were seen to differ by it.";
  }
  ledger.add(cause, std::move(finding), "this draw races too");
}

}  // namespace samebits::audit
