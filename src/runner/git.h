// What samebits asks of git. None of it changes the user's checkout, index or repository.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace samebits::runner {

enum class Origin : std::uint8_t {
  commit,
  working_tree,  // the user's current file, although the commit has its own version
  elsewhere,
};

// The user's project as it was at a commit.
struct Revision {
  std::string commit;                    // abbreviated
  std::filesystem::path checkout;        // the top folder of the user's checkout
  std::filesystem::path copy;            // the top folder of the commit's copy
  std::filesystem::path working_folder;  // within the copy

  // Where a file comes from, given its path as a run in `working_folder` names it.
  Origin origin_of(const std::filesystem::path& file) const;
  // Rewrites the paths into the checkout, in a command's argument or line, so that they point into the copy.
  std::string redirected(std::string text) const;
};

// Checks `revision` out below the empty `folder`. What git does not track, and what lies beside the checkout, is linked
// in, so that the program finds its data. Throws InputError.
Revision check_out(const std::string& revision, const std::filesystem::path& folder);

// The latest commit that changed the file, as a shell word. Empty if git knows of none.
std::optional<std::string> last_commit_of(const std::filesystem::path& file);

std::string shell_word(const std::string& text);

}  // namespace samebits::runner
