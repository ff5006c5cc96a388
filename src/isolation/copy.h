// Copies one file as cheaply as the file system allows.
#pragma once

#include <cstdint>
#include <string>

namespace samebits::isolation {

enum class Contents : std::uint8_t { keep, drop };

// Copies the regular file or symbolic link `from`, with its permissions and times. Returns the number of bytes copied,
// which excludes holes, and is 0 if the file system can share the blocks. Throws Failure.
std::uint64_t copy_file(const std::string& from, const std::string& to, Contents contents);

// The target of a symbolic link. Throws Failure.
std::string link_target(const std::string& link);

}  // namespace samebits::isolation
