// Whole files in and out. Both throw Error.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace samebits::data {

std::string read_file(const std::filesystem::path& path);

// Creates missing folders. A crash at any point leaves either the old file or the new one.
void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

}  // namespace samebits::data
