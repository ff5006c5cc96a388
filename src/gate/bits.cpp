#include "src/gate/bits.h"

#include <fmt/format.h>

#include <algorithm>

#include "audit/report/terminal.h"
#include "audit/trace/digest.h"
#include "src/runner/summary.h"

namespace samebits::gate {
namespace {

using trace::combine;
using trace::Digest;
using SeriesByName = std::map<std::string, Results::Series>;

constexpr std::size_t kMarkBudget = 4096;
constexpr std::size_t kFewestMarks = 8;  // for each series, however many series there are
constexpr std::size_t kEarlySlots = 11;  // the set-up and ten steps
constexpr std::size_t kNamesShown = 4;

void read_process(trace::Reader& reader, Results& results) {
  SeriesByName incidental;
  bool has_variables = false;
  while (const trace::Event* event = reader.next()) {
    results.slots = std::max(results.slots, slot_of(reader) + 1);
    if (const auto* metric = std::get_if<trace::Metric>(event)) {
      add_value(results.series, reader, "metric " + metric->name, "", metric->site, metric->value);
    } else if (const auto* write = std::get_if<trace::Write>(event); write != nullptr && write->value.digest != 0) {
      // Skip what the first release did not record: today's text, buffers, and native libraries' results.
      const bool is_text = write->kind == trace::ResultKind::printed || write->kind == trace::ResultKind::saved;
      if ((is_text && reader.header().revision > 0) || (write->incidental && !write->value.dtype.empty())) continue;
      const bool variable = !write->incidental && !write->value.dtype.empty();
      has_variables |= variable;
      const std::string kind = variable ? "variable " : "output ";
      add_value(write->incidental ? incidental : results.series, reader, kind + write->variable,
                write->label.empty() ? "" : kind + write->label, write->site, write->value);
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
  if (results.complete) digests.totals.emplace();
  for (const auto& [name, total] : results.totals) digests.totals->emplace(name, fmt::format("{:016x}", total));
  return digests;
}

// The index of the first item that differs. The shorter text is padded with zero digests, which stand for no values.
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

std::string names_text(std::vector<std::string> names, const Digests& locked, const Results& now) {
  const std::size_t count = names.size();
  names.resize(std::min(count, kNamesShown));
  for (std::string& name : names) {
    const auto found = now.series.find(name);
    const bool was_there = locked.series.contains(name) || (locked.totals && locked.totals->contains(name));
    const bool is_there = found != now.series.end() || now.totals.contains(name);
    name = shown_name(found == now.series.end() || found->second.label.empty() ? name : found->second.label);
    name += !was_there ? " (new)" : !is_there ? " (gone)" : "";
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

// A cache file is written by one run and only read by the next. So a file that is new is no change, and neither is a
// locked file that this run read instead of writing.
std::vector<std::string> changed_totals(const Digests& locked, const Digests& now, const Results& results) {
  std::vector<std::string> changed;
  if (!locked.totals || !now.totals) return changed;
  for (const auto& [name, digest] : *locked.totals) {
    const auto found = now.totals->find(name);
    if (found == now.totals->end() ? !results.files_read.contains(name) : found->second != digest) {
      changed.push_back(name);
    }
  }
  for (const auto& [name, digest] : *now.totals) {
    if (!locked.totals->contains(name) && !name.starts_with(kFilePrefix)) changed.push_back(name);
  }
  return changed;
}

}  // namespace

std::size_t slot_of(const trace::Reader& reader) { return std::max(reader.step(), trace::kSetupStep) + 1; }

trace::Frame user_frame(const trace::Site& site) {
  const auto found = std::ranges::find(site.frames, false, &trace::Frame::library);
  return found == site.frames.end() ? trace::Frame() : *found;
}

void add_value(SeriesByName& all, const trace::Reader& reader, const std::string& name, const std::string& label,
               trace::SiteId site, const trace::Value& value) {
  const std::string& process = reader.header().process;
  const std::string suffix = process.empty() ? "" : " of " + process;
  const auto known = all.find(name + suffix);  // most names are printable, and checking that each time is slow
  Results::Series& series = known != all.end() ? known->second : all[report::printable(name + suffix)];
  series.process = process;
  if (!label.empty()) series.label = report::printable(label + suffix);
  const trace::Frame frame = user_frame(reader.site(site));
  series.last_place = audit::Location::of(frame);
  if (series.by_slot.empty()) series.first_place = series.last_place;
  Digest& digest = series.by_slot[slot_of(reader)];
  digest = combine(combine(digest, value.digest), trace::digest_text(value.dtype));
  for (const std::int64_t length : value.shape) digest = combine(digest, length);
}

std::string shown_name(std::string name) {
  if (name.starts_with("output the ")) name.erase(0, name.find(' ') + 1);  // the rest already says what it is
  return name;
}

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

std::optional<audit::Finding> first_change(const Digests& locked, const Results& results) {
  const Digests now = condense(results, locked.early, locked.span);
  const std::optional<std::size_t> by_steps = first_mismatch(locked.steps, now.steps, kStepDigestLength);
  const std::map<std::size_t, std::vector<std::string>> changed = changed_series(locked, now);
  const std::vector<std::string> totals = changed_totals(locked, now, results);
  if (!by_steps && changed.empty()) {
    if (totals.empty()) return std::nullopt;
    const auto place = results.places.find(totals.front());
    return audit::Finding{.message = "in " + names_text(totals, locked, results),
                          .location = place == results.places.end() ? audit::Location() : place->second,
                          .evidence = {{"changed", totals}}};
  }

  const std::size_t slot = by_steps ? *by_steps : locked.first_slot(changed.begin()->first);
  const std::vector<std::string> names = changed.empty() ? std::vector<std::string>() : changed.begin()->second;
  audit::Finding finding{.message = fmt::format("first {} {}", slot == 0 ? "in" : "at", slot_text(slot)),
                         .location = place_of(names, slot, results),
                         .evidence = {{"changed", names}}};
  if (slot > 0) finding.step = slot - 1;
  if (!names.empty()) {
    const bool exact = names.size() == 1 || locked.first_slot(changed.begin()->first + 1) == slot + 1;
    finding.message += fmt::format(", in {}{}", exact ? "" : "one or more of ", names_text(names, locked, results));
  }
  for (const auto& [span, later] : changed) {
    if (finding.evidence_lines.size() == kNamesShown) break;
    finding.evidence_lines.push_back(
        fmt::format("{}: the first change of {}", span_text(span, locked), names_text(later, locked, results)));
  }
  if (!totals.empty()) finding.evidence_lines.push_back("also changed: " + names_text(totals, locked, results));
  if (now.slots() != locked.slots()) {
    finding.evidence_lines.push_back(fmt::format("the locked run ended with {}, and this one with {}",
                                                 slot_text(locked.slots() - 1), slot_text(now.slots() - 1)));
  }
  return finding;
}

}  // namespace samebits::gate
