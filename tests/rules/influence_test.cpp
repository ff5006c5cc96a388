// What replays decide about a repeat or an unseeded generator. Each test is a small program that writes a trace.
#include <functional>
#include <set>

#include "audit/read/catalog.h"
#include "audit/read/words.h"
#include "tests/rules/synthetic.h"

namespace samebits::audit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Its values are digests, which depend on whatever they are computed from.
class Program {
 public:
  explicit Program(const ReplayRequest& request) : perturbed_(request.handles.begin(), request.handles.end()) {}

  void seed(std::uint32_t line, std::uint64_t seed, trace::SeedSource source = trace::SeedSource::given) {
    state_ = seed * 1000;
    trace.add(trace::Seed{.site = trace.site("seed", line),
                          .generator = 1,
                          .family = "numpy",
                          .seed = std::to_string(seed),
                          .source = source,
                          .pinned = source == trace::SeedSource::entropy});
  }

  trace::Digest draw(std::uint32_t line, bool evaluation = false) {
    trace::Draw event = trace.draw(line, {++state_, 0, 0, 1, true});
    event.handle = ++handles_;
    event.evaluation = evaluation;
    trace.add(event);
    return perturbed_.contains(event.handle) ? hash_of(state_, event.handle) : hash_of(state_);
  }

  void print(std::uint32_t line, std::initializer_list<trace::Digest> numbers) {
    std::string text = "result";
    for (const trace::Digest number : numbers) text += " 0." + std::to_string(number);
    trace.add(trace::Write{.site = trace.site("print", line),
                           .variable = "text " + std::to_string(line),
                           .value = {std::hash<std::string>()(text)},
                           .incidental = true,
                           .kind = trace::ResultKind::printed,
                           .text = text});
  }

  void predict(trace::Digest prediction) {
    trace.add(trace::Write{.site = trace.site("predict", 40),
                           .variable = "prediction",
                           .value = {prediction},
                           .kind = trace::ResultKind::output});
  }

  void update(trace::Digest& weights, trace::Digest gradient) {
    weights = hash_of(weights, gradient);
    trace.step(steps_++).write(50, "w", value(weights));
  }

  Synthetic trace = Synthetic::python();

 private:
  std::set<std::uint64_t> perturbed_;
  std::uint64_t state_ = 0;
  std::uint64_t handles_ = 0;
  std::int64_t steps_ = 0;
};

class Replays : public RulesTest {
 protected:
  std::vector<std::string> audit_program(const std::function<void(Program&)>& body, bool replayable = true) {
    const auto traces_of = [&](const ReplayRequest& request) {
      Program program(request);
      body(program);
      return save({program.trace});
    };
    std::vector<audit::Run> runs = {{.traces = traces_of({}), .replayable = replayable}};
    for (analysis_ = analyze(runs); !analysis_.replay_requests.empty(); analysis_ = analyze(runs)) {
      for (const ReplayRequest& request : analysis_.replay_requests) {
        runs.push_back({.factor = Factor::replay, .reference = 0, .traces = traces_of(request), .answers = request.id});
      }
    }
    replays_ = runs.size() - 1;
    return findings();
  }

  std::string evidence() const { return analysis_.findings.at(0).evidence_lines.at(2); }

  std::size_t replays_ = 0;
};

void reseeds_each_epoch(Program& program) {
  trace::Digest weights = 1;
  for (int epoch = 0; epoch < 3; ++epoch) {
    program.seed(2, 7);
    weights = hash_of(weights, program.draw(3));
  }
  program.print(4, {weights});
}

TEST_F(Replays, CopiesThatFeedOneResultAreAFault) {
  EXPECT_THAT(audit_program(reseeds_each_epoch), ElementsAre("error repeated-sample:3"));
  EXPECT_THAT(evidence(), HasSubstr("either copy change the printed line"));
  EXPECT_EQ(replays_, 2);
}

TEST_F(Replays, ACoarseVoteThatOnlySomeCopiesMoveIsAWarning) {
  for (const std::size_t decisive : {0, 1}) {
    const auto committee = [&](Program& program) {
      std::vector<trace::Digest> votes;
      for (int member = 0; member < 4; ++member) {
        program.seed(2, 7);
        program.predict(votes.emplace_back(hash_of(member, program.draw(3))));
      }
      program.print(4, {votes[decisive]});
    };
    EXPECT_THAT(audit_program(committee), ElementsAre("warning repeated-sample:3"));
  }
}

TEST_F(Replays, WithoutReplaysARepeatIsAWarning) {
  EXPECT_THAT(audit_program(reseeds_each_epoch, false), ElementsAre("warning repeated-sample:3"));
}

TEST_F(Replays, AProgramWithoutOverlapsNeedsNone) {
  const auto sound = [](Program& program) {
    program.seed(2, 7);
    program.print(4, {program.draw(3), program.draw(3)});
  };
  EXPECT_THAT(audit_program(sound), IsEmpty());
  EXPECT_EQ(replays_, 0);
}

TEST_F(Replays, FixedValidationNoisePasses) {
  for (const bool flagged : {false, true}) {
    const auto validates = [&](Program& program) {
      trace::Digest weights = 1;
      for (std::uint64_t epoch = 0; epoch < 4; ++epoch) {
        program.update(weights, epoch);
        program.seed(2, 7);
        program.print(4, {hash_of(weights, program.draw(3, flagged))});
      }
    };
    EXPECT_THAT(audit_program(validates), IsEmpty());
    EXPECT_EQ(replays_, flagged ? 1 : 2);
  }
}

