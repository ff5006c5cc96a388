// What the rules conclude from the differences between runs.
#include "audit/compare/origin_table.h"
#include "tests/rules/synthetic.h"

namespace samebits::audit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using trace::Accuracy;
using trace::OpKind;

// exp at line 1 gives `first`, and all that follows depends on it.
Synthetic chain(trace::Digest first, trace::Settings settings = {}) {
  Synthetic run(std::move(settings));
  run.step(0).op("exp", 1, {5}, first).probe("exp", 1).op("sum", 2, {first}, first + 100).metric(first + 100);
  return run;
}

TEST(OriginTable, OnlyThoseInUseOutliveTwoGenerations) {
  OriginTable marks;
  EXPECT_EQ(marks.find(1), std::nullopt);
  for (trace::Digest digest = 1; digest <= 3 * OriginTable::kGeneration; ++digest) {
    marks.set(digest, digest + 5);
    ASSERT_EQ(marks.find(1), 6U);
    ASSERT_EQ(marks.find(digest), digest + 5);
  }
  EXPECT_EQ(marks.find(2 * OriginTable::kGeneration), 2 * OriginTable::kGeneration + 5);
  EXPECT_EQ(marks.find(2), std::nullopt);
  EXPECT_EQ(marks.find(0), std::nullopt);
}

using Runs = RulesTest;

TEST_F(Runs, TheFactorDecidesHowGraveRoundingIs) {
  EXPECT_THAT(against(chain(10), Factor::device, chain(10)), IsEmpty());
  EXPECT_THAT(against(chain(10), Factor::device, chain(11)), ElementsAre("note device-divergence:1"));
  EXPECT_THAT(analysis_.probe_requests, IsEmpty());
  EXPECT_THAT(against(chain(10), Factor::mode, chain(11)), ElementsAre("note mode-divergence:1"));
  EXPECT_THAT(against(chain(10), Factor::threads, chain(11)), ElementsAre("warning nondeterministic-reduction:1"));
  EXPECT_THAT(against(chain(10), Factor::rerun, chain(11)), ElementsAre("error nondeterministic-reduction:1"));
}

TEST_F(Runs, UnderReproducibleNumericsAnyDifferenceIsAnError) {
  const trace::Settings exact = {{"numerics", "reproducible"}};
  for (const Factor factor : {Factor::device, Factor::mode, Factor::threads}) {
    EXPECT_THAT(against(chain(10, exact), factor, chain(11, exact)), ElementsAre(testing::StartsWith("error")));
  }
}

TEST_F(Runs, OtherFactorsAreNotBlamedForARerunButKeepTheirOwnFaults) {
  const auto with_matmul = [](trace::Digest first, trace::Digest product) {
    return chain(first).op("matmul", 7, {6}, product).probe("matmul", 7);
  };
  EXPECT_THAT(audit({{Factor::baseline, {with_matmul(10, 50)}},
                     {Factor::device, {with_matmul(12, 50)}},
                     {Factor::threads, {with_matmul(13, 51)}},
                     {Factor::rerun, {with_matmul(11, 50)}}}),
              ElementsAre("error nondeterministic-reduction:1", "warning nondeterministic-reduction:7"));
}

TEST_F(Runs, AWrongKernelIsFoundAfterRounding) {
  Synthetic wrong = chain(11).op("sqrt", 3, {111}, 60).probe("sqrt", 3, Accuracy::wrong).metric(60, 9);
  EXPECT_THAT(against(chain(10).op("sqrt", 3, {110}, 61).metric(61), Factor::device, wrong),
              ElementsAre("error device-divergence:3", "note device-divergence:1"));
}

TEST_F(Runs, AnOriginWithoutAProbeIsReplayed) {
  const auto run = [](trace::Digest root) { return Synthetic().step(9).op("sqrt", 3, {5}, root).metric(root); };
  against(run(1), Factor::device, run(2));
  ASSERT_EQ(analysis_.probe_requests.size(), 2);
  EXPECT_EQ(analysis_.probe_requests[1].step, 9);
  EXPECT_EQ(analysis_.probe_requests[1].identity, 3);

  const auto answer = [&](Accuracy accuracy, double sample) { return run(7).probe("sqrt", 3, accuracy, {sample}); };
  const auto replayed = [&](Accuracy accuracy) {
    return audit({{Factor::baseline, {run(1)}},
                  {Factor::device, {run(2)}},
                  {Factor::probe, {answer(Accuracy::rounding, 1)}, 0},
                  {Factor::probe, {answer(accuracy, 1 + 0x1p-22)}, 1}});
  };
  EXPECT_THAT(replayed(Accuracy::wrong), ElementsAre("error device-divergence:3"));
  EXPECT_THAT(replayed(Accuracy::rounding), ElementsAre("note device-divergence:3"));
  EXPECT_THAT(analysis_.findings[0].evidence_lines, testing::Contains("2 ULPs apart"));
  EXPECT_THAT(analysis_.probe_requests, IsEmpty());
}

