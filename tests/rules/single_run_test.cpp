// What the rules conclude from one run.
#include <algorithm>
#include <numeric>
#include <random>

#include "tests/rules/synthetic.h"

namespace samebits::audit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using trace::Purpose;

trace::Address blocks(std::uint64_t stream, std::uint64_t begin = 0, std::uint64_t end = 2) {
  return {stream, 0, begin, end};
}
trace::Address state(std::uint64_t digest) { return {digest, 0, 0, 1, true}; }

// These traces cannot be replayed, so a repeat is at most a warning.
using Draws = RulesTest;

TEST_F(Draws, RangesMustOverlapAndNotOnlyTouch) {
  for (const std::uint64_t begin : {3, 4}) {
    Synthetic run;
    run.add(run.draw(1, blocks(7, 0, 4))).add(run.draw(2, blocks(7, begin, 9), "uniform"));
    EXPECT_EQ(alone({run}).size(), begin == 3 ? 1 : 0);
  }
}

TEST_F(Draws, ALongRangeIsNotHiddenByAShortOne) {
  Synthetic run;
  run.add(run.draw(1, blocks(7, 0, 100))).add(run.draw(2, blocks(7, 1, 2))).add(run.draw(3, blocks(7, 50, 51)));
  EXPECT_THAT(alone({run}), ElementsAre("warning seed-reuse:2"));
  EXPECT_EQ(analysis_.findings[0].related.size(), 2);
}

TEST_F(Draws, FamiliesDoNotShareStreams) {
  Synthetic run = Synthetic::python();
  run.add(trace::Seed{.generator = 1, .family = "torch"}).add(run.draw(1, state(5)));
  run.add(trace::Seed{.generator = 1, .family = "numpy"}).add(run.draw(2, state(5)));
  EXPECT_THAT(alone({run}), IsEmpty());
}

TEST_F(Draws, OneReseedingIsOneFinding) {
  Synthetic run = Synthetic::python();
  for (int step = 0; step < 3; ++step) {
    run.step(step).add(trace::Seed{.site = run.site("seed", 3), .generator = 1, .seed = "42"});
    run.add(run.draw(4, state(1))).add(run.draw(5, state(2)));
  }
  EXPECT_THAT(alone({run}), ElementsAre("warning repeated-sample:4"));
  EXPECT_EQ(analysis_.findings[0].step, 1);
  EXPECT_EQ(analysis_.findings[0].related[0].location.line, 3);
}

TEST_F(Draws, DeliberateRepeatsLeaveANote) {
  for (int kind = 0; kind < 4; ++kind) {
    Synthetic run = Synthetic::python();
    for (int step = 0; step < 3; ++step) {
      trace::Draw draw = run.draw(4, state(1));
      draw.evaluation = kind == 0;
      if (kind == 1 && step > 0) draw.redraw = trace::Redraw::backward;
      if (kind == 2) draw.purpose = Purpose::initialization;
      run.step(step);
      if (kind == 3) run.add(trace::Trial{});
      run.add(draw);
    }
    EXPECT_THAT(alone({run}), ElementsAre(testing::StartsWith("note"))) << kind;
  }
}

TEST_F(Draws, AKeyThatIsSplitAndDrawnFromIsAWarningOnlyIfThatRecurs) {
  for (const int steps : {1, 3}) {
    Synthetic run = Synthetic::python();
    for (int step = 0; step < steps; ++step) {
      run.step(step);
      for (const std::uint32_t line : {2, 3}) {
        run.site("split", line, trace::SiteRole::split);
        trace::Draw split = run.draw(line, blocks(step + 1), "split");
        split.purpose = Purpose::seeding;
        run.add(split);
      }
      if (steps == 1) {
        EXPECT_THAT(alone({run}), ElementsAre("note seed-reuse:3"));
      }
      run.add(run.draw(4, blocks(step + 1)));
    }
    EXPECT_THAT(alone({run}), testing::UnorderedElementsAre("note seed-reuse:3",
                                                            steps == 1 ? "note seed-reuse:4" : "warning seed-reuse:4"));
  }
}

