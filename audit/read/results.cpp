#include "audit/read/results.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "audit/read/cursor.h"
#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

constexpr std::size_t kLongestQuote = 80;
constexpr std::size_t kPreciseLength = 6;

class ResultReader {
 public:
  ResultReader(const std::filesystem::path& file, Catalog& catalog, ResultLog& log,
               std::unordered_map<std::uint64_t, std::uint64_t>& counts)
      : cursor_(file, catalog), log_(log), counts_(counts) {}

  void read() {
    const std::size_t first = log_.results.size();
    while (const trace::Event* event = cursor_.next()) {
      std::visit([this](const auto& record) { see(record); }, *event);
    }
    const Process& process = cursor_.process();
    const bool killed = process.helper && !process.pooled && !cursor_.end();
    for (std::size_t i = first; i < log_.results.size(); ++i) log_.results[i].optional |= killed || process.worker >= 0;
    if (process.helper) return;
    log_.steps = std::max(log_.steps, cursor_.step() + 1);
    log_.stopped |= cursor_.end() && cursor_.end()->outcome == trace::Outcome::stopped;
    log_.revision = cursor_.header().revision;
  }

 private:
  using Kind = Result::Kind;

  template <class Other>
  void see(const Other& /*event*/) {}

  void see(const trace::Seed& seed) {
    if (!cursor_.process().python) return;
    Result& result = add(Kind::seed, cursor_.place(seed.site).id, seed.site, trace::digest_text(seed.seed));
    result.optional = true;
    result.any_value = cursor_.process().pooled;  // its task is unknown, so it cannot be matched across runs
  }

  void see(const trace::Metric& metric) {
    name(add(Kind::metric, trace::digest_text(metric.name), metric.site, metric.value.digest),
         [&] { return fmt::format("the metric '{}'", metric.name); });
  }

  void see(const trace::Write& write) {
    if (write.value.digest == 0 || write.declaration) return;
    if (write.kind == trace::ResultKind::printed && !write.text.empty()) return see_line(write);
    const bool variable = write.kind == trace::ResultKind::variable;
    log_.trains |= variable && cursor_.step() >= 0;
    // One optimizer's parameters are one result, which keeps the list short.
    const std::uint64_t update = write.optimizer == 0 ? 0 : hash_of(write.optimizer, cursor_.step());
    if (update != 0 && update == latest_update_) {
      log_.results.back().value = mix(log_.results.back().value, write.value.digest);
      return;
    }
    const Kind kind = variable                                  ? Kind::variable
                      : write.kind == trace::ResultKind::output ? Kind::output
                      : write.kind == trace::ResultKind::buffer ? Kind::buffer
                                                                : Kind::saved;
    Result& result = add(kind, trace::digest_text(write.variable), write.site, write.value.digest);
    result.by_library = result.optional = write.by_library;
    // A compiled function's outputs before training are only intermediate values, and another run may skip them.
    result.optional |= write.incidental && kind == Kind::output;
    name(result, [&] { return subject_of(write); });
    latest_update_ = update;
  }

  void see_line(const trace::Write& write) {
    Result line = add(Kind::printed, trace::digest_text(write.variable), write.site, 0);
    log_.results.pop_back();
    line.subject = &log_.subjects.emplace_back(subject_of(write));
    line.by_library = line.optional = write.by_library;
    std::uint64_t position = 0;
    const auto part = [&](trace::Digest value) -> Result& {
      Result& result = log_.results.emplace_back(line);
      result.key = mix(line.key, ++position);
      result.value = value;
      return result;
    };
    for (const std::string_view word : words_of(write.text)) {
      Result& result = part(trace::digest_text(word));
      result.any_value = cursor_.names().cover(word);
      result.number = is_number(word);
      result.fraction = is_fraction(word);
      result.precise = word.size() >= kPreciseLength;
    }
    position = ~std::uint32_t{0};
    for (const double exact : write.exact) {
      Result& result = part(std::bit_cast<trace::Digest>(exact));
      result.optional = result.fraction = true;
    }
  }

  Result& add(Kind kind, std::uint64_t name, trace::SiteId site, trace::Digest value) {
    const Process& process = cursor_.process();
    // A pool's results are named by their task, whichever worker got it.
    const std::uint64_t series = hash_of(process.pooled ? 0 : trace::digest_text(process.name), kind, name);
    latest_update_ = 0;
    return log_.results.emplace_back(Result{.key = mix(series, counts_[series]++),
                                            .series = series,
                                            .value = value,
                                            .place = &cursor_.place(site),
                                            .step = cursor_.step(),
                                            .kind = kind,
                                            .from_helper = process.helper,
                                            .precise = true});
  }

