// A Python that cannot load the recorder cannot write a trace either. It leaves a note in the trace folder instead.
#pragma once

#include <filesystem>
#include <string>

namespace samebits::runner {

// Replaces each note with a trace that holds a serious gap, so that the gap is still reported if the folder is copied
// elsewhere.
void turn_notes_into_traces(const std::filesystem::path& trace_dir, const std::string& target);

}  // namespace samebits::runner
