#include "src/isolation/listings.h"

#include <dirent.h>

#include <cstddef>

#include "src/isolation/failure.h"

namespace samebits::isolation {
namespace {

std::string folder_record(const Listed& entry, std::int64_t next_position) {
  constexpr std::size_t kHeader = offsetof(dirent64, d_name);
  const std::size_t size = (kHeader + entry.name.size() + alignof(dirent64)) / alignof(dirent64) * alignof(dirent64);
  const dirent64 header{entry.inode, next_position, static_cast<unsigned short>(size), entry.type, {}};
  std::string record = std::string(reinterpret_cast<const char*>(&header), kHeader) + entry.name;
  record.resize(size);
  return record;
}

}  // namespace

std::optional<Listings::Part> Listings::next(View& view, const Entry& folder, std::int64_t position,
                                             std::size_t capacity) {
  std::deque<Listed> entries;
  if (position == 0 && view.needs_merging(folder)) {
    for (Listed& entry : view.list(folder)) entries.push_back(std::move(entry));
  } else if (auto begun = remaining_.extract(position)) {
    entries = std::move(begun.mapped());
  } else if (position != kEnd) {
    return std::nullopt;
  }

  Part part{.next_position = kEnd};
  for (; !entries.empty(); entries.pop_front()) {
    const std::string record = folder_record(entries.front(), last_position_ + 1);
    if (part.bytes.size() + record.size() > capacity) break;
    part.bytes += record;
  }
  if (entries.empty()) return part;
  if (part.bytes.empty()) throw Failure{EINVAL};
  part.next_position = ++last_position_;
  remaining_[part.next_position] = std::move(entries);
  return part;
}

}  // namespace samebits::isolation
