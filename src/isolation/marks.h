// The tracer's half of the shortcut (shortcut.h). It marks the paths for which the program must stop for the tracer.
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
  // The same, and its folder's list of entries is about to change too.
  void mark(const Found& found);
  // Turns the shortcut off. That is needed when a real folder moves or a real link changes, which can affect any path.
  void mark_everything();

 private:
  void mark_inode(const std::string& real);
  void set(std::size_t slot);

  base::Descriptor file_;
};

}  // namespace samebits::isolation
