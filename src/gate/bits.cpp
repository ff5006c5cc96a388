#include "src/gate/bits.h"

#include <fmt/core.h>

#include <algorithm>

#include "audit/report/terminal.h"
#include "audit/trace/digest.h"
#include "audit/trace/reader.h"
#include "src/runner/summary.h"

namespace samebits::gate {
namespace {

using trace::combine;
using trace::Digest;
using SeriesByName = std::map<std::string, Results::Series>;

constexpr std::size_t kMarkBudget = 4096;
constexpr std::size_t kFewestMarks = 8;  // of one series, however many there are
constexpr std::size_t kEarlySlots = 11;  // the set-up and ten steps
constexpr std::size_t kNamesShown = 4;

audit::Location user_line(const trace::Site& site) {
  for (const trace::Frame& frame : site.frames) {
    if (!frame.library) return {frame.file, frame.line};
  }
  return {};
}

std::size_t slot_of(const trace::Reader& reader) { return std::max(reader.step(), trace::kSetupStep) + 1; }

void add(SeriesByName& all, const trace::Reader& reader, std::string name, trace::SiteId site,
         const trace::Value& value) {
  if (!reader.header().process.empty()) name += " of " + reader.header().process;
  Results::Series& series = all[report::printable(name)];
  series.process = reader.header().process;
  series.last_place = user_line(reader.site(site));
  if (series.by_slot.empty()) series.first_place = series.last_place;
  Digest& digest = series.by_slot[slot_of(reader)];
  digest = combine(combine(digest, value.digest), trace::digest_text(value.dtype));
  for (const std::int64_t length : value.shape) digest = combine(digest, length);
}

void read_process(trace::Reader& reader, Results& results) {
  SeriesByName incidental;
  bool has_variables = false;
  while (const trace::Event* event = reader.next()) {
    results.slots = std::max(results.slots, slot_of(reader) + 1);
    if (const auto* metric = std::get_if<trace::Metric>(event)) {
      add(results.series, reader, "metric " + metric->name, metric->site, metric->value);
    } else if (const auto* write = std::get_if<trace::Write>(event); write != nullptr && write->value.digest != 0) {
      const bool variable = !write->incidental && !write->value.dtype.empty();
      has_variables |= variable;
      add(write->incidental ? incidental : results.series, reader,
          (variable ? "variable " : "output ") + write->variable, write->site, write->value);
    } else if (const auto* op = std::get_if<trace::Op>(event)) {
      results.used_opencl |= op->device.starts_with("opencl");
      results.used_cuda |= op->device.starts_with("cuda");
    }
  }
  if (!has_variables) results.series.merge(incidental);
}

std::string digits_of(const std::vector<Digest>& digests, std::size_t length) {
  std::string text;
  for (Digest digest : digests) {
    for (std::size_t i = 0; i < length; ++i, digest /= kDigits.size()) text += kDigits[digest % kDigits.size()];
  }
  return text;
}

std::size_t divide_up(std::size_t count, std::size_t size) { return (count + size - 1) / size; }

Digests condense(const Results& results, std::size_t early, std::size_t span) {
  Digests digests{.early = early, .span = span};
  std::vector<Digest> steps(results.slots);
  for (const auto& [name, series] : results.series) {
    const Digest named = trace::digest_text(name);
    Digest whole = 0;
    std::vector<Digest> marks(digests.mark_of(results.slots - 1) + 1);
    for (const auto& [slot, value] : series.by_slot) {
      const Digest digest = combine(combine(named, slot), value);
      for (Digest* sum : {&whole, &steps[slot], &marks[digests.mark_of(slot)]}) *sum = combine(*sum, digest);
    }
    digests.series[name] = {fmt::format("{:016x}", whole), digits_of(marks, kMarkLength)};
  }
  digests.steps = digits_of(steps, kStepDigestLength);
  return digests;
}

// The first item that differs. Beyond its end a text holds the digest of nothing.
std::optional<std::size_t> first_mismatch(std::string a, std::string b, std::size_t length) {
  const std::size_t size = std::max(a.size(), b.size());
  a.resize(size, kDigits.front());
  b.resize(size, kDigits.front());
  if (a == b) return std::nullopt;
  return (std::mismatch(a.begin(), a.end(), b.begin()).first - a.begin()) / length;
}

// The names of the series that differ, by the first span in which they do.
std::map<std::size_t, std::vector<std::string>> changed_series(Digests locked, Digests now) {
  for (const auto& entry : now.series) locked.series.try_emplace(entry.first);
  const std::size_t last_span = locked.mark_of(std::max(locked.slots(), now.slots()) - 1);
  std::map<std::size_t, std::vector<std::string>> changed;
  for (const auto& [name, before] : locked.series) {
    const Digests::Series& after = now.series[name];
    if (before.digest == after.digest) continue;
    changed[first_mismatch(before.marks, after.marks, kMarkLength).value_or(last_span)].push_back(name);
  }
  return changed;
}

std::string slot_text(std::size_t slot) { return slot == 0 ? "the set-up" : fmt::format("step {}", slot - 1); }

std::string span_text(std::size_t mark, const Digests& digests) {
  const std::size_t first = digests.first_slot(mark);
  const std::size_t last = digests.first_slot(mark + 1) - 1;
  return first == last ? slot_text(first) : fmt::format("{} to {}", slot_text(first), slot_text(last));
}

std::string names_text(std::vector<std::string> names, const Digests& locked, const Digests& now) {
  const std::size_t count = names.size();
  names.resize(std::min(count, kNamesShown));
  for (std::string& name : names) {
    name += !locked.series.contains(name) ? " (new)" : !now.series.contains(name) ? " (gone)" : "";
    if (name.starts_with("output the ")) name.erase(0, name.find(' ') + 1);  // it describes itself
  }
  return report::joined(names) + (count > kNamesShown ? fmt::format(" and {} more", count - kNamesShown) : "");
}

audit::Location place_of(const std::vector<std::string>& names, std::size_t slot, const Results& results) {
  for (const std::string& name : names) {
    const auto found = results.series.find(name);
    if (found == results.series.end()) continue;
    const Results::Series& series = found->second;
    return slot <= series.by_slot.begin()->first ? series.first_place : series.last_place;
  }
  return {};
}

// Earlier locks call Slurm's only task "rank0", and the second of Lightning's two processes "python".
Results named_as_in(const Digests& locked, Results results) {
  std::vector<std::pair<std::string, std::string>> renamed;
  for (const auto& [name, series] : results.series) {
    if (locked.series.contains(name) || (!series.process.empty() && series.process != "rank1")) continue;
    std::string earlier =
        series.process.empty() ? name + " of rank0" : name.substr(0, name.size() - series.process.size()) + "python";
    if (locked.series.contains(earlier) && !results.series.contains(earlier)) renamed.emplace_back(name, earlier);
  }
  for (const auto& [name, earlier] : renamed) {
    auto entry = results.series.extract(name);
    entry.key() = earlier;
    results.series.insert(std::move(entry));
  }
  return results;
}

}  // namespace

Results read_results(const std::vector<std::filesystem::path>& traces) {
  Results results;
  for (const std::filesystem::path& file : runner::principal_traces(traces)) {
    trace::Reader reader(file);
    const trace::Header& header = reader.header();
    if (results.header.producer.empty() || header.rank > results.header.rank) results.header = header;
    read_process(reader, results);
  }
  return results;
}

Digests condense(const Results& results) {
  const std::size_t marks = std::max(kFewestMarks, kMarkBudget / std::max<std::size_t>(1, results.series.size()));
  const std::size_t span = divide_up(results.slots, marks);
  return condense(results, span == 1 ? 0 : kEarlySlots, span);
}

std::optional<audit::Finding> first_change(const Digests& locked, const Results& present) {
  const Results results = named_as_in(locked, present);
  const Digests now = condense(results, locked.early, locked.span);
  const std::optional<std::size_t> by_steps = first_mismatch(locked.steps, now.steps, kStepDigestLength);
  const std::map<std::size_t, std::vector<std::string>> changed = changed_series(locked, now);
  if (!by_steps && changed.empty()) return std::nullopt;

  const std::size_t slot = by_steps ? *by_steps : locked.first_slot(changed.begin()->first);
  const std::vector<std::string> names = changed.empty() ? std::vector<std::string>() : changed.begin()->second;
  audit::Finding finding{.message = fmt::format("first {} {}", slot == 0 ? "in" : "at", slot_text(slot)),
                         .location = place_of(names, slot, results),
                         .evidence = {{"changed", names}}};
  if (slot > 0) finding.step = slot - 1;
  if (!names.empty()) {
    const bool exact = names.size() == 1 || locked.first_slot(changed.begin()->first + 1) == slot + 1;
    finding.message += fmt::format(", in {}{}", exact ? "" : "one or more of ", names_text(names, locked, now));
  }
  for (const auto& [span, later] : changed) {
    if (finding.evidence_lines.size() == kNamesShown) break;
    finding.evidence_lines.push_back(
        fmt::format("{}: the first change of {}", span_text(span, locked), names_text(later, locked, now)));
  }
  if (now.slots() != locked.slots()) {
    finding.evidence_lines.push_back(fmt::format("the locked run ended with {}, and this one with {}",
                                                 slot_text(locked.slots() - 1), slot_text(now.slots() - 1)));
  }
  return finding;
}

}  // namespace samebits::gate
