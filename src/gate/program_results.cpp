#include "src/gate/program_results.h"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "audit/report/terminal.h"
#include "audit/trace/digest.h"
#include "audit/trace/reader.h"
#include "audit/trace/settings.h"

namespace samebits::gate {
namespace {

namespace fs = std::filesystem;
using trace::combine;
using trace::Digest;
using trace::ResultKind;

// the recorder adds it, followed by a number that depends on a source line
constexpr std::string_view kThreadSuffix = " in thread ";

// Files whose names differ only in digits share a series, such as the checkpoints of all epochs. NumPy may add the
// extension after the program has named the file.
std::string series_of_file(const fs::path& path, const audit::OneRunNames& names) {
  const bool of_numpy = path.extension() == ".npy" || path.extension() == ".npz";
  std::string name = (of_numpy ? path.stem() : path.filename()).string();
  if (names.cover(name)) name = "#" + path.extension().string();
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isdigit(c) != 0; }, '#');
  name.erase(std::unique(name.begin(), name.end(), [](char a, char b) { return a == '#' && b == '#'; }), name.end());
  return report::printable(std::string(kFilePrefix) + name);
}

class ProcessReader {
 public:
  explicit ProcessReader(const fs::path& file) : reader_(file), helper_(trace::is_helper(reader_.header())) {}

  void read() {
    while (const trace::Event* event = reader_.next()) {
      found_.slots = std::max(found_.slots, slot_of(reader_) + 1);
      std::visit([this](const auto& record) { see(record); }, *event);
    }
    if (has_variables_) return;
    found_.series.merge(interim_.series);
    found_.totals.merge(interim_.totals);
  }

  bool stopped() const { return stopped_; }
  bool helper() const { return helper_; }
  bool holds_files() const { return trace::holds_files(reader_.header()); }
  // False for a loader's worker, or a helper that was killed: how far it got depends on scheduling.
  bool complete() const { return !helper_ || (reader_.header().worker < 0 && (ended_ || reader_.header().pooled)); }

  void add_to(Results& results) {
    results.series.merge(found_.series);
    for (const auto& [name, digest] : found_.totals) results.totals[name] += digest;
    for (auto& [key, source] : found_.text) {
      const auto [known, fresh] = results.text.try_emplace(key, source);
      if (!fresh) known->second.lines.insert(known->second.lines.end(), source.lines.begin(), source.lines.end());
    }
    results.files_read.merge(found_.files_read);
    results.reads_clock |= found_.reads_clock;
  }

 private:
  template <class Other>
  void see(const Other& /*event*/) {}
  void see(const trace::Name& name) { names_.add(name.text); }
  void see(const trace::ClockRead& /*event*/) { found_.reads_clock = true; }
  void see(const trace::Metric& metric) { add(found_, "metric ", metric.name, metric.site, metric.value); }

  void see(const trace::End& end) {
    ended_ = true;
    stopped_ = end.outcome == trace::Outcome::stopped;
  }

  void see(const trace::File& file) {
    if (!file.written) found_.files_read.insert(series_of_file(file.path, names_));
  }

  void see(const trace::Write& write) {
    if (write.value.digest == 0) return;
    switch (write.kind) {
      case ResultKind::variable:
        has_variables_ = true;
        return add(found_, "variable ", write.variable, write.site, write.value, write.label);
      case ResultKind::buffer:
        return add(found_, "output ", "the model's buffers", write.site, write.value);
      case ResultKind::output:
        if (reader_.site(write.site).role == trace::SiteRole::exit) {
          interim_.totals["output the arrays that the program leaves"] += write.value.digest;
          return;
        }
        // A native library's result has a dtype. An output without one comes from a compiled function, and is only an
        // intermediate value.
        return add(write.incidental && write.value.dtype.empty() ? interim_ : found_, "output ", write.variable,
                   write.site, write.value);
      case ResultKind::printed:
      case ResultKind::saved:
        return holds_files() ? see_file(write) : see_text(write);
    }
  }

