// libFuzzer's entry. $SAMEBITS_FUZZ_READER names the reader; scripts/fuzz sets it.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "tests/fuzz/readers.h"

namespace samebits::fuzz {
namespace {

const Reader& chosen_reader() {
  const char* name = std::getenv("SAMEBITS_FUZZ_READER");
  for (const Reader& reader : readers()) {
    if (name != nullptr && reader.name == name) return reader;
  }
  std::cerr << "SAMEBITS_FUZZ_READER must name a folder of tests/fuzz/corpus\n";
  std::exit(2);
}

}  // namespace
}  // namespace samebits::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto& reader = samebits::fuzz::chosen_reader();
  reader.accepts(std::string(data, data + size));
  return 0;
}
