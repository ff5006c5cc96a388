// The shortcut lets a program read files that its layer does not affect, without stopping for the tracer.
//
// A stop costs 25 to 130 microseconds, and importing PyTorch makes 30,000 calls that would stop. So the tracer marks
// the name and the inode of whatever a run changes, in a table that the program maps. A preloaded library makes `stat`
// and read-only `open` calls with a tag that the seccomp filter lets through, and repeats the call without the tag if
// it failed or met a mark. The filter lets no tagged call write, so the real files stay protected. A program that does
// not load the library is only slower.
#pragma once

#include <fcntl.h>

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace samebits::isolation {

// Names the file that holds the marks, which lies in the layer.
constexpr const char* kMarksVariable = "SAMEBITS_MARKS";

// The tag goes in the upper half of the folder argument of openat and newfstatat, which the kernel ignores, and in the
// upper half of getcwd's size.
constexpr std::uint32_t kShortcutTag = 0x5b175b17;
constexpr int kWritingFlags = O_ACCMODE | O_CREAT | O_TRUNC;

// The table has one byte for each slot. A hash collision only costs an extra stop.
constexpr std::size_t kMarkSlots = 1 << 20;
constexpr std::size_t kEverythingSlot = 0;

constexpr std::size_t inode_slot(std::uint64_t inode) { return 1 + inode % (kMarkSlots - 1); }

constexpr std::size_t name_slot(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char letter : name) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  return inode_slot(hash);
}

}  // namespace samebits::isolation