  void add(Results& to, const std::string& kind, const std::string& name, trace::SiteId site, const trace::Value& value,
           const std::string& label = "") {
    const std::size_t thread = name.find(kThreadSuffix);
    if (!helper_ && thread == std::string::npos) {
      return add_value(to.series, reader_, kind + name, label.empty() ? "" : kind + label, site, value);
    }
    // The order of threads and workers depends on scheduling, so their digests are summed.
    to.totals[report::printable(kind + name.substr(0, thread) + " of workers")] += combine(value.digest, 1);
  }

  void see_text(const trace::Write& write) {
    if (write.by_library || write.text.empty()) return;
    const trace::Header& header = reader_.header();
    const bool printed = write.kind == ResultKind::printed;
    const bool in_order = printed && !helper_ && write.variable.find(kThreadSuffix) == std::string::npos;
    const std::string series = !printed    ? series_of_file(write.label, names_)
                               : !in_order ? "output the printed numbers of workers"
                               : header.process.empty()
                                   ? "output the printed numbers"
                                   : report::printable("output the printed numbers of " + header.process);
    const trace::Site& site = reader_.site(write.site);
    add_line((header.pooled ? "" : header.process) + " " + write.variable + series,
             {.series = series, .place = user_frame(site), .printed = printed, .in_order = in_order},
             printed ? printed_line(write.text, site, names_) : saved_parts(write.text));
  }

  // Skips files that native code wrote, which may hold a time stamp, and copies of the program, which change with every
  // comment.
  void see_file(const trace::Write& write) {
    const trace::Site& site = reader_.site(write.site);
    const fs::path path = write.label;
    if (site.role == trace::SiteRole::unseen_writer || path.extension() == ".py" || path.extension() == ".pyc") return;
    const std::string series = series_of_file(path, names_);
    add_line(series, {.series = series, .place = user_frame(site), .by_library = write.by_library},
             write.kind == ResultKind::printed ? line_of_file(write.text, names_)
                                               : Line{.words = {{write.value.digest, Word::Kind::number}}});
  }

  void add_line(const std::string& key, const Source& source, Line line) {
    line.order = lines_++;
    line.slot = slot_of(reader_);
    found_.text.try_emplace(key, source).first->second.lines.push_back(std::move(line));
  }

  trace::Reader reader_;
  bool helper_;
  audit::OneRunNames names_;
  Results found_;
  Results interim_;  // results that count only in a program without variables
  std::size_t lines_ = 0;
  bool has_variables_ = false;
  bool ended_ = false;
  bool stopped_ = false;
};

}  // namespace

Results read_all_results(const std::vector<fs::path>& traces) {
  Results results = read_results(traces);
  if (results.header.producer != "python" || results.header.revision == 0) return results;
  results.series.clear();
  results.complete = true;
  bool stopped = false;
  // Helpers are read last, and left out if the run was stopped: they were then cut off at arbitrary points.
  for (const bool helpers : {false, true}) {
    for (const fs::path& file : traces) {
      ProcessReader process(file);
      if (process.helper() != helpers) continue;
      process.read();
      stopped |= process.stopped();
      if (process.complete() && !(helpers && stopped)) process.add_to(results);
    }
  }
  return results;
}

Results with_text(Results results, const Transients& transients) {
  std::map<std::pair<std::string, std::size_t>, std::tuple<const Source*, std::size_t, Digest>> in_order;
  for (const auto& [key, source] : results.text) {
    Digest so_far = 0;
    for (const Line& line : source.lines) {
      const Digest digest = transients.digest(key, source, line);
      if (digest == 0) continue;
      if (source.in_order) {
        in_order[{source.series, line.order}] = {&source, line.slot, digest};
      } else {
        so_far = source.printed ? so_far + digest : combine(so_far, digest);
      }
    }
    if (so_far != 0) results.totals[source.series] += so_far;
    if (so_far != 0) results.places.try_emplace(source.series, audit::Location::of(source.place));
  }
  for (const auto& [name, entry] : in_order) {
    const auto& [source, slot, digest] = entry;
    Results::Series& series = results.series[name.first];
    series.last_place = audit::Location::of(source->place);
    if (series.by_slot.empty()) series.first_place = series.last_place;
    series.by_slot[slot] = combine(series.by_slot[slot], digest);
  }
  return results;
}

}  // namespace samebits::gate
