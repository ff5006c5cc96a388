// What the tests of ops share.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "ops/backend.h"
#include "ops/oracle.h"

namespace samebits::ops::test {

constexpr DType kAllDtypes[] = {DType::boolean,  DType::int32,   DType::int64,  DType::float16,
                                DType::bfloat16, DType::float32, DType::float64};

// One thread, reproducible numerics.
Device& cpu();

// The id of the first OpenCL device whose platform has that name. The tests need these platforms installed.
std::string pocl();
std::string oclgrind();
std::string rusticl();

Tensor run(Device& device, std::string_view name, const std::vector<Tensor>& inputs, const Attributes& attributes = {});
Tensor tensor(const std::vector<double>& values, DType dtype = DType::float32);
Tensor reshaped(const Tensor& x, const Shape& shape);
std::vector<double> values(const Tensor& x);

// Seeded values: normals (times 8 for integers), unit uniforms, and int32 in [0, rows).
Tensor normals(const Shape& shape, int seed, DType dtype = DType::float32);
Tensor uniforms(const Shape& shape, int seed);
Tensor indices(const Shape& shape, std::int64_t rows, int seed);

testing::AssertionResult same_bits(const Tensor& left, const Tensor& right);

// The message of the Error that `body` throws, or "no error".
std::string error_of(const std::function<void()>& body);

struct Example {
  Call call;
  std::vector<Tensor> inputs;
  std::string label() const;
};

// Calls of every op that takes `dtype`: awkward values for elementwise ops and awkward shapes for the others.
// `small` leaves out those that an interpreting device would take too long for.
std::vector<Example> examples(DType dtype, bool small);

}  // namespace samebits::ops::test