TEST_F(Runs, OpsMayBeMissingOrReorderedButResultsMayNotBeMissing) {
  Synthetic eager;
  eager.step(0).op("exp", 1, {5}, 10).op("log", 2, {5}, 11);
  for (std::uint32_t line = 100; line < 50000; ++line) eager.add(trace::Op{.identity = line, .output = value(line)});
  Synthetic graph;
  graph.step(0).op("log", 2, {5}, 11).op("exp", 1, {5}, 10);
  EXPECT_THAT(against(graph.metric(10), Factor::mode, eager.metric(10)), IsEmpty());
  EXPECT_THAT(against(graph, Factor::mode, Synthetic(eager).metric(10)), ElementsAre("error mode-divergence:90"));
  EXPECT_THAT(against(graph, Factor::mode, Synthetic(eager).write(4, "w", value(3))),
              ElementsAre("error mode-divergence:4"));
  EXPECT_THAT(against(graph, Factor::mode, Synthetic(eager).step(1)), ElementsAre("error mode-divergence:90"));
  eager.ending->digest = "other";
  EXPECT_THAT(against(graph, Factor::mode, eager), ElementsAre("error mode-divergence:90"));
}

TEST_F(Runs, ACutTraceIsComparedAsFarAsItGoes) {
  Synthetic cut = chain(10);
  cut.ending.reset();
  EXPECT_THAT(against(chain(10).metric(3).step(1).metric(4), Factor::rerun, cut), IsEmpty());
  EXPECT_TRUE(analysis_.cut_short);
}

TEST_F(Runs, AFusedOpIsFrozenOnlyIfItReadsWhatItsTwinsDoNot) {
  const auto fused = [](trace::Digest constant) {
    Synthetic graph;
    graph.step(0).add(trace::Op{
        .site = graph.site("add", 2), .identity = 2, .inputs = {5, constant, 7}, .output = value(21), .replaces = {1}});
    return graph.probe("add", 2).metric(21);
  };
  Synthetic eager;
  eager.step(0).op("multiply", 1, {5, 6}, 10).op("add", 2, {10, 7}, 20).probe("add", 2).metric(20);
  EXPECT_THAT(against(fused(6), Factor::mode, eager), ElementsAre("note mode-divergence:2"));
  EXPECT_THAT(against(fused(8), Factor::mode, eager), ElementsAre("error mode-divergence:2"));
  EXPECT_THAT(analysis_.findings[0].message, HasSubstr("frozen while tracing"));
}

TEST_F(Runs, ASkippedStepOfAFusedChainShowsInTheSamples) {
  const auto found = [&](double sample) {
    Synthetic graph;
    graph.add(
        trace::Op{.site = graph.site("add", 2), .identity = 2, .inputs = {5}, .output = value(21), .replaces = {1}});
    Synthetic eager;
    eager.op("exp", 1, {5}, 10).op("multiply", 3, {10, 6}, 11).op("add", 2, {11, 5}, 20);
    return against(graph.probe("add", 2, Accuracy::rounding, {1}), Factor::mode,
                   eager.probe("add", 2, Accuracy::rounding, {sample}));
  };
  EXPECT_THAT(found(1.0000001), ElementsAre("note mode-divergence:2"));
  EXPECT_THAT(found(1.0001), ElementsAre("error mode-divergence:2"));
}

TEST_F(Runs, AFrozenValueIsFoundAfterRoundingOnlyIfItPartsTheMetrics) {
  const auto run = [](trace::Digest first, double loss) {
    return chain(first).step(5).op("multiply", 3, {first + 500}, first + 600).metric(first + 600, loss);
  };
  EXPECT_THAT(against(run(10, 1), Factor::mode, run(11, 1.0000001)), ElementsAre("note mode-divergence:1"));
  EXPECT_THAT(against(run(10, 1), Factor::mode, run(11, 2)),
              ElementsAre("error mode-divergence:3", "note mode-divergence:1"));
}

