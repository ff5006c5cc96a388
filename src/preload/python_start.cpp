// Preloaded into each process of a run. In a Python interpreter it puts the recorder back on PYTHONPATH, which a shell
// script may have replaced. It needs nothing but the oldest symbols of the C library, so that any program can load it.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

// Null in every program but Python.
extern "C" [[gnu::weak]] void Py_Initialize();  // NOLINT(readability-identifier-naming): CPython's name

namespace samebits::preload {
namespace {

void put_first_on_path(const char* boot) {
  const char* path = std::getenv("PYTHONPATH");
  if (path == nullptr || *path == 0) {
    setenv("PYTHONPATH", boot, 1);
    return;
  }
  const std::size_t length = std::strlen(boot);
  if (std::strncmp(path, boot, length) == 0 && (path[length] == ':' || path[length] == 0)) return;
  char* joined = nullptr;
  if (asprintf(&joined, "PYTHONPATH=%s:%s", boot, path) >= 0) putenv(joined);
}

// Returns the script of a command line whose options (-I, -E or -S) keep Python from loading the recorder; otherwise
// null. Tools probe an interpreter with `-I -c`, so only a script counts.
const char* isolated_script(int count, char** arguments) {
  bool isolated = false;
  for (int i = 1; i < count; ++i) {
    const char* word = arguments[i];
    if (word[0] != '-') return isolated ? word : nullptr;
    if (word[1] == '-') continue;
    for (const char* letter = word + 1; *letter != 0; ++letter) {
      if (*letter == 'c' || *letter == 'm') return nullptr;
      if (*letter == 'W' || *letter == 'X') {  // these take a value
        if (letter[1] == 0) ++i;
        break;
      }
      isolated |= std::strchr("IES", *letter) != nullptr;
    }
  }
  return nullptr;
}

// See src/runner/unrecorded.h.
void leave_note(const char* trace_dir, const char* script) {
  char* file = nullptr;
  if (asprintf(&file, "%s/%d.unrecorded", trace_dir, getpid()) < 0) return;
  if (std::FILE* note = std::fopen(file, "w")) {
    std::fprintf(note, "%s\n-I, -E or -S keeps it from being recorded; start it without\n", script);
    std::fclose(note);
  }
  std::free(file);
}

// glibc gives a constructor the arguments of `main`.
[[gnu::constructor]] void before_python_starts(int count, char** arguments) {
  const char* boot = std::getenv("SAMEBITS_BOOT");
  const char* trace_dir = std::getenv("SAMEBITS_TRACE_DIR");
  if (&Py_Initialize == nullptr || boot == nullptr || trace_dir == nullptr) return;
  put_first_on_path(boot);

  const char* own_child = std::getenv("SAMEBITS_OWN_CHILD");
  const bool started_by_library = own_child != nullptr && *own_child == 0;
  const char* script = isolated_script(count, arguments);
  if (script == nullptr || started_by_library) return;
  const bool system_tool = std::strncmp(script, "/usr/bin/", 9) == 0 || std::strncmp(script, "/usr/sbin/", 10) == 0;
  if (!system_tool) leave_note(trace_dir, script);
}

}  // namespace
}  // namespace samebits::preload
