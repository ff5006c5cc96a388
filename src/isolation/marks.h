// The tracer's half of the shortcut (shortcut.h): it tells the program which paths it must ask about.
#pragma once

#include "base/descriptor.h"
#include "src/isolation/view.h"

namespace samebits::isolation {

// Each function is called before the change, and throws Failure.
class Marks {
 public:
  explicit Marks(const std::string& file);

  // The entry is about to be made, changed or removed.
  void mark(const Entry& entry);
  // The same, and the entries of its folder change.
  void mark(const Found& found);
  // Paths through a real folder that moves can lead to any file below it.
  void mark_everything();

 private:
  void mark_inode(const std::string& real);
  void set(std::size_t slot);

  base::Descriptor file_;
};

}  // namespace samebits::isolation
