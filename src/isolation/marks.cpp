#include "src/isolation/marks.h"

#include "src/isolation/failure.h"
#include "src/isolation/paths.h"
#include "src/isolation/shortcut.h"

namespace samebits::isolation {

Marks::Marks(const std::string& file) : file_(open(file.c_str(), O_WRONLY | O_CLOEXEC)) {}

void Marks::mark(const Entry& entry) {
  if (entry.direct) return;
  // Every package has a folder of this name, so a mark on it would slow down all imports.
  if (name_of(entry.path) != "__pycache__") set(name_slot(name_of(entry.path)));
  mark_inode(entry.real);
  if (entry.type == S_IFLNK && !entry.in_layer) mark_everything();
}

void Marks::mark(const Found& found) {
  mark(found.entry);
  if (!found.entry.direct) mark_inode(found.folder.real);
}

void Marks::mark_everything() { set(kEverythingSlot); }

void Marks::mark_inode(const std::string& real) {
  struct stat status {};
  if (lstat(real.c_str(), &status) == 0) set(inode_slot(status.st_ino));
}

void Marks::set(std::size_t slot) { or_fail(pwrite(file_.get(), "\1", 1, static_cast<off_t>(slot))); }

}  // namespace samebits::isolation
