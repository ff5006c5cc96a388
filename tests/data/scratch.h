#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "ops/tensor.h"

namespace samebits::data {

// A fixture with a folder of its own.
class Scratch : public testing::Test {
 protected:
  ~Scratch() override {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::filesystem::path file(const std::string& name, std::string_view contents) const {
    base::write_file_atomically(folder_ / name, contents);
    return folder_ / name;
  }

  std::filesystem::path folder_ = testing::TempDir() + "samebits-data-" + std::to_string(getpid());
};

inline std::vector<double> values_of(const ops::Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.double_at(i);
  return values;
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const base::Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace samebits::data
