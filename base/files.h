// Whole files in and out, which throws Error, and what their paths say.
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

namespace samebits::base {

std::string read_file(const std::filesystem::path& path);

// Creates missing folders. A crash at any point leaves either the old file or the new one. A link stays a link, and
// the file keeps its permissions.
void write_file_atomically(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);
void write_file_atomically(const std::filesystem::path& path, std::string_view contents);

// In any case: ".lua" fits "TRAIN.LUA".
bool has_extension(const std::filesystem::path& path, std::string_view extension);

// The shortest beginning of `path` that is a symbolic link; empty when there is none.
std::filesystem::path first_link(const std::filesystem::path& path);

}  // namespace samebits::base
