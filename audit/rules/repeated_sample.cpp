#include <fmt/format.h>

#include <map>
#include <unordered_set>

#include "audit/draws/batch_repeats.h"
#include "audit/draws/overlap.h"
#include "audit/findings/repairs.h"
#include "audit/findings/rule.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kRepeatedSample = {
    .id = "repeated-sample",
    .summary = "One place in the code repeats its draw or data across steps, epochs, workers or ranks",
    .severity = "error; warning where replays cannot decide",
    .explanation =
        "The model sees the same dropout mask, augmentation or data order again and again, and nothing fails.\n\n"
        "The usual causes are:\n\n"
        "- a key that never advances, or a seed that is set inside the loop;\n"
        "- workers or ranks that all start from the same generator state;\n"
        "- under TensorFlow's seeding, a graph function that is called both with and without a gradient tape, which "
        "gives it two kernels with the same seed;\n"
        "- a number drawn in Python or Lua while a graph was traced, which the graph keeps as a constant;\n"
        "- a loader that shuffles the same way in every epoch, gives every worker the same shard, or caches after "
        "its augmentation.\n\n"
        "The rule compares draws by the part of the random stream that they read, so values that agree by chance do "
        "not count. It compares data by the digests of its rows.\n\n"
        "To learn whether a repeated draw matters, the audit replays the run twice, each time with other values in "
        "one of the two copies. It reports an error if both replays change the same result, and a warning if they "
        "cannot decide. Fixed noise in validation and a sweep from one seed therefore pass. Some deliberate repeats, "
        "such as one flip for an image and its mask, give only a note. The rule ignores a loader that was not asked "
        "to shuffle, and a constant of a graph that eager mode also draws only once.",
    .faulty_example = R"(local key = sb.key(3)
for _ in sb.steps(5) do
  local kept = sb.random.dropout(sb.ones({ 64 }), 0.5, { key = key })
  sb.metric("kept", sb.sum(kept))
end
)",
    .repaired_example = R"(local key = sb.key(3)
for step in sb.steps(5) do
  local kept = sb.random.dropout(sb.ones({ 64 }), 0.5, { key = key:fold(step) })
  sb.metric("kept", sb.sum(kept))
end
)",
};

using trace::EpochChange;
// For each kind of epoch change that was seen, the place at which such a training loader is made.
using EpochChanges = std::map<EpochChange, const Place*>;

bool is_sequential(const DrawSource& source) {
  return source.process->python && is_sequential_family(*source.generator);
}

// Returns false if nothing was seen that explains why the seed stays the same in every epoch.
bool explain_epochs(const EpochChanges& changes, bool in_worker, bool shuffles, Finding& finding) {
  const auto loader = [&](EpochChange change) { return line_of(changes.at(change)->location, finding.location); };
  if (in_worker && changes.contains(EpochChange::missed_by_workers)) {
    finding.why =
        "The main process changes the dataset between epochs, but the loader's workers are persistent: each keeps the "
        "copy that it got in the first epoch.";
    finding.fix = fmt::format(
        "Pass `persistent_workers=False` to the loader at {}, or keep the epoch in a "
        "`multiprocessing.Value(\"i\", 0)`, which the workers share.",
        loader(EpochChange::missed_by_workers));
    relate(finding, changes.at(EpochChange::missed_by_workers)->location, "the workers are made persistent here");
    return true;
  }
  for (const auto& [change, part] :
       {std::pair{EpochChange::sampler_not_told, "sampler"}, std::pair{EpochChange::dataset_not_told, "dataset"}}) {
    // A sampler runs in the main process, and only chooses the order.
    if (!changes.contains(change) || (change == EpochChange::sampler_not_told && (in_worker || !shuffles))) continue;
    if (!shuffles && !in_worker) continue;
    finding.why = fmt::format("The {} is never told the epoch, so it starts from the same seed in each.", part);
    finding.fix = fmt::format("Call `{0}.set_epoch(epoch)` before each epoch, on the {0} of the loader at {1}.", part,
                              loader(change));
    return true;
  }
  return false;
}

