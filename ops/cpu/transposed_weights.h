// Transposed copies of the matrices that meet one vector again and again, as weights do in decoding.
//
// Each lane of a vector register follows one result's chain. If a result's terms are adjacent in the matrix, every
// product has to transpose it on the way, which is slower than reading it from a cache.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "ops/tensor.h"

namespace samebits::ops::cpu {

class TransposedWeights {
 public:
  // Counts a use of a float matrix of `rows` by `columns`. Gives its transpose once that is worth keeping, and an
  // empty handle until then.
  Tensor find(const Tensor& matrix, std::int64_t rows, std::int64_t columns);

 private:
  struct Entry {
    std::weak_ptr<const Buffer> source;  // tensors never change, so a copy holds as long as this does
    std::int64_t rows = 0;
    int uses = 0;
    Tensor copy;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace samebits::ops::cpu
