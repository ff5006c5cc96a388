// One run of a program: draws and ops whose bits are the same on every device and at every thread count, and the
// trace of them that `samebits audit` and `samebits diff` read. Use a run from one thread at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "samebits/stream.h"
#include "samebits/tensor.h"

#pragma GCC visibility push(default)
namespace samebits {

// The line that findings name. A wrapper can take one as its own last argument, and pass it on.
struct Place {
  const char* file;
  int line;
  static Place here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return {file, line}; }
};

// What some ops take beside their operands.
struct Attributes {
  std::vector<std::int64_t> axes;   // reductions (none reduces nothing), transpose, concatenate
  bool keepdims = false;            // reductions
  Shape shape;                      // of the result: reshape, broadcast_to, slice, pad
  std::vector<std::int64_t> begin;  // slice, pad: the first index on each axis
  std::vector<std::int64_t> step;   // slice, pad
  DType dtype = DType::float32;     // cast
  bool transpose_a = false;         // matmul
  bool transpose_b = false;
};

class Run {
 public:
  struct Options {
    std::string name;  // an audit compares the runs of one name and one seed; by default, the executable's
    std::int64_t seed = 0;
    std::string device = "cpu";  // or "opencl", or "opencl:N"
    int threads = 2;
    std::string trace;  // a folder for the trace, made if need be; empty for none
  };

  explicit Run(const Options& options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  // Begins the next step, from 0. What comes before the first is the set-up.
  void step();

  // Another stream at each call: a function of the seed, the name, the step, and that name's calls in this step.
  Stream stream(const std::string& name = "default");

  // Of float32 or float64: in [0, 1); standard normal; and that within two deviations.
  Tensor uniform(Stream stream, const Shape& shape, DType dtype = DType::float32, Place place = Place::here());
  Tensor normal(Stream stream, const Shape& shape, DType dtype = DType::float32, Place place = Place::here());
  Tensor truncated_normal(Stream stream, const Shape& shape, DType dtype = DType::float32, Place place = Place::here());
  // Of int32 or int64. `high` is excluded.
  Tensor integers(Stream stream, std::int64_t low, std::int64_t high, const Shape& shape, DType dtype = DType::int32,
                  Place place = Place::here());
  Tensor permutation(Stream stream, std::int64_t count, DType dtype = DType::int32, Place place = Place::here());

  // `op` is one that `samebits devices` lists. Operands broadcast, but are never promoted: cast them first.
  Tensor apply(const std::string& op, const std::vector<Tensor>& operands, const Attributes& attributes = {},
               Place place = Place::here());

  // Enters work of your own into the trace, so that a difference can be traced to it. With no operands it is data.
  void record(const std::string& op, const std::vector<Tensor>& operands, const Tensor& result,
              Place place = Place::here());

  void metric(const std::string& name, const Tensor& value, Place place = Place::here());

  // Ends the trace, and gives the digest of the metrics. The trace of a run that never finishes reads as cut short.
  std::string finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace samebits
#pragma GCC visibility pop
