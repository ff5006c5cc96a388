// The part of `sb` that is written in Lua, embedded at build time.
#pragma once

#include <span>
#include <string_view>

namespace samebits::script {

struct LibraryFile {
  std::string_view name;
  std::string_view source;
};

// In the order in which they run.
std::span<const LibraryFile> library_files();

}  // namespace samebits::script
