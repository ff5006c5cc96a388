#include "src/diff/explain.h"

#include <fmt/format.h>

#include "audit/changes/causes.h"
#include "audit/findings/analysis.h"
#include "audit/findings/wording.h"
#include "audit/report/source.h"
#include "audit/report/text.h"
#include "src/diff/rounds.h"

namespace samebits::diff {
namespace {

using changes::Verdict;

constexpr std::array kSideNames{"A", "B"};
constexpr std::size_t kMostListedLines = 5;

bool is_recorded(const Version& version) { return version.target.kind == runner::Target::Kind::recorded; }

std::string steps_text(const std::set<std::int64_t>& steps, std::int64_t last) {
  std::vector<std::string> numbers;
  for (const std::int64_t step : steps) {
    if (step <= last) numbers.push_back(std::to_string(step));
  }
  return numbers.empty()
             ? "the run"
             : fmt::format("the set-up and step{} {}", numbers.size() > 1 ? "s" : "", report::joined(numbers));
}

class Diff {
 public:
  explicit Diff(const Both<Version>& versions)
      : versions_(versions),
        progress_(versions[kA].name, versions[kA].settings),
        runners_{{{versions[kA], workspace_, progress_}, {versions[kB], workspace_, progress_}}},
        rounds_(catalog_, workspace_) {
    for (const std::size_t side : {kA, kB}) {
      result_.names[side] = versions[side].name;
      if (const auto& revision = versions[side].revision) result_.folders[side] = revision->working_folder;
    }
    for (std::int64_t step = 0; step < changes::kFirstSteps; ++step) steps_.insert(step);
  }

  changes::Explanation run() {
    const bool can_splice = std::ranges::none_of(versions_, is_recorded);
    if (!can_splice) request_.pairing = changes::Pairing::traces;
    if (!run_first(can_splice)) return std::move(result_);
    survey();
    if (!overview_.same && can_splice && !run_again()) return std::move(result_);
    note_conditions();
    if (overview_.same) {
      if (result_.cut_short || lapsed_) result_.verdict = Verdict::incomplete;
      return std::move(result_);
    }
    result_.verdict = Verdict::different;
    if (can_splice && rounds_.has_flow()) {
      search_causes();
    } else {
      give_first_cause(can_splice);
    }
    return std::move(result_);
  }

 private:
  void leave_out(const audit::NotChecked& gap) {
    if (std::ranges::count(result_.not_checked, gap.why, &audit::NotChecked::why) == 0)
      result_.not_checked.push_back(gap);
  }

  bool give_up(const audit::NotChecked& gap) {
    result_.verdict = Verdict::incomplete;
    result_.not_checked.insert(result_.not_checked.begin(), gap);
    return false;
  }

  bool check_ending(std::size_t side, const FinishedRun& run) {
    for (const audit::NotChecked& gap : run.remarks) leave_out(gap);
    for (const audit::NotChecked& gap : run.record.lapses) leave_out(gap);
    lapsed_ |= !run.record.lapses.empty();
    return run.record.succeeded() ||
           give_up({fmt::format("the results of {}", kSideNames[side]), report::describe(run.record.failure)});
  }

  bool run_first(bool with_flow) {
    progress_.expect("first run", 2 - std::ranges::count_if(versions_, is_recorded));
    for (const std::size_t side : {kA, kB}) {
      if (is_recorded(versions_[side])) {
        request_.traces[side] = versions_[side].target.runs.front();
        continue;
      }
      const FinishedRun run = runners_[side].run({.purpose = "first run",
                                                  .flow_steps = with_flow ? steps_ : std::set<std::int64_t>(),
                                                  .clock = Clock::record});
      if (!check_ending(side, run)) return false;
      request_.traces[side] = run.traces;
      rounds_.read(side, run.traces);
    }
    request_.unused_draws = rounds_.unused_draws();
    return true;
  }

  void survey() {
    overview_ = changes::overview_of(request_, catalog_);
    result_.cut_short = overview_.cut_short;
    result_.course = overview_.course;
  }

  changes::ResultDifferences compare_with_first(std::size_t side, const FinishedRun& run) {
    return changes::overview_of({{request_.traces[side], run.traces}, changes::Pairing::one_version}, catalog_).results;
  }

