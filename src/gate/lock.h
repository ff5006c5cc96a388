// samebits.lock: what a project has accepted. docs/gate.md describes the format.
#pragma once

#include <compare>

#include "src/gate/bits.h"

namespace samebits::gate {

// A lock is written as version 1 unless an entry has `totals`, which the first release would take for a change.
constexpr int kLockVersion = 2;

struct Key {
  std::string target;       // a path from the lock's folder, or a command
  trace::Settings options;  // the seed, parameters, numerics and step limit that the command line gave
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0
  auto operator<=>(const Key&) const = default;
};

// A finding without its line number, which any edit may move.
struct Accepted {
  std::string file;
  std::string code;  // the line, without comments and spaces
  std::string rule;
  audit::Severity severity = audit::Severity::error;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison with 0
  auto operator<=>(const Accepted&) const = default;
};

struct Entry {
  trace::Settings settings;  // the seed and numerics that the run had, wherever they came from
  int numerics_version = 0;
  std::vector<Accepted> accepted;
  trace::Settings environment;  // empty when the digests hold on every machine
  std::optional<Digests> digests;
};

using Lock = std::map<Key, Entry>;

// Throws runner::InputError, which says what to do, when the file is missing, damaged or newer than this program.
Lock read_lock(const std::filesystem::path& file);

// Writes `changes` over the lock's entries, and drops the entries of files that have gone from `folders`. It is atomic,
// and safe against concurrent updates.
void update_lock(const std::filesystem::path& file, const Lock& changes, const std::vector<std::string>& folders);

// The name under which the lock `file` stores `path`.
std::string path_in_lock(const std::filesystem::path& file, const std::filesystem::path& path);

}  // namespace samebits::gate