TEST_F(Runs, AFlipAfterRoundingAbsorbsWhatFollows) {
  const auto run = [](trace::Digest first, bool taken) {
    Synthetic made = chain(first);
    made.add(trace::Branch{.site = made.site("cond", 4), .identity = 4, .taken = taken});
    return taken ? made.write(5, "w", value(77)) : made;
  };
  EXPECT_THAT(against(run(10, true), Factor::device, run(11, false)),
              ElementsAre("warning unstable-branch:4", "note device-divergence:1"));
}

TEST_F(Runs, ResumingIsAFaultOnlyWhenTheRunChanges) {
  const auto run = [](bool restored, trace::Digest slot, trace::Digest loss) {
    Synthetic made;
    if (!restored) made.step(0).metric(1);
    made.add(trace::Checkpoint{made.site("checkpoint", restored ? 2 : 8), restored, 0, {"w"}, {{"w", 1}, {"m", slot}}});
    return made.step(1).metric(loss);
  };
  EXPECT_THAT(against(run(false, 5, 2), Factor::resume, run(true, 6, 2)), IsEmpty());
  EXPECT_THAT(against(run(false, 5, 2), Factor::resume, run(true, 6, 3)), ElementsAre("error resume-divergence:8"));
  EXPECT_THAT(analysis_.findings[0].message, HasSubstr("leaves out 'm'"));
}

TEST_F(Runs, DiffNamesTheFactorAndBlamesNobodyForAnotherSeed) {
  const auto judge = [&](const Synthetic& a, const Synthetic& b) { return judge_pair(save({a}), save({b})); };
  EXPECT_THAT(judge(chain(10), chain(10, {{"mode", "eager"}})), IsEmpty());
  const std::vector<Finding> threads = judge(chain(10, {{"threads", "1"}}), chain(11, {{"threads", "2"}}));
  ASSERT_EQ(threads.size(), 1);
  EXPECT_EQ(threads[0].factor, "threads");
  EXPECT_THAT(judge(chain(10, {{"seed", "1"}}), chain(11, {{"seed", "2"}})), IsEmpty());
}

using Programs = RulesTest;

// A value of `kind` at line 1, which reaches the weights only if `used`.
Synthetic program(OpKind kind, trace::Digest made, bool used = true) {
  Synthetic run = Synthetic::python();
  const trace::Digest input = used ? made : 1;
  return run.op("make", 1, {}, made, kind).step(0).op("mm", 2, {input}, input + 100).write(3, "w", value(input + 100));
}

TEST_F(Programs, ARaceIsNotTakenForUnwrittenMemory) {
  const auto run = [](trace::Digest first, trace::Digest second) {
    Synthetic made = Synthetic::python();
    made.step(0).op("mm", 1, {5}, first).write(3, "w", value(first));
    made.op("update", 2, {6}, second).write(4, "b", value(second));
    for (const std::uint64_t writer : {1, 2}) {
      made.add(trace::SharedWrite{.site = made.site("step", 7), .memory = 1, .writer = writer, .end = 9});
    }
    return made;
  };
  EXPECT_THAT(
      audit({{Factor::baseline, {run(10, 20)}}, {Factor::rerun, {run(11, 20)}}, {Factor::memory_fill, {run(10, 21)}}}),
      ElementsAre("error shared-state-race:7"));
}

TEST_F(Programs, TheKindOfTheOriginNamesTheRule) {
  const auto found = [&](OpKind kind, const Factor factor) {
    return against(program(kind, 10), factor, program(kind, 11));
  };
  EXPECT_THAT(found(OpKind::allocation, Factor::memory_fill), ElementsAre("error uninitialized-read:1"));
  EXPECT_THAT(found(OpKind::allocation, Factor::rerun), ElementsAre("error uninitialized-read:1"));
  EXPECT_THAT(found(OpKind::host_data, Factor::hash_seed), ElementsAre("error unstable-input:1"));
  EXPECT_THAT(found(OpKind::arrival, Factor::rerun), ElementsAre("error unstable-input:1"));
  EXPECT_THAT(found(OpKind::estimator, Factor::rerun), ElementsAre("error nondeterministic-reduction:1"));
  EXPECT_THAT(found(OpKind::kernel, Factor::recording), IsEmpty());
  EXPECT_EQ(analysis_.not_checked.size(), 1);
}