// For the generators of Python, NumPy and PyTorch.
void explain_sequential(const Overlap& overlap, const EpochChanges& changes, Finding& finding) {
  const DrawSource& source = *overlap.second.source;
  const Generator& generator = *source.generator;
  const Process& process = *source.process;
  const Location& here = finding.location;
  const std::string name = generator_name(generator);
  const bool shuffles = source.purpose == trace::Purpose::order;
  const bool across_epochs = overlap.reach != Reach::ranks && overlap.first.source->process->worker == process.worker;
  if (across_epochs && explain_epochs(changes, process.worker >= 0, shuffles, finding)) return;
  if (overlap.reach == Reach::ranks) {
    finding.why = fmt::format("The ranks seed {} alike, so they add the same randomness to different data.", name);
    finding.fix = repair_ranks(generator, here);
  } else if (shuffles && across_epochs && !generator.library.empty() && changes.contains(EpochChange::told)) {
    finding.why = fmt::format("The program sets the epoch, but that does not reach the seed of {}.", name);
    finding.fix =
        "Call `shuffled.set_epoch(epoch)` before each epoch, where shuffled is the very dataset or sampler that "
        "shuffles, not one that wraps it.";
  } else if (overlap.reach == Reach::workers || (process.helper && generator.copied)) {
    finding.why = fmt::format("Each worker or task starts from one state of {}, by a copy or by the same seed.", name);
    finding.fix = repair_workers(generator, *source.place, process, here);
  } else if (shuffles && generator.library == "torch") {
    finding.why = "PyTorch's sampler starts from the same seed every time.";
    finding.fix = "Call `sampler.set_epoch(epoch)` before each epoch, also on a sampler that is made anew for it.";
  } else {
    finding.why = generator.copied ? fmt::format("An earlier state of {} is copied or put back each time.", name)
                                   : fmt::format("The same seed starts {} again and again.", name);
    // A seeding cannot be moved out of the loop if its seed changes on purpose, only too seldom, or if there are two
    // seeding calls.
    const bool seeding_stays =
        overlap.seed_changes || overlap.first.source->generator->seeded_at != generator.seeded_at;
    finding.fix = process.pooled ? repair_tasks(generator, *source.place, here)
                                 : repair_restart(generator, *source.place, seeding_stays, here);
  }
}

void explain_twin_kernels(const Overlap& overlap, Finding& finding) {
  const DrawSource& a = *overlap.first.source;
  const DrawSource& b = *overlap.second.source;
  const std::string seed = b.generator->seed.empty() ? "one seed" : "one seed, " + b.generator->seed;
  const bool variants = a.generator->variant != b.generator->variant;
  finding.why = variants
                    ? fmt::format(
                          "The {} and the {} call of this graph function own separate kernels with {}. A gradient "
                          "tape runs its own copy of the graph, seeds included, and each copy starts at the "
                          "beginning of the stream.",
                          a.generator->variant, b.generator->variant, seed)
                    : fmt::format(
                          "Each trace and each inlined call of this graph function owns a separate kernel with {}, "
                          "and each kernel starts at the beginning of the stream.",
                          seed);
  finding.fix = b.process->python
                    ? "Draw from a tf.random.Generator made outside the function, or pass a new stateless seed to "
                      "each call."
                    : "Pass the function a new key for each call, such as sb.key(0):fold(step), and draw with "
                      "{ key = key }.";
  for (const DrawSource* source : {&a, &b}) {
    relate(finding, source->caller->location,
           variants ? fmt::format("the {} call", source->generator->variant) : "called here");
  }
}

void explain_processes(const Overlap& overlap, Finding& finding) {
  if (overlap.reach == Reach::ranks) {
    finding.why = "The ranks seed this generator alike, so they add the same randomness to different data.";
    finding.fix = "Seed each rank differently once the model is built, for instance with seed + rank.";
  } else {
    finding.why = "Each worker starts from a copy of one generator state, and the parent's copy never advances.";
    finding.fix = overlap.second.source->process->worker >= 0
                      ? "Seed the generator in each worker from a seed that changes with worker and epoch, such as "
                        "torch.utils.data.get_worker_info().seed."
                      : "Give each task its own generator, for instance from numpy.random.SeedSequence(seed).spawn(n).";
  }
}

