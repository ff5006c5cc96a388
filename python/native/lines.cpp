#include "python/native/lines.h"

#include <unordered_map>

#include "python/native/binding.h"

namespace samebits::python {
namespace {

class LineSplitter {
 public:
  // Takes the function to call with each line, as text without its end.
  explicit LineSplitter(Arguments arguments) : on_line_(Ref::share(arguments[0])) {}

  // Takes a stream's own `write`, and the data for it.
  Ref write(Arguments arguments) {
    Ref count = call(arguments[0], arguments[1]);
    split(arguments[1]);
    return count;
  }

  Ref add(Arguments arguments) {
    split(arguments[0]);
    return none();
  }

 private:
  void split(PyObject* data) {
    const Ref bytes = Ref::own(PyBytes_FromObject(data));
    const std::string_view added(PyBytes_AsString(bytes), PyBytes_Size(bytes));
    std::string& unfinished = unfinished_[PyThread_get_thread_ident()];
    const std::size_t end = added.rfind('\n') + 1;
    const std::string lines = end == 0 ? "" : std::exchange(unfinished, {}).append(added.substr(0, end));
    const std::string_view rest = added.substr(end);
    if (rest.find('\r') == std::string_view::npos) {
      unfinished += rest;
    } else {
      unfinished = "\r";  // a progress bar would otherwise pile up here
    }
    for (std::size_t start = 0, stop = 0; start < lines.size(); start = stop + 1) {
      stop = lines.find('\n', start);
      give(std::string_view(lines).substr(start, stop - start));
    }
  }

  // Lines that draw over themselves, as a progress bar does, are left out.
  void give(std::string_view line) const {
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (line.empty() || line.find_first_of("\r\b") != std::string_view::npos) return;
    call(on_line_, Ref::own(PyUnicode_DecodeUTF8(line.data(), line.size(), "replace")));
  }

  Ref on_line_;
  std::unordered_map<unsigned long, std::string> unfinished_;  // by thread
};

}  // namespace

void add_line_splitter(PyObject* module) {
  using Splitter = Class<LineSplitter>;
  Splitter::add(module, "samebits.LineSplitter",
                {Splitter::method<&LineSplitter::write>("write"), Splitter::method<&LineSplitter::add>("add")});
}

}  // namespace samebits::python
