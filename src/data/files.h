// Whole files in and out. Both throw Error.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

namespace samebits::data {

std::string read_file(const std::filesystem::path& path);

// Creates missing folders. A crash at any point leaves either the old file or the new one. A link stays a link, and
// the file keeps its permissions.
void write_file_atomically(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);
void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

}  // namespace samebits::data
