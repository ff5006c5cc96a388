// Copies one file as cheaply as the file system allows.
#pragma once

#include <cstdint>
#include <string>

namespace samebits::isolation {

enum class Contents : std::uint8_t { keep, drop };

// Makes `to` like the regular file or symbolic link `from`, with its permissions and times. Gives the number of bytes
// that had to be copied: none where the two can share their blocks, and never a hole. Throws Failure.
std::uint64_t copy_file(const std::string& from, const std::string& to, Contents contents);

// The target of a symbolic link. Throws Failure.
std::string link_target(const std::string& link);

}  // namespace samebits::isolation