  bool run_again() {
    const bool only_text_differs = !overview_.results.state;
    const bool records_more = rounds_.has_flow() && !overview_.later_steps.empty();
    steps_.insert(overview_.later_steps.begin(), overview_.later_steps.end());
    rounds_.judge();
    progress_.expect("second run", 2);
    for (const std::size_t side : {kA, kB}) {
      // Another clock shows which of the printed numbers are timings.
      RunRequest request{.purpose = "second run",
                         .clock = only_text_differs && overview_.read_clock ? Clock::vary : Clock::replay};
      if (side == kA || records_more) request.flow_steps = steps_;
      if (side == kA) rounds_.add_saves(request);
      const FinishedRun run = runners_[side].run(request);
      if (!check_ending(side, run)) return false;
      changes::ResultDifferences own = compare_with_first(side, run);
      if (own.state || (own.numbers && only_text_differs && request.clock != Clock::vary)) {
        const changes::Sighting first = own.state.value_or(own.numbers.value_or(changes::Sighting()));
        return give_up({"the causes", fmt::format("{} does not agree with itself: {} differs between two of its runs "
                                                  "{} ({}). `samebits audit` finds out why",
                                                  kSideNames[side], first.subject, audit::at_step(first.step),
                                                  report::place(first.locations[kB]))});
      }
      request_.noise[side] = std::move(own.unsteady);
      if (records_more) rounds_.read(side, run.traces);
    }
    result_.notes.emplace_back("Each side agrees with itself in two runs.");
    if (only_text_differs && !(request_.noise[kA].empty() && request_.noise[kB].empty())) {
      result_.notes.emplace_back("Timings, and other text that changes from run to run, were not compared.");
      survey();
    }
    return true;
  }

  void note_conditions() {
    const Both<trace::Environment> environments = rounds_.environments();
    Both<trace::Settings> settings = overview_.settings;
    std::set<std::string> names;
    for (const std::size_t side : {kA, kB}) {
      for (const auto& [name, value] : settings[side]) names.insert(name);
      for (const trace::Settings* more : {&environments[side].versions, &environments[side].switches})
        settings[side].insert(more->begin(), more->end());
    }
    for (const auto& [name, phrase] : changes::differing(settings[kA], settings[kB])) names.insert(name);
    names.erase("role");
    if (names.contains("threads")) names.erase("torch.get_num_threads()");
    for (const std::string& name : names) {
      const auto shown = [&](std::size_t side) {
        return settings[side].contains(name) ? settings[side][name] : "unset";
      };
      if (shown(kA) != shown(kB))
        result_.differing_settings.push_back(fmt::format("{}: {}, {}", name, shown(kA), shown(kB)));
    }
    for (const std::size_t side : {kA, kB}) {
      if (overview_.took_entropy[side] && !is_recorded(versions_[side])) {
        result_.notes.push_back(fmt::format(
            "{} draws from a generator that it never seeds, or seeds by the time. That was pinned.", kSideNames[side]));
      }
      if (const std::uint64_t extra = overview_.results.extra[side]; extra > 0 && overview_.same) {
        result_.notes.push_back(fmt::format("{} also reports {} that {} does not.", kSideNames[side],
                                            audit::counted(extra, "value"), kSideNames[1 - side]));
      }
    }
    if (overview_.same && overview_.results.words) result_.notes.emplace_back("Some printed lines have other words.");
    if (overview_.same && !overview_.results.any_but_words) {
      leave_out({"the results", "neither side trains, saves or prints a number"});
      lapsed_ |= request_.pairing != changes::Pairing::traces;
    }
    if (const auto& revision = versions_[kA].revision) check_sources(*revision);
    for (const audit::NotChecked& gap : rounds_.gaps()) leave_out(gap);
    if (result_.cut_short) leave_out({"the rest of the runs", "a trace is cut short"});
  }

  // Checks that A ran the commit's code. A path into the user's checkout would make both sides run the same code.
  void check_sources(const runner::Revision& revision) {
    bool ran_the_commit = false;
    for (const std::string& file : overview_.sources_of_a) {
      const runner::Origin origin = revision.origin_of(file);
      ran_the_commit |= origin == runner::Origin::commit;
      if (origin != runner::Origin::working_tree) continue;
      leave_out({file, fmt::format("A ran this file as it is now, and not as commit {} has it", revision.commit)});
      lapsed_ = true;
    }
    if (ran_the_commit || lapsed_ || !overview_.same) return;
    leave_out({"commit " + revision.commit, "none of the code that A was seen to run is in it"});
    lapsed_ = true;
  }

