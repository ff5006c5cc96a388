#include "src/runner/recorded.h"

#include <set>

#include "audit/trace/reader.h"
#include "audit/trace/settings.h"
#include "src/runner/audit.h"
#include "src/runner/run_log.h"
#include "src/runner/summary.h"

namespace samebits::runner {
namespace {

struct Outline {
  trace::Header leader;  // the highest rank, else the main process
  std::set<std::string> processes;
  std::set<std::string> ranked_processes;
};

Outline outline(const Traces& traces) {
  Outline result;
  const auto precedence = [](const trace::Header& header) { return std::pair(!trace::is_helper(header), header.rank); };
  for (const std::filesystem::path& file : traces) {
    const trace::Header header = trace::Reader(file).header();
    if (result.leader.producer.empty() || precedence(header) > precedence(result.leader)) result.leader = header;
    result.processes.insert(header.process);
    if (header.rank >= 0) result.ranked_processes.insert(header.process);
  }
  return result;
}

bool disjoint(const std::set<std::string>& a, const std::set<std::string>& b) {
  return std::none_of(a.begin(), a.end(), [&](const std::string& name) { return b.contains(name); });
}

// Scripts are compared by file name, since another machine may keep the same script in another folder.
std::string script_name(const trace::Header& header) {
  const bool ends_in_script = header.producer == "scenario" || header.target.ends_with(".py");
  return ends_in_script ? std::filesystem::path(header.target).filename().string() : header.target;
}

bool same_script(const trace::Header& a, const trace::Header& b) { return script_name(a) == script_name(b); }

bool complements(const Outline& a, const Outline& b) {
  // Ranks are matched by name alone, since each node has its own launcher and command line.
  if (!a.ranked_processes.empty() && !b.ranked_processes.empty()) {
    return disjoint(a.ranked_processes, b.ranked_processes);
  }
  return same_script(a.leader, b.leader) && disjoint(a.processes, b.processes);
}

trace::Settings experiment(const trace::Header& header) {
  trace::Settings settings = header.settings;
  std::erase_if(settings, [](const auto& entry) { return !trace::defines_experiment(entry.first); });
  return settings;
}

bool repeats(const Traces& run, const trace::Header& other) {
  return std::any_of(run.begin(), run.end(), [&](const std::filesystem::path& file) {
    const trace::Header header = trace::Reader(file).header();
    return same_script(header, other) && experiment(header) == experiment(other);
  });
}

std::vector<Factor> differing_factors(const trace::Header& a, const trace::Header& b) {
  std::vector<Factor> factors;
  for (const trace::FactorRow& row : trace::kFactors) {
    const std::string name(row.name);
    if (row.in_header && trace::setting(a.settings, name) != trace::setting(b.settings, name))
      factors.push_back(row.factor);
  }
  return factors;
}

void check_sizes(const Traces& traces, std::uint64_t limit) {
  for (const std::filesystem::path& file : traces) {
    // A trace that was cut at the limit exceeds it by one short block, which says so.
    constexpr std::uint64_t kLastBlock = 1024;
    if (std::filesystem::file_size(file) > limit + kLastBlock) {
      throw InputError(file.string() + ": " + trace::describe_size_limit(limit));
    }
  }
}

}  // namespace

void add_recording(std::vector<Target>& targets, const std::string& path, const Traces& traces) {
  const Outline added = outline(traces);
  for (Target& target : targets) {
    for (Traces& run : target.runs) {
      if (!complements(outline(run), added)) continue;
      run.insert(run.end(), traces.begin(), traces.end());
      target.name += " " + path;
      return;
    }
  }
  for (Target& target : targets) {
    if (target.runs.empty() || !repeats(target.runs.front(), added.leader)) continue;
    target.runs.push_back(traces);
    target.name += " " + path;
    return;
  }
  targets.push_back({.kind = Target::Kind::recorded, .name = path, .runs = {traces}});
}

report::TargetReport audit_recorded(const Target& target, const AuditOptions& options) {
  RunLog log(target.name, options);
  std::vector<trace::Header> leaders;
  for (const Traces& traces : target.runs) {
    check_sizes(traces, options.settings.max_trace_size);
    const trace::Header leader = outline(traces).leader;
    const auto nearest = std::min_element(leaders.begin(), leaders.end(), [&](const auto& a, const auto& b) {
      return differing_factors(a, leader).size() < differing_factors(b, leader).size();
    });
    if (nearest == leaders.end()) {
      log.add(Factor::baseline, std::nullopt, summarize(traces).record, traces);
    } else {
      const std::vector<Factor> factors = differing_factors(*nearest, leader);
      log.add(factors.empty() ? Factor::rerun : factors.front(), nearest - leaders.begin(), summarize(traces).record,
              traces);
    }
    leaders.push_back(leader);
  }
  log.leave_out(target.runs.size() == 1 ? "differences between runs" : "factors that these runs do not vary",
                target.runs.size() == 1
                    ? "there is one recorded run, and no other of the same script, seed and parameters"
                    : "recorded traces are not run again");
  return log.finish();
}

}  // namespace samebits::runner
