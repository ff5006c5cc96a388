#include "src/isolation/journal.h"

#include <array>
#include <fstream>

namespace samebits::isolation {
namespace {

// The file holds each of these in turn and then the origins. A zero byte ends each string, and an empty one each set.
constexpr std::array kJournalSets{&Journal::sought,      &Journal::read_back,    &Journal::cached,
                                  &Journal::linked,      &Journal::large_copies, &Journal::made_directly,
                                  &Journal::unprotected, &Journal::too_large};

}  // namespace

Journal Journal::load(const std::string& file) {
  Journal journal;
  std::ifstream stream(file, std::ios::binary);
  std::string path;
  for (const auto set : kJournalSets) {
    while (std::getline(stream, path, '\0') && !path.empty()) (journal.*set).insert(path);
  }
  while (std::getline(stream, path, '\0')) std::getline(stream, journal.origins[path], '\0');
  return journal;
}

void Journal::save(const std::string& file) const {
  std::ofstream stream(file, std::ios::binary);
  for (const auto set : kJournalSets) {
    for (const std::string& path : this->*set) stream << path << '\0';
    stream << '\0';
  }
  for (const auto& [path, origin] : origins) stream << path << '\0' << origin << '\0';
}

}  // namespace samebits::isolation
