#include "tests/rules/synthetic.h"

namespace samebits::audit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using trace::BatchProbe;
using trace::OpClass;

class BatchDependence : public RulesTest {
 protected:
  // The model is called on line 20. A softmax on line 7 changes a row by far more than rounding does.
  BatchProbe mixing() {
    return {.site = run_.site("forward", 20),
            .origin = run_.site("_softmax", 7),
            .model = "Net",
            .op_class = OpClass::softmax,
            .ops_before = 5,
            .dtype = "float32",
            .difference = 0.1,
            .precise_difference = 0.1,
            .rounding_error = 1e-7,
            .flat = true};
  }

  std::vector<std::string> judge(const std::vector<BatchProbe>& probes) {
    Synthetic run = run_;
    for (const BatchProbe& probe : probes) run.add(probe);
    return against(Synthetic::python(), Factor::batch, run);
  }

  Synthetic run_ = Synthetic::python();
};

TEST_F(BatchDependence, PrecisionDecidesAndNotSize) {
  BatchProbe probe = mixing();
  probe.difference = probe.precise_difference = 1e-6;
  EXPECT_THAT(judge({probe}), ElementsAre("warning batch-dependence:7"));
  EXPECT_EQ(analysis_.findings[0].related.at(0).location.line, 20);
  probe.difference = 0.5;
  probe.precise_difference = 1e-12;
  EXPECT_THAT(judge({probe}), ElementsAre("note batch-dependence:7"));
  probe.difference = 0;
  EXPECT_THAT(judge({probe}), IsEmpty());
}

TEST_F(BatchDependence, AllowsForTheErrorsInACacheAndForModelsInFloat64) {
  BatchProbe probe = mixing();
  probe.difference = probe.precise_difference = 4e-7;
  probe.variation = trace::Variation::cache;
  EXPECT_THAT(judge({probe}), ElementsAre("note batch-dependence:7"));
  probe = mixing();
  probe.dtype = "float64";
  probe.difference = probe.precise_difference = 1e-9;
  EXPECT_THAT(judge({probe}), ElementsAre("warning batch-dependence:7"));
  probe.difference = probe.precise_difference = 1e-15;
  EXPECT_THAT(judge({probe}), ElementsAre("note batch-dependence:7"));
}

TEST_F(BatchDependence, NotesAModelsRoundingOnceAtItsEarliestOp) {
  BatchProbe late = mixing();
  late.precise_difference = 0;
  BatchProbe early = late;
  early.origin = run_.site("addmm", 3);
  early.ops_before = 1;
  EXPECT_THAT(judge({late, early, late}), ElementsAre("note batch-dependence:3"));
  EXPECT_THAT(judge({early, mixing()}), ElementsAre("warning batch-dependence:7"));
}

TEST_F(BatchDependence, AnOutputThatIsTrainedOnOrUnreadRaisesNothing) {
  for (const auto use : {trace::OutputUse::trained, trace::OutputUse::unread}) {
    BatchProbe probe = mixing();
    probe.use = use;
    EXPECT_THAT(judge({probe}), IsEmpty());
    EXPECT_THAT(analysis_.not_checked, IsEmpty());
  }
}

TEST_F(BatchDependence, RowsThatMayBePartsOfOneSampleAreNotChecked) {
  BatchProbe probe = mixing();
  probe.op_class = OpClass::attention;
  EXPECT_THAT(judge({probe}), IsEmpty());
  EXPECT_THAT(analysis_.not_checked.at(0).why, HasSubstr("parts of one sample"));
  probe.axis_known = true;
  EXPECT_THAT(judge({probe}), ElementsAre("warning batch-dependence:7"));
  probe.pairwise = true;
  EXPECT_THAT(judge({probe}), IsEmpty());
}

TEST_F(BatchDependence, ABatchRunIsNotComparedWithItsBaseline) {
  EXPECT_THAT(against(Synthetic::python().metric(1), Factor::batch, Synthetic::python().metric(2)), IsEmpty());
}

}  // namespace
}  // namespace samebits::audit
