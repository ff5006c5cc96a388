// The file readers that this project wrote, each behind one function from bytes, for libFuzzer and for its corpus.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace samebits::fuzz {

struct Reader {
  std::string_view name;  // of its folder in corpus/
  // Reads the bytes as a file, and uses what it read. False when the reader refuses them with its own kind of error;
  // any other exception escapes. Checksums are set right first, or no mutation would get past them.
  bool (*accepts)(std::string bytes);
};

std::span<const Reader> readers();

}  // namespace samebits::fuzz
