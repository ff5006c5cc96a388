#include "src/script/readable_path.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"
#include "src/script/host.h"

namespace samebits::script {
namespace {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  if (error) throw ScriptError(fmt::format("{}: cannot read it: {}", path.string(), error.message()));
  return real;
}

bool may_read_inside(const RunOptions& options, const fs::path& path, const fs::path& folder) {
  const fs::path relative = real_path(path).lexically_relative(real_path(folder));
  if (relative.empty() || *relative.begin() == "..") return false;
  // A checkout keeps its secrets there: .git/config, .env.
  const auto is_hidden = [](const fs::path& part) { return part != "." && part.string().starts_with('.'); };
  if (options.limits.untrusted && std::any_of(relative.begin(), relative.end(), is_hidden)) {
    throw ScriptError(fmt::format("{}: --untrusted refuses hidden files and folders", path.string()));
  }
  return true;
}

// A path that the user named may lie in the stranger's checkout, where a link could lead anywhere.
void check_named_path(const RunOptions& options, const fs::path& path) {
  if (const fs::path link = base::first_link(path); options.limits.untrusted && !link.empty()) {
    throw ScriptError(link.string() + ": --untrusted follows no link in a path that you name");
  }
}

fs::path permitted_path(const RunOptions& options, const std::string& path) {
  std::error_code ignored;
  for (const auto& [name, value] : options.params) {
    // The user wrote this one, or its beginning, relative to where they stand.
    const bool is_named = path == value && fs::exists(path, ignored);
    const bool in_named = path.starts_with(value) && fs::is_directory(value, ignored);
    if (!is_named && !(in_named && may_read_inside(options, path, value))) continue;
    check_named_path(options, value);
    return path;
  }
  const fs::path folder = fs::path(options.file).parent_path();
  fs::path resolved = (folder / path).lexically_normal();
  if (may_read_inside(options, resolved, folder.empty() ? "." : folder)) return resolved;
  if (options.data_folder && may_read_inside(options, resolved, *options.data_folder)) return resolved;
  throw ScriptError(
      fmt::format("'{}' is outside the scenario's folder; pass its path, or its folder's, with --param", path));
}

}  // namespace

fs::path readable_path(const RunOptions& options, const std::string& path) {
  // The system would stop reading the name there, and open another file than the one that was checked.
  if (path.find('\0') != std::string::npos) throw ScriptError("a path cannot hold a zero byte");
  if (path.empty()) throw ScriptError("the path is empty");
  fs::path permitted = permitted_path(options, path);
  if (std::error_code ignored; fs::is_other(permitted, ignored)) {
    throw ScriptError(fmt::format("{}: not a regular file, and each run reads it anew", permitted.string()));
  }
  return permitted;
}

}  // namespace samebits::script
