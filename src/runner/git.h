// What samebits asks of git. None of it changes the user's checkout, index or repository.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace samebits::runner {

enum class Origin : std::uint8_t {
  commit,
  working_tree,  // although the commit has a version of its own
  elsewhere,
};

// The user's project as it was at a commit.
struct Revision {
  std::string commit;                    // abbreviated
  std::filesystem::path checkout;        // the top of the user's
  std::filesystem::path copy;            // and of the commit's
  std::filesystem::path working_folder;  // within the copy

  // Of a file that a run in `working_folder` names.
  Origin origin_of(const std::filesystem::path& file) const;
  // A command's argument or line, with its paths into the checkout leading into the copy.
  std::string redirected(std::string text) const;
};

// Checks `revision` out below the empty `folder`. What git does not track, and what lies beside the checkout, is linked
// in, so that the program finds its data. Throws InputError.
Revision check_out(const std::string& revision, const std::filesystem::path& folder);

// The latest commit that changed the file, as a word for a shell. Nothing if git knows of none.
std::optional<std::string> last_commit_of(const std::filesystem::path& file);

std::string shell_word(const std::string& text);

}  // namespace samebits::runner
