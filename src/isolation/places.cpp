#include "src/isolation/places.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "src/isolation/paths.h"
#include "src/isolation/shortcut.h"

namespace samebits::isolation {
namespace {

std::string without_links(const std::filesystem::path& path) {
  std::error_code error;
  std::string text = std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
  if (error) text = std::filesystem::absolute(path).lexically_normal();
  if (text.size() > 1 && text.ends_with('/')) text.pop_back();
  return text;
}

std::string variable_or(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == 0 ? otherwise : value;
}

// The user's cache folder, and those that the frameworks keep elsewhere for downloads and compiled kernels.
std::vector<std::string> cache_folders(const std::string& temporary_folder) {
  const passwd* account = getpwuid(geteuid());
  const std::string home = variable_or("HOME", account != nullptr ? account->pw_dir : "/");
  const std::string user = variable_or("LOGNAME", variable_or("USER", account != nullptr ? account->pw_name : ""));
  const std::string inductor_cache = temporary_folder + "/torchinductor_" + user;
  std::vector<std::string> folders;
  for (const std::string& folder : {
           variable_or("XDG_CACHE_HOME", home + "/.cache"),
           variable_or("HF_HOME", ""),
           variable_or("TORCH_HOME", ""),
           variable_or("KERAS_HOME", home + "/.keras"),
           variable_or("TORCHINDUCTOR_CACHE_DIR", inductor_cache),
           variable_or("TRITON_CACHE_DIR", home + "/.triton"),
           variable_or("CUDA_CACHE_PATH", home + "/.nv"),
       }) {
    if (!folder.empty()) folders.push_back(without_links(folder));
  }
  return folders;
}

}  // namespace

bool Places::is_output(std::string_view path) const {
  return std::ranges::any_of(outputs, [&](const std::string& folder) { return is_within(path, folder); });
}

Treatment Places::treatment(std::string_view path) const {
  const auto holds_path = [&](std::string_view folder) { return is_within(path, folder); };
  if (holds_path(workspace) || is_output(path)) return Treatment::direct;
  if (working_folder != "/" && holds_path(working_folder)) return Treatment::layered;
  if (holds_path("/dev") || holds_path("/proc") || holds_path("/sys")) return Treatment::direct;
  // Installed packages keep their bytecode, or every audit would compile the frameworks again.
  if (is_bytecode(path) && (path.find(kInstalledPackages) != std::string_view::npos || holds_path(recorder))) {
    return Treatment::direct;
  }
  // Where Python would not keep bytecode beside the source, the recorder keeps it in the user's cache folder.
  if (!caches.empty() && holds_path(caches.front() + "/samebits")) return Treatment::direct;
  return std::ranges::any_of(caches, holds_path) ? Treatment::cached : Treatment::layered;
}

Places places_for(const std::filesystem::path& layer, const std::filesystem::path& recorder,
                  const std::vector<std::filesystem::path>& outputs) {
  Places places{.layer = without_links(layer),
                .working_folder = std::filesystem::current_path(),
                .temporary_folder = without_links(variable_or("TMPDIR", "/tmp")),
                .recorder = without_links(recorder)};
  std::filesystem::create_directories(places.files());
  std::ofstream(places.marks(), std::ios::app).close();
  std::filesystem::resize_file(places.marks(), kMarkSlots);
  places.workspace = folder_of(places.layer);
  for (const std::filesystem::path& output : outputs) places.outputs.push_back(without_links(output));
  places.caches = cache_folders(places.temporary_folder);
  return places;
}

}  // namespace samebits::isolation
