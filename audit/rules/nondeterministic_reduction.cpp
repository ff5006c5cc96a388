#include <fmt/format.h>

#include <map>

#include "audit/compare/difference.h"
#include "audit/findings/op_evidence.h"
#include "audit/findings/wording.h"
#include "audit/trace/settings.h"

namespace samebits::audit {
namespace {

constexpr RuleManual kNondeterministicReduction = {
    .id = "nondeterministic-reduction",
    .summary = "An op gives different bits for the same inputs",
    .severity = "error across reruns; warning across thread counts",
    .explanation =
        "Floating-point addition is not associative. If a kernel adds with atomics, or splits a sum among threads, "
        "its result depends on the threads' timing or number. Training then amplifies the difference in the last "
        "bit.\n\n"
        "Almost any sum could depend on its order, so the rule goes by what it observed:\n\n"
        "- An error: the op gave two different results for the same inputs and settings, either in two runs or when "
        "the audit repeated the kernel.\n"
        "- A warning: the result changes only with the thread count.\n"
        "- A note: the kernel uses atomics or is your own, but gave the same result every time.\n\n"
        "For an op of the backward pass, the finding is at the line of its forward op.",
    .faulty_example = R"(for _ in sb.steps(3) do
  sb.metric("total", sb.sum(sb.random.normal({ 1 << 20 })))
end
)",
    .repaired_example = R"(sb.scenario { numerics = "reproducible" }
for _ in sb.steps(3) do
  sb.metric("total", sb.sum(sb.random.normal({ 1 << 20 })))
end
)",
};

constexpr const char* kUseReproducible =
    R"(Use --numerics reproducible, or sb.scenario { numerics = "reproducible" }, which adds in one fixed order.)";
constexpr const char* kRepairKernel = "Give each output element one owner, and put a barrier between dependent stages.";

Finding start(const trace::Probe& probe, const Place& place, std::int64_t step) {
  Finding finding{
      .rule = std::string(kNondeterministicReduction.id), .location = place.location, .step = reported_step(step)};
  finding.fix = probe.custom_kernel ? kRepairKernel : kUseReproducible;
  finding.evidence = {{"op", place.op}, {"device", probe.device}, {"repeats", std::int64_t{probe.repeats}}};
  if (!place.forward_op.empty()) finding.evidence.push_back({"forward_op", place.forward_op});
  return finding;
}

Finding describe_witness(const trace::Probe& probe, const Place& place, std::int64_t step) {
  Finding finding = start(probe, place, step);
  finding.factor = "rerun";
  finding.message = fmt::format("{} gave two different results for the same inputs on {} {}", op_name(place),
                                probe.device, at_step(step));
  finding.why = probe.custom_kernel ? "The supplied kernel's result depends on the order in which its work-items run."
                                    : "The kernel adds floats with atomics, in whatever order its threads arrive, and "
                                      "float addition is not associative.";
  const std::string& dtype = probe.output.dtype;
  const std::string distance =
      dtype.find("float") == std::string::npos ? "" : ulps_text(probe.witness_ulps) + " apart; ";
  finding.evidence_lines = {
      fmt::format("first: element {} is {}", probe.witness_index, number_text(probe.witness_first, dtype)),
      fmt::format("again: element {} is {}", probe.witness_index, number_text(probe.witness_second, dtype)),
      fmt::format("{}{} of the {} result {}", distance, counted(probe.witness_count, "element"),
                  type_text(probe.output), probe.witness_count == 1 ? "differs" : "differ")};
  finding.evidence.insert(
      finding.evidence.end(),
      {{"digests", std::vector<std::string>{digest_hex(probe.output.digest), digest_hex(probe.witness)}},
       {"index", probe.witness_index},
       {"values", std::vector<double>{probe.witness_first, probe.witness_second}},
       {"ulps", probe.witness_ulps},
       {"differing_elements", probe.witness_count}});
  return finding;
}

Finding describe_unordered(const trace::Probe& probe, const Place& place, std::int64_t step) {
  Finding finding = start(probe, place, step);
  finding.severity = Severity::note;
  finding.message = fmt::format("{} may depend on scheduling on {}, but {} gave the same bits", op_name(place),
                                probe.device, counted(probe.repeats, "repeat"));
  finding.why = probe.custom_kernel
                    ? "The kernel is a supplied one, so repeating it is the only evidence of its order."
                    : "The kernel adds floats with atomics. Larger inputs or more threads may expose that.";
  if (probe.custom_kernel)
    finding.fix = "Nothing is known to be wrong. Audit it on larger inputs and on a real GPU too.";
  return finding;
}

class WitnessCheck : public Check {
 public:
  using Check::Check;

  void see(const RunInfo& run, Cursor& cursor, const trace::Event& event) override {
    const auto* probe = std::get_if<trace::Probe>(&event);
    if (probe == nullptr || (probe->witness == 0 && !probe->unordered)) return;
    const Place& place = cursor.place(probe->site);
    if (probe->witness != 0) ledger_.taint(run.index, cursor.step());
    if (!seen_.emplace(&place, probe->witness != 0).second) return;
    (probe->witness != 0 ? witnesses_ : unordered_)
        .push_back({&place, probe->custom_kernel,
                    (probe->witness != 0 ? describe_witness : describe_unordered)(*probe, place, cursor.step())});
    if (probe->witness != 0) cite_op(witnesses_.back().finding, run.index, {&probe->identity, 1});
  }

