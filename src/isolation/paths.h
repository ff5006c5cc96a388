// Absolute paths without ".", ".." or doubled slashes, as plain strings: thousands are handled in each run.
#pragma once

#include <string>
#include <string_view>

namespace samebits::isolation {

constexpr std::string_view kSharedMemory = "/dev/shm";

// Part of the path of the standard library and of every environment's packages.
constexpr const char* kInstalledPackages = "/lib/python3";

// Whether `path` is `folder` or lies below it.
inline bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || folder == "/" || path[folder.size()] == '/');
}

inline std::string joined(std::string_view folder, std::string_view name) {
  std::string path(folder == "/" ? "" : folder);
  return path.append("/").append(name);
}

inline std::string folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return std::string(slash == 0 ? "/" : path.substr(0, slash));
}

inline std::string name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

// Whether `path` is one of Python's bytecode folders or lies below one.
inline bool is_bytecode(std::string_view path) {
  return path.ends_with("/__pycache__") || path.find("/__pycache__/") != std::string_view::npos;
}

}  // namespace samebits::isolation
