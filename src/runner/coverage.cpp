#include "src/runner/coverage.h"

#include <algorithm>
#include <cctype>

#include "audit/trace/settings.h"

namespace samebits::runner {
namespace {

// Digits within a word or a path, as in "data/cifar10", are part of a name.
bool shows_number(std::string_view text) {
  bool in_name = false;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isdigit(byte) != 0) {
      if (!in_name) return true;
    } else if (c != '.' && c != '-') {
      in_name = std::isalpha(byte) != 0 || c == '_' || c == '/';
    }
  }
  return false;
}

}  // namespace

CoverageCount::CoverageCount(const trace::Reader& reader, report::Coverage& coverage)
    : reader_(reader),
      coverage_(coverage),
      python_(reader.header().producer == "python"),
      of_files_(trace::setting(reader.header().settings, "role") == trace::kFilesRole) {
  if (!of_files_) ++coverage_.processes;
  // Such runs always count as having done work: a scenario does nothing unobserved, and traces of revision 0 lack most
  // of what a program printed.
  coverage_.worked |= !python_ || reader.header().revision == 0;
  coverage_.of_program |= python_;
}

void CoverageCount::see(const trace::Event& event) {
  const bool training = reader_.step() > 0;  // building a model also runs without gradients, and is not evaluation
  if (const auto* op = std::get_if<trace::Op>(&event)) {
    const bool computes = op->kind != trace::OpKind::statement && op->kind != trace::OpKind::arrival;
    coverage_.worked = coverage_.worked || (computes && in_program(op->site));
  } else if (const auto* draw = std::get_if<trace::Draw>(&event)) {
    if (!in_program(draw->site)) return;
    ++coverage_.draws;
    coverage_.worked = true;
    coverage_.evaluated |= training && draw->evaluation;
  } else if (const auto* write = std::get_if<trace::Write>(&event)) {
    see_write(*write);
  } else if (std::holds_alternative<trace::Metric>(event)) {
    ++coverage_.results;
    coverage_.worked = true;
  } else if (const auto* step = std::get_if<trace::Step>(&event)) {
    see_step(step->step);
  } else if (const auto* batch = std::get_if<trace::Batch>(&event)) {
    coverage_.worked = true;
    coverage_.evaluated |= batch->evaluation;
    if (!batch->evaluation) passes_[batch->source].latest = {batch->loader, batch->epoch};
  } else if (const auto* influence = std::get_if<trace::Influence>(&event)) {
    coverage_.evaluated |= !influence->loss;
  } else if (const auto* checkpoint = std::get_if<trace::Checkpoint>(&event)) {
    coverage_.saved |= !checkpoint->restored;
  }
}

// False for what a library does during its import or in its own thread, where no frame is the user's.
bool CoverageCount::in_program(trace::SiteId site) const {
  return !python_ || !std::ranges::all_of(reader_.site(site).frames, &trace::Frame::library);
}

void CoverageCount::see_step(std::int64_t step) {
  // A program's step is announced when the one before it ends, and a scenario's when it begins.
  const std::int64_t done = python_ || step == INT64_MAX ? step : step + 1;
  if (done <= 0) return;
  coverage_.steps = std::max(coverage_.steps, done);
  coverage_.worked = true;
  // A pass counts as an epoch once a step follows it. That excludes a mere peek at the first batch.
  for (auto& [source, passes] : passes_) {
    if (passes.counted == passes.latest) continue;
    passes.counted = passes.latest;
    coverage_.epochs = std::max(coverage_.epochs, ++passes.count);
  }
}

void CoverageCount::see_write(const trace::Write& write) {
  const bool is_line = write.kind == trace::ResultKind::printed;
  if (write.declaration || (is_line && write.by_library)) return;
  ++coverage_.results;
  coverage_.saved |= write.kind == trace::ResultKind::saved && reader_.step() > 0;
  coverage_.worked |= !is_line || of_files_ || !write.exact.empty() || shows_number(write.text);
}

void add_coverage(const std::filesystem::path& file, report::Coverage& coverage) {
  trace::Reader reader(file);
  CoverageCount count(reader, coverage);
  while (const trace::Event* event = reader.next()) count.see(*event);
}

std::optional<audit::NotChecked> unreached(const report::Coverage& coverage) {
  if (!coverage.stopped || !coverage.of_program) return std::nullopt;
  std::vector<std::string> missed;
  if (coverage.epochs == 1) missed.emplace_back("a second epoch");
  if (!coverage.evaluated) missed.emplace_back("an evaluation");
  if (!coverage.saved) missed.emplace_back("a checkpoint");
  if (missed.empty()) return std::nullopt;

  std::string what = missed.front();
  for (std::size_t i = 1; i < missed.size(); ++i) what += (i + 1 == missed.size() ? " or " : ", ") + missed[i];
  std::string why = "--max-steps ended the run before one was seen";
  if (coverage.epochs == 1) why += "; --max-batches N ends each pass over a DataLoader after N batches";
  return audit::NotChecked{what, why};
}

}  // namespace samebits::runner
