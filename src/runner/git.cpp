#include "src/runner/git.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <sstream>

#include "base/files.h"
#include "base/text.h"
#include "src/runner/options.h"
#include "src/runner/process.h"
#include "src/runner/workspace.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

class Git {
 public:
  explicit Git(const fs::path& scratch) : output_(scratch / "git-output") {}

  // Gives its standard output, or nothing if it fails.
  std::optional<std::string> try_in(const fs::path& folder, std::vector<std::string> arguments) {
    // When a git hook runs samebits, these variables point at the user's repository.
    constexpr const char* kLine = R"(unset GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE; exec git "$@" >"$0")";
    arguments.insert(arguments.begin(),
                     {"/bin/sh", "-c", kLine, output_, "-C", folder, "-c", "core.hooksPath=/dev/null"});
    const Exit exit = run_command({.arguments = std::move(arguments), .environment = {{"GIT_OPTIONAL_LOCKS", "0"}}});
    complaint_ = base::trimmed(exit.last_output);
    if (!exit.succeeded()) return std::nullopt;
    std::string output = base::read_file(output_);
    if (output.ends_with('\n')) output.pop_back();
    return output;
  }

  std::string in(const fs::path& folder, std::vector<std::string> arguments) {
    if (std::optional<std::string> output = try_in(folder, std::move(arguments))) return *output;
    throw InputError("--rev: " + complaint_);
  }

  std::vector<std::string> list_in(const fs::path& folder, std::vector<std::string> arguments) {
    std::istringstream output(in(folder, std::move(arguments)));
    std::vector<std::string> entries;
    for (std::string entry; std::getline(output, entry, '\0');) entries.push_back(entry);
    return entries;
  }

 private:
  fs::path output_;
  std::string complaint_;
};

// Symlinks `original` at `copy`. If `copy` is already a folder, links only the entries that it lacks.
void link_in(const fs::path& original, const fs::path& copy) {
  std::error_code error;
  if (original.filename() == "__pycache__") return;
  if (!fs::exists(fs::symlink_status(copy, error))) {
    fs::create_directories(copy.parent_path(), error);
    fs::create_symlink(original, copy, error);
  } else if (fs::is_directory(fs::symlink_status(copy, error))) {
    for (const fs::directory_entry& entry : fs::directory_iterator(original, error))
      link_in(entry.path(), copy / entry.path().filename());
  }
}

void copy_commit(Git& git, const fs::path& checkout, const std::string& commit, const fs::path& copy) {
  git.in(checkout, {"clone", "--quiet", "--shared", "--no-checkout", ".", copy});
  git.in(copy, {"checkout", "--quiet", "--detach", commit});
  constexpr std::string_view kSubmodule = "160000 ";
  for (const std::string& entry : git.list_in(copy, {"ls-files", "--stage", "-z"})) {
    const fs::path path = entry.substr(entry.find('\t') + 1);
    if (!entry.starts_with(kSubmodule) || !fs::exists(checkout / path / ".git")) continue;
    copy_commit(git, checkout / path,
                entry.substr(kSubmodule.size(), entry.find(' ', kSubmodule.size()) - kSubmodule.size()), copy / path);
  }
  for (std::string entry : git.list_in(checkout, {"ls-files", "--others", "--directory", "-z"})) {
    if (entry.ends_with('/')) entry.pop_back();
    link_in(checkout / entry, copy / entry);
  }
}

}  // namespace

Origin Revision::origin_of(const fs::path& file) const {
  std::error_code error;
  const fs::path real = fs::canonical(working_folder / file, error);
  const auto is_in = [&](const fs::path& folder) { return (real / "").string().starts_with((folder / "").string()); };
  if (is_in(fs::canonical(copy, error))) return Origin::commit;
  const fs::path twin = copy / real.lexically_relative(checkout);
  return is_in(checkout) && fs::exists(twin, error) && !fs::equivalent(twin, real, error) ? Origin::working_tree
                                                                                          : Origin::elsewhere;
}

std::string Revision::redirected(std::string text) const {
  constexpr std::string_view kAroundAPath = " \t\n'\"=:;,&|<>()";
  const std::string& top = checkout.native();
  for (std::size_t at = text.rfind(top); at != std::string::npos;
       at = at == 0 ? std::string::npos : text.rfind(top, at - 1)) {
    const std::size_t end = std::min(text.find_first_of(kAroundAPath, at + top.size()), text.size());
    const bool begins_a_path = at == 0 || kAroundAPath.find(text[at - 1]) != std::string_view::npos;
    if (begins_a_path && origin_of(text.substr(at, end - at)) == Origin::working_tree)
      text.replace(at, top.size(), copy);
  }
  return text;
}

Revision check_out(const std::string& revision, const fs::path& folder) {
  Git git(folder);
  const fs::path checkout = git.in(".", {"rev-parse", "--show-toplevel"});
  const std::optional<std::string> commit =
      git.try_in(".", {"rev-parse", "--quiet", "--verify", "--end-of-options", revision + "^{commit}"});
  if (!commit) throw InputError(fmt::format("--rev: '{}' names no commit of {}", revision, checkout.string()));
  const fs::path copy = folder / "beside" / checkout.filename();
  copy_commit(git, checkout, *commit, copy);
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(checkout.parent_path(), error)) {
    fs::create_symlink(entry.path(), copy.parent_path() / entry.path().filename(), error);
  }
  const fs::path working_folder = copy / git.in(".", {"rev-parse", "--show-prefix"});
  fs::create_directories(working_folder);
  return {git.in(".", {"rev-parse", "--short", *commit}), checkout, copy, working_folder};
}

std::optional<std::string> last_commit_of(const fs::path& file) {
  Workspace workspace;
  Git git(workspace.new_folder("git"));
  std::optional<std::string> commit = git.try_in(".", {"log", "-1", "--format=%h", "--no-show-signature", "--", file});
  if (!commit || commit->empty()) return std::nullopt;
  // In a shallow clone, as on a CI runner, the oldest commit appears to have written every file. So return a command
  // for the user's shell instead.
  if (git.try_in(".", {"rev-parse", "--is-shallow-repository"}) != "true") return commit;
  return fmt::format("\"$(git log -1 --format=%h -- {})\"", shell_word(file));
}

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("%+,-./:=@_").find(static_cast<char>(c)) != std::string_view::npos;
  };
  return !text.empty() && std::ranges::all_of(text, is_plain)
             ? text
             : "'" + boost::replace_all_copy(text, "'", R"('\'')") + "'";
}

}  // namespace samebits::runner