TEST_F(Replays, NoiseThatOnlyLooksLikeEvaluationIsAFault) {
  const auto trains_on_it = [](Program& program) {
    trace::Digest weights = 1;
    for (int step = 0; step < 4; ++step) {
      program.seed(2, 7);
      program.update(weights, program.draw(3, true));
    }
  };
  EXPECT_THAT(audit_program(trains_on_it), ElementsAre("error repeated-sample:3"));
}

TEST_F(Replays, ADiscardedCopyPasses) {
  const auto discards = [](Program& program) {
    program.seed(2, 7);
    program.draw(3);
    program.seed(4, 7);
    program.print(6, {program.draw(5)});
  };
  EXPECT_THAT(audit_program(discards), IsEmpty());
}

TEST_F(Replays, ARepeatIsUndecidedInAProgramWithoutResults) {
  const auto silent = [](Program& program) {
    for (int epoch = 0; epoch < 3; ++epoch) {
      program.seed(2, 7);
      program.draw(3);
    }
  };
  EXPECT_THAT(audit_program(silent), ElementsAre("warning repeated-sample:3"));
}

enum class Summary : std::uint8_t { none, best, mean, identical_trials };

TEST_F(Replays, TrialsPassUnlessTheyAreMixedOrIdentical) {
  const auto sweep = [&](Summary summary) {
    return audit_program([&](Program& program) {
      std::vector<trace::Digest> scores;
      for (int trial = 0; trial < 3; ++trial) {
        program.seed(2, 7);
        scores.push_back(hash_of(summary == Summary::identical_trials ? 0 : trial, program.draw(3)));
      }
      program.print(4, {scores[0], scores[1], scores[2]});
      if (summary == Summary::best) program.print(5, {*std::ranges::max_element(scores)});
      if (summary == Summary::mean) program.print(5, {hash_of(scores[0], scores[1], scores[2])});
    });
  };
  EXPECT_THAT(sweep(Summary::none), IsEmpty());
  EXPECT_THAT(sweep(Summary::best), IsEmpty());
  EXPECT_THAT(sweep(Summary::mean), ElementsAre("warning repeated-sample:3"));
  EXPECT_THAT(evidence(), HasSubstr("combined only later"));
  EXPECT_THAT(sweep(Summary::identical_trials), ElementsAre("warning repeated-sample:3"));
  EXPECT_THAT(evidence(), HasSubstr("identical"));
}

TEST_F(Replays, ARepeatWithinEachTrialOfASweepIsAFault) {
  const auto sweep = [](Program& program) {
    for (trace::Digest trial = 0; trial < 2; ++trial) {
      trace::Digest weights = trial;
      for (int epoch = 0; epoch < 2; ++epoch) {
        program.seed(2, 7);
        weights = hash_of(weights, program.draw(3));
      }
      program.print(4, {weights});
    }
  };
  EXPECT_THAT(audit_program(sweep), ElementsAre("error repeated-sample:3"));
}

TEST_F(Replays, CommonRandomNumbersAreAWarning) {
  const auto compares = [](Program& program) {
    trace::Digest setting = 1;
    for (std::uint64_t round = 1; round <= 3; ++round) {
      for (int side = 0; side < 2; ++side) {
        program.seed(2, round);
        setting = hash_of(setting, program.draw(3));
      }
      program.print(4, {setting});
    }
  };
  EXPECT_THAT(audit_program(compares), ElementsAre("warning repeated-sample:3"));
}

TEST_F(Replays, IndependentRepeatsShareOnePairOfReplays) {
  const auto validates_thrice = [](Program& program) {
    for (std::uint64_t epoch = 0; epoch < 4; ++epoch) {
      for (const std::uint32_t line : {10, 20, 30}) {
        program.seed(line, line);
        program.print(line + 2, {hash_of(epoch, program.draw(line + 1))});
      }
    }
  };
  EXPECT_THAT(audit_program(validates_thrice), IsEmpty());
  EXPECT_EQ(replays_, 2);
}

TEST_F(Replays, AnUnseededGeneratorIsReportedAtTheFirstDrawThatMatters) {
  const auto unseeded = [](Program& program) {
    program.seed(2, 1, trace::SeedSource::entropy);
    program.draw(3);
    const trace::Digest used = program.draw(4);
    program.seed(5, 2, trace::SeedSource::entropy);
    program.draw(6);
    program.print(7, {used});
  };
  EXPECT_THAT(audit_program(unseeded), ElementsAre("error unseeded-rng:4", "note unseeded-rng:6"));
  EXPECT_THAT(analysis_.findings[0].evidence_lines.at(0), HasSubstr("proved by pinning"));
}

TEST(Words, ALineSplitsIntoWordsAndNumbers) {
  EXPECT_THAT(words_of("epoch 3: loss=[0.5, -1e-3]"), ElementsAre("epoch", "3", "loss", "0.5", "-1e-3"));
  EXPECT_THAT(words_of("2026-01-02 10:11:12,345 a:1"), ElementsAre("2026-01-02", "10:11:12,345", "a", "1"));
  EXPECT_TRUE(is_fraction("97.5%"));
  EXPECT_FALSE(is_number("1.2.3"));
}

TEST(Words, NamesOfOneRunAreCoveredAndResultsAreNot) {
  OneRunNames names;
  for (const char* name : {"4711", "k3_x9qzb", "/scratch/", "3f2a9c10-77aa-4bcd-8e00-123456789abc"}) names.add(name);
  for (const char* word :
       {"4711", "job-4711.log", "tmpk3_x9qzb", "/scratch/a", "run-3f2a9c10", "0x7f3a9c0012d0", "1:02:03"}) {
    EXPECT_TRUE(names.cover(word)) << word;
  }
  for (const char* word : {"47110", "0.4711", "loss", "/data/a", "0x1f"}) EXPECT_FALSE(names.cover(word)) << word;
}

}  // namespace
}  // namespace samebits::audit
