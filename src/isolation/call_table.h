// The system calls that name a file, and the filter that stops a program at them and at no others.
#pragma once

#include <cstdint>

#include "src/isolation/view.h"

namespace samebits::isolation {

enum class Purpose : std::uint8_t {
  look,            // reads a file or its attributes, or runs it
  stat,            // like `look`, with a `struct stat` as the argument after the path
  open,            // `flags` are open's; without them it is creat
  truncate,        // changes the contents
  set_attributes,  // changes a file's attributes; without a path, those of the descriptor `folder`
  make_folder,
  make_other,
  remove,  // `flags` may say that it is a folder
  remove_folder,
  rename,  // the second folder and path follow the first, as for `link`
  link,
  read_link,
  working_folder,
  list,
  bind,
  connect,
};

// Which arguments of a call hold what.
struct CallForm {
  static constexpr int kNone = -1;

  long number = 0;
  Purpose purpose = Purpose::look;
  int folder = kNone;  // the descriptor that a relative path starts from
  int path = kNone;
  int flags = kNone;
  LastLink last_link = LastLink::follow;  // unless the flags say otherwise
};

// Null for a call that names no file.
const CallForm* form_of(long number);

// From now on this process and its descendants stop for their tracer at each of these calls. Without a tracer the calls
// fail, so nothing is written if it dies. Returns false and sets errno if the kernel refuses.
bool stop_at_file_calls();

}  // namespace samebits::isolation
