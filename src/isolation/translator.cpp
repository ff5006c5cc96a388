#include "src/isolation/translator.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <fstream>

#include "src/isolation/failure.h"
#include "src/isolation/paths.h"
#include "src/isolation/shortcut.h"

namespace samebits::isolation {

struct Translator::Request {
  const Thread& thread;
  SystemCall call;
  const CallForm& form;

  std::uint64_t argument(int index) const { return call.arguments.at(index); }
  int folder() const { return form.folder == CallForm::kNone ? AT_FDCWD : static_cast<int>(argument(form.folder)); }
  int flags() const { return form.flags == CallForm::kNone ? 0 : static_cast<int>(argument(form.flags)); }
  LastLink last_link() const { return (flags() & AT_SYMLINK_NOFOLLOW) != 0 ? LastLink::keep : form.last_link; }

  std::string path() const {
    return form.path == CallForm::kNone || argument(form.path) == 0 ? "" : thread.read_path(argument(form.path));
  }

  // The link in /proc to what a descriptor stands for.
  std::string link_to(int descriptor) const {
    return descriptor == AT_FDCWD ? fmt::format("/proc/{}/cwd", thread.id())
                                  : fmt::format("/proc/{}/fd/{}", thread.id(), descriptor);
  }

  Decision redirect(const Found& found, const std::string& location) const {
    if (!found.diverted && location == found.entry.path) return {};
    return {.call = call, .argument = Decision::Argument{form.path, location + '\0'}};
  }

  // For a call that is answered here, by filling the program's buffer.
  Decision answer(int buffer, const std::string& bytes) const {
    thread.write(argument(buffer), bytes);
    return {.result = bytes.size()};
  }

