#include "src/runner/workspace.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <random>

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWorkspacePrefix = "samebits-";

// A program may have left folders that cannot be written to, as a copy of a read-only data set is.
void unlock_folders(const fs::path& folder) {
  std::error_code error;
  fs::permissions(folder, fs::perms::owner_all, fs::perm_options::add, error);
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (fs::is_directory(entry->symlink_status(error))) unlock_folders(entry->path());
  }
}

void remove_quietly(const fs::path& folder) {
  std::error_code error;
  fs::remove_all(folder, error);
  if (!error) return;
  unlock_folders(folder);
  fs::remove_all(folder, error);
}

base::Descriptor open_folder(const fs::path& folder) {
  return base::Descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

// The name of the marker file which says that a folder is locked while in use. It holds the kernel's boot id, since
// machines that share a folder may not see each other's locks.
std::string lock_mark() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return "locked-on-" + (boot.empty() ? std::to_string(getpid()) : boot);
}

// Removes the workspaces whose janitor was killed together with samebits, as when a CI job is cancelled.
void remove_abandoned(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(kWorkspacePrefix)) continue;
    const base::Descriptor folder = open_folder(entry->path());
    struct stat status {};
    if (fstat(folder.get(), &status) == 0 && status.st_uid == geteuid() &&
        faccessat(folder.get(), lock_mark().c_str(), F_OK, 0) == 0 && flock(folder.get(), LOCK_EX | LOCK_NB) == 0) {
      remove_quietly(entry->path());
    }
  }
}

[[noreturn]] void keep_watch(const fs::path& folder, int lifeline) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  char byte = 0;
  while (read(lifeline, &byte, 1) > 0) continue;
  remove_quietly(folder);
  _exit(0);
}

void dismiss(pid_t janitor) {
  kill(janitor, SIGKILL);
  waitpid(janitor, nullptr, 0);
}

}  // namespace

Workspace::Workspace() {
  const char* chosen = std::getenv(kWorkspacesVariable);
  if (chosen == nullptr) chosen = std::getenv("TMPDIR");
  const fs::path parent = fs::absolute(chosen != nullptr && *chosen != 0 ? chosen : "/tmp");
  static std::once_flag swept;
  std::call_once(swept, remove_abandoned, parent);
  std::random_device entropy;
  root_ = parent / fmt::format("{}{:08x}{:08x}", kWorkspacePrefix, entropy(), entropy());
  // Start the janitor before making the folder, so that a kill at any moment leaves nothing behind.
  base::Pipe lifeline;
  janitor_ = base::checked(fork(), "cannot start a process");
  if (janitor_ == 0) {
    lifeline.writing.close();
    keep_watch(root_, lifeline.reading.get());
  }
  setpgid(janitor_, janitor_);  // out of reach of Ctrl-C
  if (mkdir(root_.c_str(), S_IRWXU) != 0) {
    const int error = errno;
    dismiss(janitor_);
    throw std::system_error(
        error, std::generic_category(),
        fmt::format("cannot make a temporary folder in {} (TMPDIR chooses another)", parent.string()));
  }
  lifeline_ = std::move(lifeline.writing);
  lock_ = open_folder(root_);
  if (flock(lock_.get(), LOCK_SH) == 0) std::ofstream(root_ / lock_mark()).close();
}

Workspace::~Workspace() {
  remove_quietly(root_);
  dismiss(janitor_);
}

fs::path Workspace::new_folder(std::string_view purpose) {
  fs::path folder = root_ / fmt::format("{}-{}", folders_++, purpose);
  fs::create_directory(folder);
  return folder;
}

}  // namespace samebits::runner