  // Rounding cannot explain a reported number that is much further apart than the weights, such as a score computed on
  // the host. Such a number makes the search incomplete.
  void check_strays() {
    std::vector<changes::Stray>& strays = overview_.strays;
    if (!strays.empty() && overview_.read_clock) {
      const FinishedRun run = runners_[kB].run({.purpose = "with another clock", .clock = Clock::vary});
      // What a failed run never printed would pass for timings.
      const changes::Noise timings = run.record.succeeded() ? compare_with_first(kB, run).unsteady : changes::Noise();
      std::erase_if(strays, [&](const changes::Stray& stray) { return timings.contains(stray.source_in_b); });
    }
    strays.resize(std::min(strays.size(), kMostListedLines));
    for (const changes::Stray& stray : strays) {
      leave_out({report::place(stray.sighting.locations[kB]),
                 fmt::format("{} differs by {:.0f}%, which is far more than the weights do, and no op explains it",
                             stray.sighting.subject, 100 * stray.distance)});
      result_.searched_all = false;
    }
  }

  std::vector<changes::Cause> others_among(const std::vector<changes::Cause>& causes) const {
    std::vector<changes::Cause> left = changes::apart_from(causes, result_.causes);
    left.resize(std::min(left.size(), kMostListedLines));
    return left;
  }

  void search_causes() {
    rounds_.judge();
    const std::optional<audit::NotChecked> obstacle = rounds_.splice_on(runners_, steps_);
    const changes::Judgement& judgement = rounds_.judgement();
    result_.causes = changes::causes_of(overview_, judgement, rounds_.environments());
    result_.notes.push_back(
        fmt::format("Values were compared op by op, and against float64, in {}. In the other steps the ops, their "
                    "arguments, the draws and the data were compared.",
                    steps_text(steps_, overview_.steps[kB])));
    if (obstacle) leave_out(*obstacle);
    std::vector<changes::Cause> open = judgement.undecided;
    std::erase_if(open, [](const changes::Cause& cause) {
      return cause.kind == changes::Kind::rounding || cause.other_shapes || cause.locations[kB].file.empty();
    });
    for (const changes::Cause& cause : others_among(open)) {
      leave_out({report::place(cause.locations[kB]),
                 cause.message + "; it may only be the effect of an earlier difference, which could not be undone"});
    }
    for (const changes::Cause& cause : others_among(judgement.without_effect)) {
      result_.notes.push_back(fmt::format("At {}, {}. That changes no result in those steps.",
                                          report::place(cause.locations[kB]), cause.message));
    }
    if (overview_.more_steps) {
      leave_out({fmt::format("the steps after {}", *steps_.rbegin()),
                 "the versions differ in new ways at more steps than are recorded"});
    }
    result_.searched_all = !obstacle && open.empty() && !lapsed_ && !result_.cut_short && !overview_.more_steps &&
                           !judgement.causes.empty();
    if (result_.only_rounding()) check_strays();
  }

  void give_first_cause(bool ran) {
    result_.causes = changes::causes_of(overview_, {}, rounds_.environments());
    result_.causes.resize(1);
    leave_out({"the causes after the first",
               ran ? "only the ops of PyTorch and of scenarios can be spliced"
                   : "a trace cannot be run again with the other side's values; give `diff` the two programs"});
    // If both traces seem to come from the same code, the audit's rules can say why its results differ.
    const changes::Cause& first = result_.causes.front();
    const bool code_differs = first.kind == changes::Kind::computation && !first.same_code && overview_.first_cause;
    if (!ran && first.locations[kA].position() == first.locations[kB].position() &&
        (!code_differs || !result_.differing_settings.empty())) {
      result_.findings = audit::judge_pair(request_.traces[kA], request_.traces[kB]);
      report::apply_allow_comments(result_.findings);
    }
  }

  const Both<Version>& versions_;
  runner::Workspace workspace_;
  audit::Catalog catalog_;
  runner::Progress progress_;
  Both<VersionRunner> runners_;
  Rounds rounds_;
  std::set<std::int64_t> steps_;
  changes::OverviewRequest request_;
  changes::Overview overview_;
  changes::Explanation result_;
  bool lapsed_ = false;
};

}  // namespace

changes::Explanation explain(const Both<Version>& versions) { return Diff(versions).run(); }

}  // namespace samebits::diff
