#include "tests/fuzz/readers.h"

#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>

#include "audit/changes/causes.h"
#include "audit/findings/analysis.h"
#include "audit/report/formats.h"
#include "audit/report/json.h"
#include "audit/report/text.h"
#include "audit/trace/codec.h"
#include "audit/trace/reader.h"
#include "src/capsule/trial.h"
#include "src/data/checkpoint.h"
#include "src/data/csv_reader.h"
#include "src/data/npy.h"
#include "src/gate/lock.h"
#include "src/runner/audit.h"

namespace samebits::fuzz {
namespace {

namespace fs = std::filesystem;
namespace codec = trace::codec;

struct Folder {
  Folder() { fs::create_directories(path); }
  ~Folder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  fs::path path = fs::temp_directory_path() / ("samebits-fuzz-" + std::to_string(getpid()));
};

fs::path saved(const char* name, std::string_view bytes) {
  static const Folder folder;
  fs::path file = folder.path / name;
  fs::remove(file);  // a file system may sync a file that is truncated and written again
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

void overwrite(std::string& bytes, std::size_t at, auto number) { std::memcpy(&bytes[at], &number, sizeof number); }

// A block that claims more than is there gets the rest.
std::string sealed_trace(std::string bytes) {
  std::size_t at = codec::kPreambleSize;
  for (std::uint64_t index = 0; at + codec::kBlockHeaderSize <= bytes.size(); ++index) {
    std::uint32_t length = 0;
    std::memcpy(&length, &bytes[at], sizeof length);
    const std::string_view payload = std::string_view(bytes).substr(at + codec::kBlockHeaderSize, length);
    overwrite(bytes, at, static_cast<std::uint32_t>(payload.size()));
    overwrite(bytes, at + sizeof length, codec::block_checksum(index, payload));
    at += codec::kBlockHeaderSize + payload.size();
  }
  return bytes;
}

// NOLINTBEGIN(performance-unnecessary-value-param): the signature is that of the readers that change their bytes
bool accepts_trace(std::string bytes) {
  try {
    trace::Reader reader(saved("first.sbtrace", sealed_trace(std::move(bytes))));
    while (reader.next() != nullptr) continue;
    return reader.damage().empty();
  } catch (const trace::Error&) {
    return false;
  }
}

void render(const report::Report& report) {
  std::ostringstream out;
  report::write_text(out, report, report::Style());
  report::write_json(out, report);
  report::write_sarif(out, report, audit::rule_manuals());
  report::write_junit(out, report);
  report::write_markdown(out, report);
  report::write_html(out, report);
}

// One trace, or two in a row, go through the rules and into every format.
bool accepts_audit(std::string bytes) {
  const std::size_t second = bytes.find(codec::kMagic, 1);
  runner::Target target{.kind = runner::Target::Kind::recorded, .name = "fuzzed"};
  if (second != std::string::npos) {
    target.runs.push_back({saved("second.sbtrace", sealed_trace(bytes.substr(second)))});
    bytes.resize(second);
  }
  target.runs.insert(target.runs.begin(), {saved("first.sbtrace", sealed_trace(std::move(bytes)))});
  try {
    render({.targets = {runner::audit_recorded(target, {.pictures = true})}});
    if (target.runs.size() != 2) return true;
    audit::judge_pair(target.runs[0], target.runs[1]);
    audit::Catalog catalog;
    changes::causes_of(changes::overview_of({{target.runs[0], target.runs[1]}}, catalog), {}, {});
    return true;
  } catch (const trace::Error&) {
    return false;
  }
}

bool accepts_lock(std::string bytes) {
  gate::Results results;
  results.series["metric loss"].by_slot = {{1, 1}, {2, 2}};
  results.slots = 3;
  try {
    for (const auto& [key, entry] : gate::read_lock(saved("samebits.lock", bytes))) {
      if (entry.digests) gate::first_change(*entry.digests, results);
    }
    return true;
  } catch (const runner::InputError&) {
    return false;
  }
}

// The op runs too, but only on the CPU and never from the capsule's own source.
bool accepts_capsule(std::string bytes) {
  constexpr std::size_t kChecksumAt = 12;
  constexpr std::size_t kBodyAt = 20;
  if (bytes.size() >= kBodyAt) overwrite(bytes, kChecksumAt, trace::digest_text(bytes.substr(kBodyAt)));
  capsule::Capsule read;
  try {
    read = capsule::read(saved("op.sbcapsule", bytes));
  } catch (const base::Error&) {
    return false;
  }
  read.device = "cpu";
  read.kernel.reset();
  read.threads = read.reference_threads = 1;
  capsule::Trial(read).attempt(read.inputs.tensors);
  return true;
}

template <class Read>
bool accepts_data(Read read) {
  try {
    read();
    return true;
  } catch (const base::Error&) {
    return false;
  }
}

bool accepts_checkpoint(std::string bytes) {
  if (bytes.size() >= sizeof(trace::Digest)) {
    const std::size_t body = bytes.size() - sizeof(trace::Digest);
    overwrite(bytes, body, trace::digest_text(bytes.substr(0, body)));
  }
  return accepts_data([&] { data::read_checkpoint(saved("state.sbckpt", bytes)); });
}

bool accepts_npy(std::string bytes) {
  return accepts_data([&] { data::read_npy(saved("array.npy", bytes)); });
}

bool accepts_csv(std::string bytes) {
  using data::Missing;
  const std::array<data::CsvOptions, 4> choices{{
      {},
      {.dtype = ops::DType::int64, .missing = Missing::drop_row, .skip = 1, .skip_footer = 1},
      {.columns = {"kind", std::int64_t{-1}}, .categories = {{"kind", {"cat", "dog"}}}, .missing = Missing::fill},
      {.dtype = ops::DType::float16, .delimiter = ' ', .decimal = ',', .header = false},
  }};
  const fs::path file = saved("table.csv", bytes);
  bool accepted = false;
  for (const data::CsvOptions& options : choices) accepted |= accepts_data([&] { data::read_csv(file, options); });
  return accepted;
}
// NOLINTEND(performance-unnecessary-value-param)

constexpr std::array kReaders{
    Reader{"trace", accepts_trace},     Reader{"audit", accepts_audit},           Reader{"lock", accepts_lock},
    Reader{"capsule", accepts_capsule}, Reader{"checkpoint", accepts_checkpoint}, Reader{"npy", accepts_npy},
    Reader{"csv", accepts_csv}};

}  // namespace

std::span<const Reader> readers() { return kReaders; }

}  // namespace samebits::fuzz