void explain_one_process(const Overlap& overlap, Finding& finding) {
  const DrawSource& source = *overlap.second.source;
  const bool python = source.process->python;
  const std::string seed = source.generator->seed.empty() ? "the same seed" : "the seed " + source.generator->seed;
  if (source.value_bits > 0) {
    finding.why = "The values agree more often than chance allows, so the generator restarts or is not advanced.";
    finding.fix = "Seed once, before the loop, and give each stateless draw a seed that includes the step.";
  } else if (source.caller->role == trace::SiteRole::lanes) {
    finding.message = fmt::format("{} draws the same random values in every lane of a vmap", source.place->op);
    finding.why = "The key is not among the mapped arguments, so all the examples share one draw.";
    finding.fix = "Split the key into one for each lane, and map over those too.";
  } else if (source.caller->role == trace::SiteRole::shards && overlap.first.step == overlap.second.step) {
    finding.message = fmt::format("{} draws the same random values in several shards", source.place->op);
    finding.why = "The key enters the shard_map replicated, so different data gets the same noise.";
    finding.fix = "Give each shard a key of its own: `jax.random.fold_in(key, jax.lax.axis_index(AXIS))`.";
  } else if (source.caller->maps_a_dataset() && source.generator->is_kernel()) {
    finding.why =
        fmt::format("Each pass over a dataset makes its random ops anew, and they start from {} again.", seed);
    finding.fix = source.purpose == trace::Purpose::order
                      ? "Shuffle with Dataset.shuffle, and give fit that dataset in place of arrays."
                      : "Draw from a tf.random.Generator made outside the map, or make one pass over Dataset.repeat.";
  } else if (python && source.generator->is_key() && source.generator->family == "tensorflow") {
    finding.why = "A stateless draw is a pure function of its seed, and this place was given the same seed again.";
    finding.fix = "Give it a seed that includes the step and the example, or in Keras a keras.random.SeedGenerator.";
  } else if (source.generator->is_key() || (python && !source.sequential && source.generator->owner.empty())) {
    finding.why = "A draw is a pure function of its key, and this place was given the same key again.";
    finding.fix = python ? "Derive a new key for every draw, by splitting it or by folding in the step and the example."
                         : "Derive a new key for every draw, for instance key:fold(step).";
  } else if (source.generator->source == trace::SeedSource::derived) {
    finding.why = "Its seed is drawn from another generator, which is put back to an earlier state each time.";
    finding.fix = python ? fmt::format("Seed once: move the seeding at {} to before the loop.",
                                       line_of(overlap.seeded_at().location, finding.location))
                         : "Set the global seed once, before the loop, or make it depend on the epoch.";
  } else {
    finding.why = fmt::format("The generator was put back to an earlier state, by {} or by a copy.", seed);
    finding.fix = "Set the seed once, before the loop, or make it depend on the epoch or the step.";
  }
  relate(finding, source.caller->location, "called here");
}

Finding describe_repeat(const Overlap& overlap, const EpochChanges& changes) {
  const DrawSource& a = *overlap.first.source;
  const DrawSource& b = *overlap.second.source;
  Finding finding = start_finding(kRepeatedSample.id, overlap);
  if (overlap.reach != Reach::one_process) {
    finding.message = fmt::format("{} draws the same random values in {} as in {}", b.place->op,
                                  process_name(*b.process), process_name(*a.process));
  } else if (b.process->python && overlap.second.step < 0) {  // without an optimizer there are no steps to name
    finding.message = fmt::format("{} draws the same random values again", b.place->op);
  } else if (overlap.first.step == overlap.second.step) {
    finding.message = fmt::format("{} draws the same random values twice {}", b.place->op, at_step(overlap.first.step));
  } else {
    finding.message = fmt::format("{} draws the same random values {} as {}", b.place->op, at_step(overlap.second.step),
                                  at_step(overlap.first.step));
  }
  finding.message += fmt::format(" ({} of its {} {})", overlap.count, counted(overlap.draws, "draw"),
                                 overlap.count == 1 ? "is a repeat" : "are repeats");
  if (overlap.twin_kernels()) {
    explain_twin_kernels(overlap, finding);
    return finding;
  }
  if (!b.generator->is_key()) relate(finding, overlap.seeded_at().location, "the generator is seeded here");
  if (is_sequential(b) && b.generator->source != trace::SeedSource::derived) {
    explain_sequential(overlap, changes, finding);
    for (const DrawSource* one : {&b, &a}) relate_seeding_call(finding, *one->generator->seeded_at, *one->place);
  } else if (overlap.reach == Reach::one_process) {
    explain_one_process(overlap, finding);
  } else {
    explain_processes(overlap, finding);
  }
  if (b.generator->is_key() && b.process->python) {
    relate(finding, overlap.seeded_at().location, "the key is made here");
  }
  return finding;
}

