#include "audit/read/recorded_run.h"

namespace samebits::audit {

// The run's settings come from the main process, or from a rank if there are ranks.
RecordedRun describe_run(const Run& run) {
  RecordedRun recorded{.info = {.factor = run.factor,
                                .reference = run.reference,
                                .pinned = run.replayable,
                                .shares_files = run.shares_files}};
  Catalog catalog;
  int best = -1;
  for (const std::filesystem::path& file : run.traces) {
    const Cursor cursor(file, catalog);
    const Process& process = cursor.process();
    const int standing = cursor.header().producer.empty() ? 0 : process.helper ? 1 : process.rank < 0 ? 2 : 3;
    if (standing <= best) continue;
    best = standing;
    recorded.info.settings = cursor.header().settings;
    recorded.info.python = process.python;
    recorded.info.revision = cursor.header().revision;
    recorded.target = cursor.header().target;
  }
  return recorded;
}

std::multimap<std::string, const RecordedTrace*> compared_traces(const RecordedRun& run) {
  std::multimap<std::string, const RecordedTrace*> traces;
  for (const RecordedTrace& trace : run.traces) {
    if (!trace.process.helper) traces.emplace(trace.process.name, &trace);
  }
  return traces;
}

}  // namespace samebits::audit
