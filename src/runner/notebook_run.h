// Runs a notebook through python/samebits/notebooks/client.py, which starts its kernel and sends it the cells.
#pragma once

#include <filesystem>
#include <string>

#include "src/runner/options.h"
#include "src/runner/process.h"

namespace samebits::runner {

// `recorder_sources` holds the Python package. The client is kept from being recorded, so the kernel is the run's main
// process.
void run_as_notebook(Command& command, const std::string& notebook, const RunSettings& settings,
                     const std::filesystem::path& recorder_sources);

// Throws InputError if the client left its reason for not running the notebook among the traces.
void throw_if_refused(const std::filesystem::path& trace_dir);

}  // namespace samebits::runner
