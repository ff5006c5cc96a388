// Replays corpus/READER/: `valid-*` are real files, and `found-*` once broke their reader.
#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <random>

#include "base/files.h"
#include "tests/fuzz/readers.h"

namespace samebits::fuzz {
namespace {

std::map<std::string, std::string> corpus(const Reader& reader, std::string_view prefix) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(std::filesystem::path(SAMEBITS_CORPUS) / reader.name)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(prefix)) files[name] = base::read_file(entry.path());
  }
  return files;
}

std::string mutated(std::string bytes, std::mt19937& random) {
  for (auto edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const std::size_t at = random() % bytes.size();
    const std::size_t from = random() % bytes.size();
    const std::size_t length = 1 + random() % 8;
    switch (random() % 4) {
      case 0:
        bytes.erase(at, length);
        break;
      case 1:
        bytes.insert(at, bytes.substr(from, length));
        break;
      default:
        bytes[at] = static_cast<char>(random());
    }
  }
  return bytes;
}

class Corpus : public testing::TestWithParam<Reader> {};

TEST_P(Corpus, RealFilesAreAcceptedAndOthersRefused) {
  const auto files = corpus(GetParam(), "valid-");
  ASSERT_FALSE(files.empty());
  for (const auto& [name, bytes] : files) EXPECT_TRUE(GetParam().accepts(bytes)) << name;
  EXPECT_FALSE(
      GetParam().accepts("\x7f"
                         "ELF, and not what was asked for"));
}

TEST_P(Corpus, WhatFuzzingFoundDoesNoHarm) {
  for (const auto& [name, bytes] : corpus(GetParam(), "found-")) EXPECT_NO_THROW(GetParam().accepts(bytes)) << name;
}

TEST_P(Corpus, SeededMutationsAreReadOrRefused) {
  std::mt19937 random(1);
  int accepted = 0;
  for (const auto& [name, bytes] : corpus(GetParam(), "valid-")) {
    for (int round = 0; round < 100; ++round) {
      EXPECT_NO_THROW(accepted += GetParam().accepts(mutated(bytes, random))) << name << ", mutation " << round;
    }
  }
  EXPECT_GT(accepted, 0) << "no mutation gets past the checksum";
}

INSTANTIATE_TEST_SUITE_P(Readers, Corpus, testing::ValuesIn(readers().begin(), readers().end()),
                         [](const auto& test) { return std::string(test.param.name); });

}  // namespace
}  // namespace samebits::fuzz
