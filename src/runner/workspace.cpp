#include "src/runner/workspace.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

void remove_quietly(const fs::path& folder) {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

[[noreturn]] void keep_watch(const fs::path& folder, int lifeline) {
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  setpgid(0, 0);
  char byte = 0;
  while (read(lifeline, &byte, 1) > 0) continue;
  remove_quietly(folder);
  _exit(0);
}

}  // namespace

Workspace::Workspace() {
  const char* chosen = std::getenv("TMPDIR");
  const fs::path parent = fs::absolute(chosen != nullptr && *chosen != 0 ? chosen : "/tmp");
  std::string pattern = parent / "samebits-XXXXXX";
  Pipe lifeline;
  if (mkdtemp(pattern.data()) == nullptr) {
    const int error = errno;
    throw std::system_error(
        error, std::generic_category(),
        fmt::format("cannot make a temporary folder in {} (TMPDIR chooses another)", parent.string()));
  }
  root_ = pattern;
  janitor_ = fork();
  if (janitor_ == 0) {
    lifeline.writing.close();
    keep_watch(root_, lifeline.reading.get());
  }
  lifeline_ = std::move(lifeline.writing);
}

Workspace::~Workspace() {
  remove_quietly(root_);
  if (janitor_ < 0) return;
  kill(janitor_, SIGKILL);
  waitpid(janitor_, nullptr, 0);
}

fs::path Workspace::new_folder(std::string_view purpose) {
  fs::path folder = root_ / fmt::format("{}-{}", folders_++, purpose);
  fs::create_directory(folder);
  return folder;
}

}  // namespace samebits::runner