  bool changes_nothing() const {
    if (form.purpose == Purpose::open) {
      return form.flags != CallForm::kNone && (flags() & kWritingFlags) == 0;
    }
    return form.purpose == Purpose::look || form.purpose == Purpose::stat || form.purpose == Purpose::read_link ||
           form.purpose == Purpose::working_folder || form.purpose == Purpose::list || form.purpose == Purpose::connect;
  }
};

namespace {

const Entry& existing(const Found& found) {
  if (!found.entry.exists()) throw Failure{ENOENT};
  return found.entry;
}

std::int64_t position_of(pid_t thread, int descriptor) {
  std::string label;
  std::int64_t position = -1;
  std::ifstream(fmt::format("/proc/{}/fdinfo/{}", thread, descriptor)) >> label >> position;
  return position;
}

}  // namespace

Decision Translator::decide(const Thread& thread) {
  const SystemCall call = thread.call();
  const CallForm* form = form_of(call.number);
  if (form == nullptr) return {};
  const Request request{thread, call, *form};
  try {
    return dispatch(request);
  } catch (const Failure& failure) {
    // The program may have access that this process lacks, so a read that is denied here goes ahead. A change that
    // cannot be redirected is never made.
    const bool denied = failure.error == EACCES || failure.error == EPERM;
    if (denied && request.changes_nothing()) return {};
    return {.result = -failure.error};
  }
}

Decision Translator::dispatch(const Request& request) {
  const Purpose purpose = request.form.purpose;
  switch (purpose) {
    case Purpose::look:
    case Purpose::stat: {
      const std::string path = request.path();
      return path.empty() ? Decision{} : look(request, find(request, request.folder(), path, request.last_link()));
    }
    case Purpose::open:
      return open(request);
    case Purpose::truncate: {
      const Found found = find_path(request, LastLink::follow);
      const Contents contents = request.argument(1) == 0 ? Contents::drop : Contents::keep;
      return request.redirect(found, layer_.prepare_write(existing(found), contents));
    }
    case Purpose::set_attributes:
      return set_attributes(request);
    case Purpose::make_folder:
    case Purpose::make_other: {
      const Found found = find_path(request, LastLink::keep);
      return request.redirect(found, layer_.prepare_new(found, purpose == Purpose::make_folder ? S_IFDIR : S_IFREG));
    }
    case Purpose::remove:
    case Purpose::remove_folder:
      layer_.remove(find_path(request, LastLink::keep),
                    purpose == Purpose::remove_folder || (request.flags() & AT_REMOVEDIR) != 0);
      return {.result = 0};
    case Purpose::rename: {
      const Found from = find_path(request, LastLink::keep);
      layer_.rename(from, find_second_path(request), request.flags());
      return {.result = 0};
    }
    case Purpose::link:
      return link(request);
    case Purpose::read_link:
      return read_link(request);
    case Purpose::working_folder:
      return working_folder(request);
    case Purpose::list:
      return list(request);
    case Purpose::bind:
    case Purpose::connect:
      break;
  }
  return address_socket(request);
}

Found Translator::find(const Request& request, int folder, const std::string& path, LastLink last_link) {
  if (path.empty()) throw Failure{ENOENT};
  if (path.starts_with('/')) return view_.find(path, last_link, request.thread.id());
  const std::string location = link_target(request.link_to(folder));
  if (!location.starts_with('/')) throw Failure{ENOTDIR};
  const std::string start = view_.known_as(location);
  Found found = view_.find(joined(start, path), last_link, request.thread.id());
  found.diverted = found.diverted || start != location;
  return found;
}

Found Translator::find_path(const Request& request, LastLink last_link) {
  return find(request, request.folder(), request.path(), last_link);
}

Found Translator::find_second_path(const Request& request) {
  const bool has_folders = request.form.folder != CallForm::kNone;
  return find(request, has_folders ? static_cast<int>(request.argument(2)) : AT_FDCWD,
              request.thread.read_path(request.argument(has_folders ? 3 : 1)), LastLink::keep);
}

Found Translator::find_descriptor(const Request& request, int descriptor) {
  return view_.find(request.link_to(descriptor), LastLink::follow, request.thread.id());
}

Decision Translator::look(const Request& request, const Found& found) {
  const Entry& entry = found.entry;
  if (!entry.exists()) {
    if (!entry.direct) layer_.journal().sought.insert(entry.path);
    return found.diverted ? Decision{.result = -ENOENT} : Decision{};
  }
  Decision decision = request.redirect(found, view_.location(entry));
  // Report the layer's modification time for a merged folder. Python lists a folder again only when that time changes,
  // so it could not otherwise import a new module.
  struct stat own {};
  if (request.form.purpose == Purpose::stat && entry.is_folder() && entry.in_layer && !entry.real.empty() &&
      stat(view_.in_layer(entry.path).c_str(), &own) == 0) {
    decision.call = request.call;
    decision.patch = {request.argument(request.form.path + 1) + offsetof(struct stat, st_mtim),
                      std::string(reinterpret_cast<const char*>(&own.st_mtim), sizeof own.st_mtim)};
  }
  return decision;
}

Decision Translator::open(const Request& request) {
  int flags = request.form.flags == CallForm::kNone ? O_WRONLY | O_CREAT | O_TRUNC : request.flags();
  if ((flags & O_PATH) != 0) flags &= O_NOFOLLOW;
  const bool exclusive = (flags & O_CREAT) != 0 && (flags & O_EXCL) != 0;
  const Found found = find_path(request, exclusive || (flags & O_NOFOLLOW) != 0 ? LastLink::keep : LastLink::follow);
  const Entry& entry = found.entry;
  if ((flags & O_TMPFILE) == O_TMPFILE) return request.redirect(found, layer_.prepare_unnamed_file(existing(found)));
  if (exclusive || ((flags & O_CREAT) != 0 && !entry.exists())) {
    return request.redirect(found, layer_.prepare_new(found, S_IFREG));
  }
  if ((flags & (O_ACCMODE | O_TRUNC)) != O_RDONLY) {
    const Contents contents = (flags & O_TRUNC) != 0 ? Contents::drop : Contents::keep;
    return request.redirect(found, layer_.prepare_write(existing(found), contents));
  }
  if (entry.in_layer && entry.type == S_IFREG) layer_.journal().read_back.insert(entry.path);
  return look(request, found);
}

Decision Translator::set_attributes(const Request& request) {
  const std::string path = request.path();
  if (!path.empty()) {
    const Found found = find(request, request.folder(), path, request.last_link());
    return request.redirect(found, layer_.prepare_attributes(existing(found)));
  }
  // A descriptor that was opened for reading may stand for a real file. The call then succeeds and changes nothing.
  if (request.form.folder == CallForm::kNone) return {};
  const std::string location = link_target(request.link_to(request.folder()));
  const bool is_protected = location.starts_with('/') && !view_.is_in_layer(location) &&
                            !find_descriptor(request, request.folder()).entry.direct;
  return is_protected ? Decision{.result = 0} : Decision{};
}

Decision Translator::link(const Request& request) {
  const std::string path = request.path();
  const LastLink last_link = (request.flags() & AT_SYMLINK_FOLLOW) != 0 ? LastLink::follow : LastLink::keep;
  const Found from = path.empty() && (request.flags() & AT_EMPTY_PATH) != 0
                         ? find_descriptor(request, request.folder())
                         : find(request, request.folder(), path, last_link);
  const Entry& file = existing(from);
  layer_.link(file, find_second_path(request));
  return {.result = 0};
}

Decision Translator::read_link(const Request& request) {
  const std::string path = request.path();
  if (path.empty() || path == "/proc/self" || path == "/proc/thread-self") return {};
  const Found found = find(request, request.folder(), path, LastLink::keep);
  if (found.entry.type == S_IFLNK && is_within(found.entry.path, "/proc")) {
    const std::string location = link_target(found.entry.path);
    const std::string known = view_.known_as(location);
    const int buffer = request.form.path + 1;
    if (known != location) return request.answer(buffer, known.substr(0, request.argument(buffer + 1)));
  }
  return found.diverted ? request.redirect(found, view_.location(existing(found))) : Decision{};
}

Decision Translator::working_folder(const Request& request) {
  const std::string location = link_target(request.link_to(AT_FDCWD));
  const std::string known = view_.known_as(location);
  if (known == location || location.ends_with(" (deleted)")) return {};
  if (known.size() >= request.argument(1)) throw Failure{ERANGE};
  return request.answer(0, known + '\0');
}

Decision Translator::list(const Request& request) {
  const int descriptor = static_cast<int>(request.argument(0));
  const Entry folder = find(request, descriptor, ".", LastLink::follow).entry;
  if (folder.direct || (!folder.in_layer && !view_.needs_merging(folder))) return {};
  const std::optional<Listings::Part> part = listings_.next(view_, folder, position_of(request.thread.id(), descriptor),
                                                            static_cast<unsigned>(request.argument(2)));
  if (!part) return {};
  Decision decision = request.answer(1, part->bytes);
  decision.call = {SYS_lseek, {request.argument(0), static_cast<std::uint64_t>(part->next_position), SEEK_SET}};
  return decision;
}

Decision Translator::address_socket(const Request& request) {
  constexpr std::size_t kPathOffset = offsetof(sockaddr_un, sun_path);
  const std::size_t size = static_cast<socklen_t>(request.argument(2));
  if (size <= kPathOffset || size > sizeof(sockaddr_un)) return {};
  std::string address = request.thread.read(request.argument(1), size);
  sa_family_t family = 0;
  std::memcpy(&family, address.data(), sizeof family);
  if (family != AF_UNIX || address[kPathOffset] == 0) return {};

  const Found found = find(request, AT_FDCWD, address.c_str() + kPathOffset, LastLink::follow);
  const bool binds = request.form.purpose == Purpose::bind;
  if (binds && found.entry.exists()) throw Failure{EADDRINUSE};
  const std::string location = binds ? layer_.prepare_new(found, S_IFSOCK) : view_.location(existing(found));
  if (!found.diverted && location == found.entry.path) return {};
  address.resize(kPathOffset);
  address += short_name(location) + '\0';
  SystemCall call = request.call;
  call.arguments[2] = address.size();
  return {.call = call, .argument = Decision::Argument{1, address}};
}

// A socket's path is limited to about a hundred bytes. A longer one is reached through /proc, by a folder that this
// process holds open.
std::string Translator::short_name(const std::string& location) {
  if (location.size() < sizeof(sockaddr_un::sun_path)) return location;
  const std::string folder = folder_of(location);
  base::Descriptor opened(or_fail(::open(folder.c_str(), O_PATH | O_CLOEXEC)));
  base::Descriptor& held = socket_folders_[folder];
  if (held.get() < 0) {
    held = std::move(opened);
  } else {
    or_fail(dup3(opened.get(), held.get(), O_CLOEXEC));  // the folder may have been made anew
  }
  return fmt::format("/proc/{}/fd/{}/{}", getpid(), held.get(), name_of(location));
}

}  // namespace samebits::isolation
