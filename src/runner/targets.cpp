#include "src/runner/targets.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "audit/report/terminal.h"
#include "audit/trace/reader.h"
#include "base/files.h"
#include "src/runner/options.h"
#include "src/runner/recorded.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

void require_readable(const std::string& path) {
  if (access(path.c_str(), R_OK) != 0) throw InputError(fmt::format("{}: {}", path, std::strerror(errno)));
}

// Sorted, and without hidden files and folders.
std::vector<fs::path> files_below(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (base::has_extension(entry->path(), extension) && !entry->is_directory()) {
      files.push_back(entry->path());
    }
  }
  std::sort(files.begin(), files.end());
  return files;
}

class TargetFinder {
 public:
  void add(const std::string& path) {
    try {
      require_readable(path);
      if (fs::is_directory(path)) {
        add_folder(path);
      } else {
        add_file(path);
      }
    } catch (const fs::filesystem_error& error) {
      refuse(path, fmt::format("{}: {}", path, error.code().message()));
    } catch (const std::runtime_error& error) {
      refuse(path, error.what());
    }
  }

  std::vector<Target> take() { return std::move(targets_); }

 private:
  void refuse(const std::string& path, std::string problem) {
    targets_.push_back({.name = path, .problem = std::move(problem)});
  }

  void add_file(const std::string& path) {
    if (!fs::is_regular_file(path)) throw InputError(path + ": not a regular file, and a target is read several times");
    if (base::has_extension(path, ".lua")) {
      targets_.push_back({Target::Kind::scenario, path});
    } else if (base::has_extension(path, ".py") || base::has_extension(path, ".ipynb")) {
      targets_.push_back({Target::Kind::program, path});
    } else if (base::has_extension(path, trace::kExtension) || is_trace(path)) {
      add_recording(targets_, path, {path});
    } else {
      throw InputError(path +
                       ": not a .lua scenario, a .py script, an .ipynb notebook or a trace; a command goes after `--`");
    }
  }

  void add_folder(const std::string& folder) {
    const std::vector<fs::path> scenarios = files_below(folder, ".lua");
    for (const fs::path& scenario : scenarios) add(scenario);
    // Traces that were left among scenarios are not what the user meant.
    if (!scenarios.empty()) return;

    std::map<fs::path, Traces> by_folder;
    for (const fs::path& file : files_below(folder, trace::kExtension)) by_folder[file.parent_path()].push_back(file);
    if (by_folder.empty()) throw InputError(folder + ": the folder holds no .lua scenario and no trace");
    for (const auto& [parent, traces] : by_folder) add_recording(targets_, parent, traces);
  }

  static bool is_trace(const std::string& path) {
    try {
      return !trace::Reader(path).header().producer.empty();
    } catch (const trace::Error&) {
      return false;
    }
  }

  std::vector<Target> targets_;
};

}  // namespace

std::vector<Target> find_targets(const std::vector<std::string>& paths) {
  TargetFinder finder;
  for (const std::string& path : paths) finder.add(path);
  return finder.take();
}

Target command_target(const std::vector<std::string>& command) {
  return {Target::Kind::program, report::joined(command, " "), command};
}

Traces traces_at(const std::string& path) {
  require_readable(path);
  Traces traces = trace::trace_files(path);
  if (traces.empty()) throw InputError(path + ": the folder holds no trace; `samebits run --trace DIR` records one");
  return traces;
}

}  // namespace samebits::runner