Finding describe_repeat(const BatchRepeat& repeat, bool python, const EpochChanges& changes) {
  Finding finding{.rule = std::string(kRepeatedSample.id),
                  .location = repeat.consumed_at->location,
                  .step = reported_step(repeat.step)};
  switch (repeat.kind) {
    case BatchRepeat::Kind::same_order:
      finding.message = fmt::format("this shuffled loader yields the same order in {} as in {} ({} of its {} repeat)",
                                    repeat.second, repeat.first, repeat.repeated, counted(repeat.total, "epoch"));
      finding.why =
          "Its shuffle starts from the same seed in every epoch, or a cache after it replays the first order.";
      finding.fix = python ? "Reshuffle in each epoch: call set_epoch(epoch) on a DistributedSampler, seed only once, "
                             "or use Dataset.shuffle after any cache."
                           : "Shuffle after any cache, and with a seed or key that changes in each epoch.";
      explain_epochs(changes, changes.contains(EpochChange::missed_by_workers), true, finding);
      break;
    case BatchRepeat::Kind::same_shard:
      finding.message = fmt::format("{} yields the same data as {} ({} of its {})", repeat.second, repeat.first,
                                    repeat.repeated, counted(repeat.total, "row"));
      finding.why = fmt::format("The data is not split among the {}, so every epoch holds each row several times.",
                                repeat.across_ranks ? "ranks" : "workers");
      finding.fix = !python ? "Shard the dataset, so that each worker reads a part of its own."
                    : repeat.across_ranks
                        ? "Give each rank its own part: pass the loader "
                          "`sampler=torch.utils.data.DistributedSampler(dataset)`, or use Dataset.shard."
                        : "In __iter__, yield only `itertools.islice(rows, info.id, None, "
                          "info.num_workers)`, where info is torch.utils.data.get_worker_info().";
      break;
    case BatchRepeat::Kind::cached_augmentation:
      finding.location = repeat.drawn_at->location;
      finding.message = fmt::format("{} augments only the first epoch: {} of the {} in the second are the same again",
                                    repeat.drawn_at->op, repeat.repeated, counted(repeat.total, "row"));
      finding.why = "A cache comes after the random map, and replays the rows that were augmented once.";
      finding.fix = "Put the cache before the random map.";
      break;
  }
  if (repeat.replayed) {
    finding.why = "itertools.cycle keeps the batches of the first epoch and replays them: the loader never runs again.";
    finding.fix =
        "Start the loader anew for each epoch: replace the cycle with "
        "`itertools.chain.from_iterable(itertools.repeat(loader))`.";
  }
  relate(finding, repeat.made_at->location, "the loader is made here");
  finding.evidence = {
      {"first", repeat.first}, {"second", repeat.second}, {"repeated", repeat.repeated}, {"total", repeat.total}};
  return finding;
}

// The host draws at one line.
struct HostDraws {
  const Place* place = nullptr;
  const Place* caller = nullptr;
  std::int64_t count = 0;
  std::unordered_set<std::uint64_t> frozen;  // the distinct ones
  std::int64_t first_step = 0;
  std::optional<std::int64_t> repeat_step;
  std::vector<double> preview;
  bool python = false;
  bool host = true;  // false for the framework's own draw
};

