// All the results of a run, as one list that can be compared with another run's without aligning their ops.
#pragma once

#include <deque>
#include <filesystem>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "audit/read/catalog.h"

namespace samebits::audit {

struct Result {
  enum class Kind : std::uint8_t {
    variable,
    metric,
    output,  // a fitted model or a prediction
    buffer,
    printed,  // one word or number of a line
    saved,
    seed,  // not a result, but a changed seed shows that a draw was used for seeding
  };
  std::uint64_t key = 0;     // pairs it with its twin in another run
  std::uint64_t series = 0;  // the same for all the values of one metric, variable or place
  trace::Digest value = 0;
  const Place* place = nullptr;
  const std::string* subject = nullptr;  // "the metric 'loss'", or a printed line
  std::int64_t step = 0;
  Kind kind = Kind::variable;
  bool from_helper = false;
  bool by_library = false;
  bool optional = false;   // another run may lack it by chance, as when a worker is killed
  bool any_value = false;  // its value is not compared, as for a name that is new in each run
  bool number = false;
  bool fraction = false;
  bool precise = false;  // so many digits that two would not agree by chance

  bool is_text() const { return kind == Kind::printed || kind == Kind::saved; }
  // A library's messages and files may hold native time stamps, and an unused buffer may hold uninitialised memory.
  bool may_be_noise() const { return by_library || kind == Kind::buffer; }
};

struct ResultLog {
  std::vector<Result> results;  // those of children before their parents', and each process's in its own order
  std::deque<std::string> subjects;
  std::int64_t steps = 0;
  bool trains = false;  // it updates variables in its steps
  bool stopped = false;
  std::uint32_t revision = 0;

  bool has_results() const;
};

ResultLog read_results(std::span<const std::filesystem::path> traces, Catalog& catalog);

// The results of `reference` that `other` changes or lacks, in order, and then those that only `other` has.
// With `steps`, `other` was ended there, and later results are not compared.
std::vector<const Result*> changed_results(const ResultLog& reference, const ResultLog& other,
                                           std::optional<std::int64_t> steps = std::nullopt);

// "the value written to 'w'", "the printed line \"loss 0.5\""
std::string subject_of(const trace::Write& write);

}  // namespace samebits::audit
