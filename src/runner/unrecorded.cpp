#include "src/runner/unrecorded.h"

#include <fstream>
#include <vector>

#include "audit/trace/writer.h"

namespace samebits::runner {

void turn_notes_into_traces(const std::filesystem::path& trace_dir, const std::string& target) {
  std::vector<std::filesystem::path> notes;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(trace_dir, error)) {
    if (entry.path().extension() == ".unrecorded") notes.push_back(entry.path());
  }
  for (const std::filesystem::path& note : notes) {
    trace::Gap gap{.kind = trace::GapKind::serious};
    std::ifstream lines(note);
    std::getline(lines, gap.what);
    std::getline(lines, gap.why);
    if (!std::filesystem::remove(note, error)) continue;  // another node that shares the folder took it

    const std::string name = "unrecorded" + note.stem().string();
    trace::Writer writer(trace_dir / (name + std::string(trace::kExtension)), {.producer = "python",
                                                                               .version = SAMEBITS_VERSION,
                                                                               .target = target,
                                                                               .settings = {{"role", "helper"}},
                                                                               .process = name});
    writer.write(gap);
    writer.write(trace::End());
  }
}

}  // namespace samebits::runner