Finding describe_repeat(const HostDraws& draws) {
  Finding finding{.rule = std::string(kRepeatedSample.id),
                  .location = draws.place->location,
                  .step = reported_step(*draws.repeat_step)};
  finding.message =
      fmt::format("{} ran only while the graph was traced, and its value is frozen: {} reuse {}", draws.place->op,
                  counted(draws.count, "execution"), counted(draws.frozen.size(), "draw"));
  finding.why = fmt::format("{} runs only during tracing, so a host draw becomes a constant of the graph.",
                            draws.python ? "A compiled function's Python" : "A graph function's Lua");
  finding.fix = fmt::format("Draw with {}, or draw outside the function and pass the value in as a tensor.",
                            draws.python ? "the framework's own random ops" : "sb.random inside the graph");
  if (!draws.host) {
    finding.message = fmt::format("{} ran only while the model was built, and its value is frozen: {} reuse {}",
                                  draws.place->op, counted(draws.count, "call"), counted(draws.frozen.size(), "draw"));
    finding.why = "A functional model keeps a tensor that it is wired up with as a constant.";
    finding.fix = "Draw inside a layer's `call`, or use a layer such as `keras.layers.GaussianNoise`.";
  }
  relate(finding, draws.caller->location, "each call here gets the same value");
  if (!draws.preview.empty()) {
    finding.evidence_lines = {fmt::format("drawn {}: {}", at_step(draws.first_step), draws.preview.front()),
                              fmt::format("used again {}", at_step(*draws.repeat_step))};
  }
  finding.evidence = {{"frozen", true}, {"executions", draws.count}, {"values", draws.preview}};
  return finding;
}

// True if two repeats share a cause. Keys that are split from one key which never advances repeat at the same steps,
// under the same call.
bool repeat_together(const Overlap& one, const Overlap& other) {
  const DrawSource& a = *one.second.source;
  const DrawSource& b = *other.second.source;
  const bool one_call =
      a.caller->location.file.empty() ? a.place->outermost == b.place->outermost : a.caller == b.caller;
  return one_call && !a.sequential && a.generator->owner == b.generator->owner && one.first.step == other.first.step &&
         one.second.step == other.second.step;
}

class RepeatCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    batches_.see(cursor, event);
    if (const auto* batch = std::get_if<trace::Batch>(&event); batch != nullptr && !batch->evaluation) {
      epoch_changes_.try_emplace(batch->epoch_change, &cursor.place(batch->source));
    }
    const auto* draw = std::get_if<trace::Draw>(&event);
    if (draw != nullptr && (draw->host || draw->frozen) && !draw->evaluation && draw->redraw == trace::Redraw::none) {
      count_host_draw(run, cursor, *draw);
    }
  }

  void end_trace(const RunInfo& /*run*/, Cursor& /*cursor*/) override { batches_.end_trace(); }

  void end_run(const RunInfo& run, std::span<const Overlap> overlaps) override {
    if (trace::setting(run.settings, "mode") == "eager" && run.factor != Factor::resume)
      eager_runs_.push_back(run.index);
    bool shuffle_repeats = false;
    bool workers_repeat = false;
    for (const Overlap& overlap : overlaps) {
      if (!overlap.same_place()) continue;
      if (overlap.judgement.excuse != nullptr) note_excuse(kRepeatedSample.id, overlap, ledger_);
      if (!overlap.matters()) continue;
      const DrawSource& source = *overlap.second.source;
      shuffle_repeats |= source.purpose == trace::Purpose::order || source.place->op == "permutation";
      workers_repeat |= overlap.reach == Reach::workers;
      if (overlap.restored_at == nullptr) report(overlap, overlaps);
    }
    for (const BatchRepeat& repeat : batches_.end_run()) {
      if (repeat.kind == BatchRepeat::Kind::same_order && shuffle_repeats) continue;
      if (repeat.kind == BatchRepeat::Kind::same_shard && workers_repeat && !repeat.across_ranks) continue;
      ledger_.add(cause_at("loader", repeat.made_at->location), describe_repeat(repeat, run.python, epoch_changes_));
    }
    epoch_changes_.clear();
  }

  void end_audit() override {
    for (const auto& [key, draws] : host_draws_) {
      if (!draws.repeat_step || drawn_once_anyway(key.second, draws)) continue;
      ledger_.add(cause_at("frozen", draws.place->location), describe_repeat(draws));
      ledger_.explain(*draws.place);
      if (draws.python) ledger_.explain(*draws.caller);
      ledger_.taint(key.first, draws.first_step);
    }
  }

 private:
  void count_host_draw(const RunInfo& run, Cursor& cursor, const trace::Draw& draw) {
    const Place& place = cursor.place(draw.site);
    HostDraws*& known = by_place_[{run.index, &place}];
    if (known == nullptr) known = &host_draws_[{run.index, place.location}];
    HostDraws& draws = *known;
    if (draw.frozen && draws.frozen.empty()) {
      draws = {.place = &place, .first_step = cursor.step(), .preview = draw.preview, .python = run.python};
    }
    if (draw.frozen || draws.frozen.empty()) ++draws.count;
    if (!draw.frozen) return;
    const std::uint64_t key = hash_of(draw.address.stream, draw.address.stream_high, draw.address.begin,
                                      draw.value.digest, std::hash<std::string>()(cursor.process().name));
    if (!draws.frozen.insert(key).second && !draws.repeat_step) {
      draws.repeat_step = cursor.step();
      draws.caller = &cursor.place(draw.caller);
      draws.host = draw.host || !draws.python;
    }
  }

  // True if the eager run draws no more often. The program then caches the value itself, and the graph is not to blame.
  bool drawn_once_anyway(const Location& line, const HostDraws& frozen) const {
    for (const std::size_t run : eager_runs_) {
      const auto eager = host_draws_.find({run, line});
      if (eager == host_draws_.end() || !eager->second.frozen.empty()) continue;
      if (eager->second.count <= static_cast<std::int64_t>(frozen.frozen.size())) return true;
    }
    return false;
  }

  // One seeding, one key or one graph function is one cause, however many places draw from it.
  std::string cause_of(const Overlap& overlap, std::span<const Overlap> overlaps) const {
    const DrawSource& source = *overlap.second.source;
    if (const auto known = causes_.find(source.place); known != causes_.end()) return known->second;
    if (overlap.twin_kernels() && !source.caller->location.file.empty()) {
      return cause_at("kernels", source.caller->location);
    }
    if (source.sequential && source.generator->source == trace::SeedSource::derived && !causes_.empty()) {
      return first_cause_;
    }
    for (const Overlap& link : overlaps) {
      if (!link.matters()) continue;
      const Place* other = link.second.source->place == source.place  ? link.first.source->place
                           : link.first.source->place == source.place ? link.second.source->place
                                                                      : nullptr;
      if (link.same_place() && repeat_together(link, overlap)) other = link.second.source->place;
      if (const auto known = causes_.find(other); known != causes_.end()) return known->second;
    }
    const Location& seeded = overlap.seeded_at().location;
    return cause_at(kRepeatedSample.id,
                    seeded.file.empty() || overlap.twin_kernels() ? source.place->location : seeded);
  }

  void report(const Overlap& overlap, std::span<const Overlap> overlaps) {
    const Place& place = *overlap.second.source->place;
    const std::string cause = cause_of(overlap, overlaps);
    if (ledger_.explains(place) && ledger_.find(cause) == nullptr) return;
    if (causes_.empty()) first_cause_ = cause;
    causes_.emplace(&place, cause);
    ledger_.add(cause, describe_repeat(overlap, epoch_changes_),
                fmt::format("{} repeats for the same reason", place.op));
    ledger_.explain(place);
  }

  BatchRepeats batches_;
  EpochChanges epoch_changes_;
  std::map<const Place*, std::string> causes_;
  std::string first_cause_;
  std::map<std::pair<std::size_t, Location>, HostDraws> host_draws_;
  std::map<std::pair<std::size_t, const Place*>, HostDraws*> by_place_;
  std::vector<std::size_t> eager_runs_;
};

}  // namespace

Rule repeated_sample() { return {kRepeatedSample, make_check<RepeatCheck>}; }

}  // namespace samebits::audit