  // Runs at the end, so that a kernel which is also wrong has already been reported and stays one finding.
  void end_audit() override {
    for (std::vector<Observed>* list : {&witnesses_, &unordered_}) {
      std::map<std::string, std::string> kernels;
      for (Observed& observed : *list) {
        const Place& place = *observed.place;
        if (ledger_.explains(place)) continue;
        std::string cause = cause_at(kNondeterministicReduction.id, place.location);
        if (observed.custom || list == &unordered_) cause = kernels.try_emplace(place.op, cause).first->second;
        ledger_.add(cause, std::move(observed.finding), "the same kernel runs here");
        if (list != &witnesses_) continue;
        ledger_.explain(place);
        if (observed.custom) ledger_.explain_kernel(place.op);
      }
    }
  }

 private:
  struct Observed {
    const Place* place;
    bool custom;
    Finding finding;
  };

  std::set<std::pair<const Place*, bool>> seen_;
  std::vector<Observed> witnesses_;
  std::vector<Observed> unordered_;
};

const char* serial_call(const Place& place, const char* otherwise) {
  static const std::map<std::string, const char*> by_library = {
      {"xgboost", R"(Train with the parameter "nthread": 1, or give the linear booster "updater": "coord_descent".)"},
      {"lightgbm", R"(Train with the parameters "deterministic": True and "force_row_wise": True.)"},
      {"scipy", "Run this call with workers=1, and on one thread: threadpoolctl.threadpool_limits(1)."}};
  const auto known = by_library.find(place.library);
  return known == by_library.end() ? otherwise : known->second;
}

// PyTorch's setting reaches only its own kernels.
const char* pin_threads(const Comparison& comparison, const Difference& difference) {
  const bool torch = comparison.runs[kReference]->settings.contains("torch");
  if (torch && difference.kind == Difference::Kind::op && difference.op_kind == trace::OpKind::kernel) {
    if (comparison.runs[kReference]->uncovered) return "Put `torch.set_num_threads(1)` at the start of the program.";
    return "Put `torch.set_num_threads(1)` at the start of the program. To keep the threads, run it with --numerics "
           "reproducible, or call `samebits.reproducible()` first.";
  }
  if (comparison.runs[kReference]->settings.contains("tensorflow") ||
      comparison.runs[kReference]->settings.contains("jax")) {
    return "Pin the thread count in the program, or accumulate in float64.";
  }
  return "Put `threadpoolctl.threadpool_limits(1)` at the start of the program, after its imports.";
}

std::string ask_for_determinism(const RunInfo& run) {
  if (run.settings.contains("torch") && trace::setting(run.settings, "device").starts_with("cuda")) {
    return "Turn on deterministic kernels: `torch.use_deterministic_algorithms(True)` and "
           "`torch.backends.cudnn.benchmark = False`, with CUBLAS_WORKSPACE_CONFIG=:4096:8 in the environment.";
  }
  return "Turn on deterministic kernels: `torch.use_deterministic_algorithms(True)`, or "
         "tf.config.experimental.enable_op_determinism().";
}

bool judge_reduction(const Comparison& comparison, const Difference& difference, Ledger& ledger) {
  const bool threads = comparison.factor == Factor::threads;
  // Under `threads`, unobserved arithmetic such as NumPy's first shows in the data that it made.
  if (!threads && (difference.kind != Difference::Kind::op || !difference.arithmetic())) return false;
  if (difference.kind != Difference::Kind::op && ledger.suspects(Suspect::racing_draws)) return false;
  if (comparison.factor == Factor::hash_seed && difference.op_kind != trace::OpKind::kernel) return false;
  Finding finding = start_finding(kNondeterministicReduction.id, comparison, difference);
  if (threads) {
    if (!comparison.reproducible()) finding.severity = Severity::warning;
    finding.why = fmt::format(
        "{} is split among the threads, and float addition is not associative, so the bits "
        "depend on the machine's core count.",
        difference.arithmetic() ? "The work" : "Some sum at or before this line");
    finding.fix = !comparison.python() ? kUseReproducible
                  : difference.op_kind == trace::OpKind::estimator
                      ? serial_call(*difference.place, pin_threads(comparison, difference))
                      : pin_threads(comparison, difference);
  } else {
    finding.why = "It adds floats in whatever order its threads arrive, and float addition is not associative.";
    finding.fix = !comparison.python() ? kUseReproducible
                  : difference.op_kind == trace::OpKind::estimator
                      ? serial_call(*difference.place, "Run this call with `n_jobs=1`.")
                      : ask_for_determinism(*comparison.runs[kReference]);
  }
  if (comparison.reproducible()) {
    finding.fix = "Reproducible numerics promise the same bits here: report it, with this scenario or program.";
  }
  ledger.add(cause_at(kNondeterministicReduction.id, difference.place->location), std::move(finding));
  return true;
}

}  // namespace

Rule nondeterministic_reduction() { return {kNondeterministicReduction, make_check<WitnessCheck>, judge_reduction}; }

}  // namespace samebits::audit