TEST_F(Draws, RanksMayShareAShuffleButNoNoise) {
  for (const Purpose purpose : {Purpose::order, Purpose::general}) {
    std::vector<Synthetic> ranks = {Synthetic::python(0), Synthetic::python(1)};
    for (Synthetic& rank : ranks) {
      rank.add(rank.draw(2, state(9)));
      trace::Draw draw = rank.draw(4, state(1));
      draw.purpose = purpose;
      rank.step(1).add(draw);
    }
    EXPECT_EQ(std::ranges::count(alone(ranks), "warning repeated-sample:4"), purpose == Purpose::order ? 0 : 1);
  }
  EXPECT_THAT(analysis_.findings[0].message, HasSubstr("in rank 1 as in rank 0"));
}

TEST_F(Draws, KilledWorkersWithOneStateRepeatAndAreNotCutShort) {
  std::vector<Synthetic> workers = {Synthetic::python(-1, 0), Synthetic::python(-1, 1)};
  for (Synthetic& worker : workers) worker.add(worker.draw(4, state(1))).ending.reset();
  EXPECT_THAT(alone(workers), ElementsAre("warning repeated-sample:4"));
  EXPECT_FALSE(analysis_.cut_short);
}

TEST_F(Draws, ARepeatAcrossARestoreBlamesTheCheckpoint) {
  Synthetic run = Synthetic::python();
  run.step(0).add(run.draw(4, state(1)));
  run.step(1).add(trace::Checkpoint{.site = run.site("load", 2), .restored = true}).add(run.draw(4, state(1)));
  EXPECT_THAT(alone({run}), ElementsAre("error resume-divergence:4"));
}

// `count` values of `bits` bits without an address, which start over after `period`.
Synthetic values_only(int bits, int count, int period) {
  Synthetic run = Synthetic::python();
  std::mt19937_64 words;
  for (int i = 0; i < count; ++i) {
    if (i % period == 0) words.seed(1);
    trace::Draw draw = run.draw(4, {});
    draw.value = value(std::hash<std::string>()(std::to_string(words() >> (64 - bits))), {});
    draw.collision_bits = bits;
    run.step(i).add(draw);
  }
  return run;
}

TEST_F(Draws, EqualValuesCountOnlyBeyondChance) {
  for (const int bits : {1, 8, 23}) {
    EXPECT_THAT(alone({values_only(bits, 20000, 20000)}), IsEmpty()) << bits;
    EXPECT_THAT(alone({values_only(bits, 600, 200)}), ElementsAre("warning repeated-sample:4")) << bits;
  }
  EXPECT_THAT(alone({values_only(23, 101, 100)}), IsEmpty());
  EXPECT_THAT(alone({values_only(63, 101, 100)}), ElementsAre("warning repeated-sample:4"));
}

TEST_F(Draws, EachRangeKeepsItsOwnLength) {
  const auto read_after_long_draw = [](std::uint64_t begin) {
    Synthetic run;
    run.step(0).add(run.draw(4, {7, 0, 0, 1})).add(run.draw(4, {7, 0, 1, 1ULL << 40U}));
    return run.add(run.draw(5, {7, 0, begin, begin + 1}));
  };
  EXPECT_THAT(alone({read_after_long_draw(1ULL << 40U)}), IsEmpty());
  EXPECT_THAT(alone({read_after_long_draw((1ULL << 40U) - 1)}), ElementsAre("warning seed-reuse:5"));
}

TEST_F(Draws, AThreadThatLosesItsSeedIsUnstableInput) {
  Synthetic run = Synthetic::python();
  for (const std::uint32_t thread : {1, 2}) run.add(trace::Seed{.generator = 1, .thread = thread});
  trace::Draw draw = run.draw(4, state(1));
  draw.thread = 1;
  EXPECT_THAT(alone({run.add(draw)}), ElementsAre("error unstable-input:4"));
}

using Loaders = RulesTest;

void add_epoch(Synthetic& run, int epoch, const std::vector<trace::Digest>& rows, bool shuffled, int worker = -1) {
  for (std::size_t i = 0; i + 1 < rows.size(); i += 2) {
    run.add(trace::Batch{.site = run.site("next", 8),
                         .source = run.site("loader", 2),
                         .epoch = epoch,
                         .worker = worker,
                         .digest = rows[i] * 1000 + rows[i + 1],
                         .rows = {rows[i], rows[i + 1]},
                         .shuffled = shuffled});
  }
}