TEST_F(Programs, DataThatEqualsUnusedJunkInOneRunIsNoUninitializedRead) {
  const auto run = [](trace::Digest junk, trace::Digest label) {
    Synthetic made = Synthetic::python();
    made.op("empty", 1, {}, junk, OpKind::allocation).step(0).op("stack", 2, {label}, label + 100);
    return made.write(3, "w", value(label + 100));
  };
  EXPECT_THAT(against(run(10, 10), Factor::rerun, run(20, 11)), ElementsAre("error unstable-input:2"));
}

TEST_F(Programs, WhatNeverReachesTheResultsIsNoDifference) {
  EXPECT_THAT(against(program(OpKind::allocation, 10, false), Factor::rerun, program(OpKind::allocation, 11, false)),
              IsEmpty());
}

TEST_F(Programs, AnUnseededGeneratorIsAnErrorOnceItChangesTheResults) {
  const auto run = [](trace::Digest data, trace::SeedSource source = trace::SeedSource::entropy) {
    Synthetic made = program(OpKind::host_data, data);
    made.add(trace::Seed{.generator = 1, .seed = std::to_string(data), .source = source});
    return made.add(made.draw(7, {data, 0, 0, 1, true}));
  };
  EXPECT_THAT(against(run(10), Factor::rerun, run(10)), ElementsAre("note unseeded-rng:7"));
  EXPECT_THAT(audit({{Factor::baseline, {run(10)}},
                     {Factor::rerun, {run(11)}},
                     {Factor::hash_seed, {run(12)}},
                     {Factor::threads, {run(13)}}}),
              ElementsAre("error unseeded-rng:7"));
  EXPECT_EQ(analysis_.not_checked.size(), 2);
  EXPECT_THAT(alone({run(10)}), ElementsAre("error unseeded-rng:7"));
  EXPECT_THAT(against(run(10, trace::SeedSource::given), Factor::rerun, run(11, trace::SeedSource::given)),
              ElementsAre("error unseeded-rng:7"));
}

TEST_F(Programs, ReadingWhatAnEarlierRunWroteIsReportedAsThat) {
  Synthetic first = program(OpKind::host_data, 10).add(trace::File{.path = "/last.pt", .written = true});
  Synthetic second = program(OpKind::host_data, 11);
  second.add(trace::File{.site = second.site("open", 6), .path = "/last.pt"});
  EXPECT_THAT(against(first, Factor::rerun, second), ElementsAre("error unstable-input:6"));
  EXPECT_THAT(analysis_.findings[0].message, HasSubstr("an earlier run wrote"));
}

TEST_F(Programs, ACompiledFunctionIsJudgedByItsSamples) {
  const auto run = [](trace::Digest result, double sample) {
    Synthetic made = Synthetic::python();
    made.step(0)
        .op("compiled", 2, {1}, result, OpKind::compiled)
        .probe("compiled", 2, Accuracy::unclassified, {sample});
    return made.write(3, "w", value(result));
  };
  EXPECT_THAT(against(run(10, 1), Factor::mode, run(11, 1.0000001)), ElementsAre("note mode-divergence:2"));
  EXPECT_THAT(against(run(10, 1), Factor::mode, run(11, 1.5)), ElementsAre("error mode-divergence:2"));
}

TEST_F(Programs, AFewWeightsThatMoveNoLossAreAmplifiedRounding) {
  const auto run = [](trace::Digest result, double bias, double next_loss) {
    Synthetic made = Synthetic::python();
    made.step(0)
        .op("compiled", 2, {1}, result, OpKind::compiled)
        .probe("compiled", 2, Accuracy::unclassified, {1, 2, 3, bias});
    return made.write(3, "w", value(result)).step(1).metric(result, next_loss);
  };
  EXPECT_THAT(against(run(10, 0.01, 1), Factor::mode, run(11, -0.01, 1.0000001)),
              ElementsAre("note mode-divergence:2"));
  EXPECT_THAT(against(run(10, 0.01, 1), Factor::mode, run(11, -0.01, 1.0001)), ElementsAre("error mode-divergence:2"));
}

}  // namespace
}  // namespace samebits::audit
