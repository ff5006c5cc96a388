// The table of factors: the ways in which an audit makes one run differ from another.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace samebits::trace {

enum class Factor : std::uint8_t {
  rerun,
  device,
  mode,
  threads,
  hash_seed,
  memory_fill,
  recording,
  resume,
  listing_order,
  entropy,
  clock,
  instruction_set,
  batch,
  // Runs that vary nothing.
  baseline,
  probe,      // repeats its reference to answer requests for probes
  replay,     // repeats its reference with some draws or one source of entropy changed
  unrelated,  // was not meant to agree with its reference
};

struct FactorRow {
  Factor factor = Factor::baseline;
  std::string_view name;
  bool for_scenarios = false;
  bool for_programs = false;
  Factor chosen_by = factor;  // the factor whose name selects this one in --vary, and appears in findings
  // A trace's header has a setting of this name. The table lists the likeliest cause of a difference first.
  bool in_header = false;
  std::string_view value_label;  // a format string that labels a run by that setting's value
  std::array<std::string_view, 2> labels = {"the first run", "the second run"};
  // It does not change a correct program's results, so an audit can vary all such factors in one run.
  bool harmless = false;
  bool on_request = false;  // an audit varies it only when --vary names it
  // The environment variables that vary it in a program, where their values are constants.
  std::array<std::array<std::string_view, 2>, 6> environment{};
};

inline constexpr std::array kFactors{
    FactorRow{.factor = Factor::rerun, .name = "rerun", .for_scenarios = true, .for_programs = true, .harmless = true},
    FactorRow{.factor = Factor::device,
              .name = "device",
              .for_scenarios = true,
              .for_programs = true,
              .in_header = true,
              .value_label = "{}"},
    FactorRow{.factor = Factor::mode,
              .name = "mode",
              .for_scenarios = true,
              .for_programs = true,
              .in_header = true,
              .value_label = "{} mode"},
    FactorRow{.factor = Factor::threads,
              .name = "threads",
              .for_scenarios = true,
              .for_programs = true,
              .in_header = true,
              .value_label = "{} threads"},
    FactorRow{.factor = Factor::hash_seed,
              .name = "hash-seed",
              .for_programs = true,
              .in_header = true,
              .value_label = "hash seed {}",
              .harmless = true},
    FactorRow{.factor = Factor::memory_fill,
              .name = "memory-fill",
              .for_programs = true,
              .in_header = true,
              .labels = {"the plain run", "the run with filled memory"},
              .harmless = true,
              .environment = {{{"MALLOC_PERTURB_", "165"}, {"SAMEBITS_FILL", "1"}}}},
    FactorRow{.factor = Factor::recording,
              .name = "recording",
              .for_programs = true,
              .harmless = true,
              .environment = {{{"SAMEBITS_RECORD", "results"}}}},
    FactorRow{.factor = Factor::resume,
              .name = "resume",
              .for_scenarios = true,
              .for_programs = true,
              .labels = {"the unbroken run", "the resumed run"}},
    FactorRow{.factor = Factor::listing_order,
              .name = "listing-order",
              .for_programs = true,
              .labels = {"the plain run", "the run with reversed listings"},
              .harmless = true,
              .environment = {{{"SAMEBITS_REVERSE_LISTINGS", "1"}}}},
    FactorRow{.factor = Factor::entropy,
              .name = "entropy",
              .for_programs = true,
              .chosen_by = Factor::rerun,
              .labels = {"the first run", "the run with other entropy"},
              .harmless = true,
              .environment = {{{"SAMEBITS_VARY_ENTROPY", "all"}}}},
    FactorRow{.factor = Factor::clock,
              .name = "clock",
              .for_programs = true,
              .chosen_by = Factor::rerun,
              .labels = {"the first run", "the run at another time"},
              .environment = {{{"SAMEBITS_CLOCK", "vary"}}}},
    // NumPy ignores the features that its release does not know.
    FactorRow{.factor = Factor::instruction_set,
              .name = "instruction-set",
              .for_programs = true,
              .labels = {"the plain run", "the run held to SSE4"},
              .on_request = true,
              .environment = {{{"ATEN_CPU_CAPABILITY", "default"},
                               {"ONEDNN_MAX_CPU_ISA", "SSE41"},
                               {"MKL_ENABLE_INSTRUCTIONS", "SSE4_2"},
                               {"MKL_CBWR", "COMPATIBLE"},
                               {"OPENBLAS_CORETYPE", "Nehalem"},
                               {"NPY_DISABLE_CPU_FEATURES",
                                "X86_V3 X86_V4 AVX F16C FMA3 AVX2 AVX512F AVX512CD AVX512_KNL AVX512_KNM AVX512_SKX "
                                "AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR"}}}},
    FactorRow{.factor = Factor::batch,
              .name = "batch",
              .for_programs = true,
              .harmless = true,
              .environment = {{{"SAMEBITS_PROBE_BATCHES", "1"}}}},
    FactorRow{.factor = Factor::baseline, .name = "baseline"},
    FactorRow{.factor = Factor::probe, .name = "probe"},
    FactorRow{.factor = Factor::replay, .name = "replay"},
    FactorRow{.factor = Factor::unrelated, .name = "second"},
};

constexpr const FactorRow& row_of(Factor factor) { return kFactors.at(static_cast<std::size_t>(factor)); }
constexpr std::string_view name_of(Factor factor) { return row_of(factor).name; }

// Whether --vary takes its name.
constexpr bool can_be_chosen(const FactorRow& row) {
  return (row.for_scenarios || row.for_programs) && row.chosen_by == row.factor;
}

static_assert(
    [] {
      for (const FactorRow& row : kFactors) {
        if (&row_of(row.factor) != &row) return false;
      }
      return true;
    }(),
    "the rows follow the order of the enumeration");

}  // namespace samebits::trace
