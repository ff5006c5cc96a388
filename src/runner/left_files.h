// The files that a run leaves are results too. Only the runner sees them complete, whichever process wrote them.
#pragma once

#include "src/runner/program_run.h"
#include "src/runner/survey.h"

namespace samebits::runner {

// Adds a trace to the run's folder with a result for each line of a text file, and one for each other file.
// Gives that trace, unless the run left no file.
std::optional<std::filesystem::path> record_left_files(const ProgramRun& run,
                                                       const std::vector<isolation::WrittenFile>& written,
                                                       const Survey& survey);

}  // namespace samebits::runner
