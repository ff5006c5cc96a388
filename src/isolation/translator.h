// Decides what becomes of each system call that names a file.
#pragma once

#include <optional>

#include "base/descriptor.h"
#include "src/isolation/call_table.h"
#include "src/isolation/layer.h"
#include "src/isolation/listings.h"
#include "src/isolation/thread.h"

namespace samebits::isolation {

// With nothing set, the call goes ahead as it is.
struct Decision {
  struct Argument {
    int index = 0;
    std::string bytes;  // the argument will point to a copy of these bytes
  };
  struct Patch {
    std::uint64_t address = 0;
    std::string bytes;
  };

  std::optional<SystemCall> call;  // made instead of the program's call
  std::optional<Argument> argument;
  std::optional<long> result;  // returned to the program; without `call`, no call is made at all
  std::optional<Patch> patch;  // is written over the call's output if it succeeds
};

class Translator {
 public:
  explicit Translator(Layer& layer) : layer_(layer), view_(layer.view()) {}

  Decision decide(const Thread& thread);

 private:
  struct Request;

  Decision dispatch(const Request& request);
  Found find(const Request& request, int folder, const std::string& path, LastLink last_link);
  Found find_path(const Request& request, LastLink last_link);
  Found find_second_path(const Request& request);
  Found find_descriptor(const Request& request, int descriptor);

  Decision look(const Request& request, const Found& found);
  Decision open(const Request& request);
  Decision set_attributes(const Request& request);
  Decision link(const Request& request);
  Decision read_link(const Request& request);
  Decision working_folder(const Request& request);
  Decision list(const Request& request);
  Decision address_socket(const Request& request);
  std::string short_name(const std::string& location);

  Layer& layer_;
  View& view_;
  Listings listings_;
  std::map<std::string, base::Descriptor> socket_folders_;
};

}  // namespace samebits::isolation