std::vector<trace::Digest> rows_from(trace::Digest first, std::size_t count) {
  std::vector<trace::Digest> rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

TEST_F(Loaders, OnlyAShuffledLoaderMustChangeItsOrder) {
  for (const bool shuffled : {false, true}) {
    Synthetic run;
    for (int epoch = 0; epoch < 2; ++epoch) add_epoch(run, epoch, rows_from(1, 16), shuffled);
    EXPECT_EQ(alone({run}).size(), shuffled ? 1 : 0);
  }
}

TEST_F(Loaders, AFairShuffleOfFewRowsMayRepeat) {
  for (const std::size_t count : {2, 4, 6}) {
    Synthetic run;
    std::mt19937 generator(1);
    std::vector<trace::Digest> rows = rows_from(1, count);
    for (int epoch = 0; epoch < 500; ++epoch) {
      std::shuffle(rows.begin(), rows.end(), generator);
      add_epoch(run, epoch, rows, true);
    }
    EXPECT_THAT(alone({run}), IsEmpty()) << count;
  }
}

TEST_F(Loaders, AFairShuffleOfWholeBatchesMayRepeat) {
  Synthetic run;
  std::mt19937 generator(1);
  std::vector<trace::Digest> batches = rows_from(1, 3);
  for (int epoch = 0; epoch < 50; ++epoch) {
    std::shuffle(batches.begin(), batches.end(), generator);
    for (const trace::Digest batch : batches) {
      run.add(trace::Batch{.epoch = epoch, .digest = batch, .rows = rows_from(100 * batch, 16), .shuffled = true});
    }
  }
  EXPECT_THAT(alone({run}), IsEmpty());
}

TEST_F(Loaders, WorkersMustHaveTheirOwnShards) {
  for (const trace::Digest second_shard : {1, 9}) {
    Synthetic run;
    add_epoch(run, 0, rows_from(1, 8), false, 0);
    add_epoch(run, 0, rows_from(second_shard, 8), false, 1);
    EXPECT_EQ(alone({run}).size(), second_shard == 1 ? 1 : 0);
  }
}

TEST_F(Loaders, ACachedAugmentationDiffersFromDataMadeInTheSetUp) {
  for (const bool lazy : {false, true}) {
    Synthetic run;
    if (lazy) run.step(0);
    for (std::uint64_t row = 0; row < 8; ++row) run.add(run.draw(5, blocks(row)));
    for (int epoch = 0; epoch < 2; ++epoch) add_epoch(run.step(epoch + 1), epoch, rows_from(1, 8), false);
    EXPECT_EQ(alone({run}).size(), lazy ? 1 : 0);
  }
  EXPECT_EQ(analysis_.findings[0].location.line, 5);
}

TEST_F(Loaders, TheDrawThatShufflesTheSecondEpochIsNoCachedAugmentation) {
  Synthetic run;
  for (int epoch = 0; epoch < 2; ++epoch) {
    run.step(epoch).add(run.draw(5, blocks(epoch)));
    add_epoch(run, epoch, rows_from(1, 4), false);
  }
  EXPECT_THAT(alone({run}), ElementsAre());
}

using State = RulesTest;

TEST_F(State, CorruptionAbsorbsItsSpreadAndTheCrashButNoOtherWriter) {
  Synthetic run;
  for (const char* name : {"a", "b", "c"}) run.write(1, name, value(1), true);
  run.step(0).write(4, "a", value(2, {0})).op("add", 5, {2, 1}, 3).write(6, "b", value(3, {0}));
  run.write(7, "c", value(4, {8, 8})).ending = trace::End{.outcome = trace::Outcome::script_error};
  EXPECT_THAT(alone({run}), ElementsAre("error state-corruption:4", "error state-corruption:7"));
  EXPECT_THAT(analysis_.explained_failures, ElementsAre(0));
}

TEST_F(State, AReadNeedsAWriteOnEveryPathToIt) {
  const auto faults = [&](const std::vector<std::vector<trace::Arm>>& writes, const std::vector<trace::Arm>& read) {
    Synthetic run;
    for (const auto& arms : writes) run.add(trace::Access{run.site("variable", 2), "v", true, 1, arms});
    return alone({run.add(trace::Access{run.site("read", 5), "v", false, 1, read})}).size();
  };
  const trace::Arm p{0, 1, true};
  const trace::Arm not_p{0, 1, false};
  const trace::Arm q{0, 2, true};
  const trace::Arm not_q{0, 2, false};
  EXPECT_EQ(faults({{p}}, {not_p}), 1);
  EXPECT_EQ(faults({{p}}, {}), 1);
  EXPECT_EQ(faults({{p}}, {q}), 1);
  EXPECT_EQ(faults({{p, q}, {not_p}}, {}), 1);
  EXPECT_EQ(faults({{p}}, {q, p}), 0);
  EXPECT_EQ(faults({{p}, {not_p}}, {}), 0);
  EXPECT_EQ(faults({{p, q}, {p, not_q}, {not_p}}, {}), 0);
  EXPECT_EQ(faults({}, {p, not_p}), 0);
}

TEST_F(State, BroadcastsAreJudgedByTheirBatchAxes) {
  const auto faults = [&](const trace::BroadcastOperand& a, const trace::BroadcastOperand& b, bool rejoins = false) {
    Synthetic run;
    return alone({run.add(trace::Broadcast{run.site("multiply", 3), {a, b}, {8, 8}, rejoins})}).size();
  };
  const trace::BroadcastOperand column{.shape = {8, 1}, .batch_axis = 0, .trainable = true, .per_step = true};
  const trace::BroadcastOperand square{.shape = {8, 8}, .batch_axis = 0, .trainable = true, .per_step = true};
  const trace::BroadcastOperand weights{.shape = {8}, .batch_axis = 0, .per_step = true};
  const trace::BroadcastOperand mean{.trainable = true, .batch_reduced = true};
  EXPECT_EQ(faults(column, weights), 1);
  EXPECT_EQ(faults(weights, square), 1);
  EXPECT_EQ(faults(mean, weights), 1);
  EXPECT_EQ(faults({.shape = {8, 1}, .batch_axis = 0}, weights), 1);
  EXPECT_EQ(faults({.shape = {8, 1}, .batch_axis = 0}, {.shape = {8}, .batch_axis = 0}), 0);
  EXPECT_EQ(faults(mean, weights, true), 0);
  EXPECT_EQ(faults(square, {.shape = {8}, .batch_axis = 0}), 0);
  EXPECT_EQ(faults(square, {.shape = {8}, .trainable = true}), 0);
  EXPECT_EQ(faults(column, {.shape = {1, 8}, .batch_axis = 1, .per_step = true}), 0);
}

TEST_F(State, ParallelDrawsWarnInALoopAndNeedAWitnessInAMap) {
  const auto run = [](trace::SiteRole caller, trace::Digest loss) {
    Synthetic made = Synthetic::python();
    trace::Draw draw = made.draw(3, {1, 0, 0, 4});
    draw.caller = made.site("call", 7, caller);
    return made.step(0).add(draw).metric(loss);
  };
  EXPECT_THAT(alone({run(trace::SiteRole::general, 1)}), IsEmpty());
  EXPECT_THAT(alone({run(trace::SiteRole::parallel_loop, 1)}), ElementsAre("warning unstable-input:3"));
  const Synthetic map = run(trace::SiteRole::parallel_map, 1);
  EXPECT_THAT(against(map, Factor::rerun, map), ElementsAre("note unstable-input:3"));
  for (const Factor factor : {Factor::rerun, Factor::threads}) {
    EXPECT_THAT(against(map, factor, run(trace::SiteRole::parallel_map, 2)), ElementsAre("error unstable-input:3"));
  }
}

TEST_F(State, GapsAndCutTracesAreNotChecked) {
  Synthetic run;
  run.add(trace::Gap{"XLA", "opaque"}).add(trace::Gap{"XLA", "opaque"}).step(4).ending.reset();
  EXPECT_THAT(alone({run}), IsEmpty());
  EXPECT_TRUE(analysis_.cut_short);
  ASSERT_EQ(analysis_.not_checked.size(), 2);
  EXPECT_THAT(analysis_.not_checked[1].what, HasSubstr("after step 4"));
}

}  // namespace
}  // namespace samebits::audit