  template <class Describe>
  void name(Result& result, const Describe& describe) {
    const std::string*& known = subjects_[result.series];
    if (known == nullptr) known = &log_.subjects.emplace_back(describe());
    result.subject = known;
  }

  Cursor cursor_;
  ResultLog& log_;
  std::unordered_map<std::uint64_t, std::uint64_t>& counts_;
  std::unordered_map<std::uint64_t, const std::string*> subjects_;
  std::uint64_t latest_update_ = 0;
};

// Orders the traces as their data flows: children before their parents, and last the files that the run left.
std::vector<std::filesystem::path> children_first(std::span<const std::filesystem::path> traces) {
  std::vector<std::pair<std::ptrdiff_t, std::filesystem::path>> ranked;
  for (const std::filesystem::path& file : traces) {
    const trace::Header header = trace::Reader(file).header();
    const std::ptrdiff_t depth = header.process.empty() ? 0 : 1 + std::ranges::count(header.process, '/');
    ranked.emplace_back(trace::holds_files(header) ? 1 : -depth, file);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<std::filesystem::path> files;
  files.reserve(ranked.size());
  for (const auto& entry : ranked) files.push_back(entry.second);
  return files;
}

}  // namespace

bool ResultLog::has_results() const {
  return std::ranges::any_of(results, [](const Result& result) { return result.kind != Result::Kind::seed; });
}

ResultLog read_results(std::span<const std::filesystem::path> traces, Catalog& catalog) {
  ResultLog log;
  std::unordered_map<std::uint64_t, std::uint64_t> counts;
  for (const std::filesystem::path& file : children_first(traces)) ResultReader(file, catalog, log, counts).read();
  return log;
}

std::vector<const Result*> changed_results(const ResultLog& reference, const ResultLog& other,
                                           std::optional<std::int64_t> steps) {
  const auto must_have_a_twin = [&](const Result& result) {
    return !result.optional && !steps && !(result.from_helper && reference.stopped);
  };
  const auto comparable = [&](const Result& result) {
    if (steps && (result.step >= *steps || result.kind == Result::Kind::buffer || result.from_helper)) return false;
    return reference.revision == other.revision || !(result.is_text() || result.kind == Result::Kind::buffer);
  };
  std::unordered_map<std::uint64_t, const Result*> twins;
  twins.reserve(other.results.size());
  for (const Result& result : other.results) twins.emplace(result.key, &result);

  std::vector<const Result*> changed;
  for (const Result& result : reference.results) {
    const auto twin = twins.find(result.key);
    const bool differs = twin == twins.end()
                             ? must_have_a_twin(result)
                             : twin->second->value != result.value && !result.any_value && !twin->second->any_value;
    if (differs && comparable(result)) changed.push_back(&result);
    if (twin != twins.end()) twins.erase(twin);
  }
  for (const Result& result : other.results) {
    if (twins.contains(result.key) && must_have_a_twin(result) && comparable(result)) changed.push_back(&result);
  }
  return changed;
}

std::string subject_of(const trace::Write& write) {
  const std::string& name = write.label.empty() ? write.variable : write.label;
  switch (write.kind) {
    case trace::ResultKind::variable:
      return fmt::format("the value written to '{}'", name);
    case trace::ResultKind::buffer:
      return fmt::format("the buffer '{}'", name);
    case trace::ResultKind::saved:
      return write.label.empty() ? name : fmt::format("what is saved in {}", name);
    case trace::ResultKind::printed: {
      if (write.text.empty()) return name;
      std::size_t length = std::min(write.text.size(), kLongestQuote);
      while (length < write.text.size() && (write.text[length] & 0xC0) == 0x80) ++length;  // within a character
      const std::string quote = write.text.substr(0, length) + (length < write.text.size() ? "..." : "");
      return write.label.empty() ? fmt::format("the printed line \"{}\"", quote)
                                 : fmt::format("the line \"{}\" in {}", quote, name);
    }
    case trace::ResultKind::output:
      break;
  }
  return name;
}

}  // namespace samebits::audit
