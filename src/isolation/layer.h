// Makes a run's changes in its layer, so that the view shows them and the real files stay as they are.
//
// The layer is a copy-on-write overlay without a mount; view.h describes how it is read. A change is handled by its
// kind:
// - A new file or folder is created in the layer, at the mirror of its path.
// - A real file is copied into the layer before its first write or change of attributes. A file with several hard links
//   gets one shared copy, so that a write shows under all its names.
// - Removing, renaming or linking a real file copies nothing. It only updates the journal's `origins`.
//
// Some paths are "direct": changes to them reach the real file system (places.h). All other real files are only read.
// Before each change the layer checks what the kernel would check, such as permissions and empty folders, and marks the
// path so that the shortcut (shortcut.h) no longer bypasses the tracer for it.
#pragma once

#include "src/isolation/copy.h"
#include "src/isolation/marks.h"
#include "src/isolation/view.h"

namespace samebits::isolation {

// Its functions throw Failure with the error that the kernel would give for the same change to the real files.
class Layer {
 public:
  explicit Layer(Places places);
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;

  View& view() { return view_; }
  Journal& journal() { return journal_; }
  void save() const { journal_.save(places_.journal()); }

  // Each of these returns the location to which the program's own system call is redirected.
  std::string prepare_new(const Found& found, mode_t type);
  std::string prepare_write(const Entry& file, Contents contents);
  std::string prepare_attributes(const Entry& file);
  std::string prepare_unnamed_file(const Entry& folder);

  void remove(const Found& found, bool as_folder);
  void rename(const Found& from, const Found& to, unsigned flags);
  void link(const Entry& file, const Found& to);

 private:
  bool joins_cache(const Found& found, mode_t type) const;
  void note_direct_creation(const Entry& entry);
  void note_direct_change(const Entry& entry);
  void note_direct_removal(const Entry& entry);
  void require_space(const Entry& file);
  void require_writable(const Entry& entry) const;
  void require_removable(const Found& found, bool as_folder);
  std::string make_room(const std::string& path);
  std::string own_copy(const Entry& file, Contents contents);
  void discard(const Entry& entry);
  void move_within_view(const Entry& from, const Entry& to);
  void move_across(const Entry& from, const Entry& to, const std::string& destination);

  Places places_;
  Journal journal_;
  View view_;
  Marks marks_;
};

}  // namespace samebits::isolation
