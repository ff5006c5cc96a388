#include "src/runner/notebook_run.h"

#include "base/files.h"

namespace samebits::runner {

void run_as_notebook(Command& command, const std::string& notebook, const RunSettings& settings,
                     const std::filesystem::path& recorder_sources) {
  const std::string trace_dir = command.environment.extract("SAMEBITS_TRACE_DIR").mapped();
  command.arguments = {settings.interpreter(), recorder_sources / "samebits" / "notebooks" / "client.py", notebook,
                       trace_dir, settings.python.empty() ? "named-kernel" : "this-python"};
}

void throw_if_refused(const std::filesystem::path& trace_dir) {
  const std::filesystem::path note = trace_dir / "notebook.refused";
  if (!std::filesystem::exists(note)) return;
  const std::string reason = base::read_file(note);
  std::filesystem::remove(note);
  throw InputError(reason);
}

}  // namespace samebits::runner
