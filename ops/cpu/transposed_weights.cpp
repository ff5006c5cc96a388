#include "ops/cpu/transposed_weights.h"

#include <algorithm>

#include "ops/cpu/arithmetic.h"
#include "ops/host.h"

namespace samebits::ops::cpu {
namespace {

constexpr int kUsesBeforeCopy = 8;  // by then the copy costs less than it would have saved
constexpr std::size_t kMostEntries = 256;
constexpr std::size_t kSmallestMatrix = 16 << 10;
// A product with a matrix beyond the caches waits for memory anyway, so transposing on the way costs nothing.
constexpr std::size_t kMostCopiedBytes = 32 << 20;

}  // namespace

Tensor TransposedWeights::find(const Tensor& matrix, std::int64_t rows, std::int64_t columns) {
  const std::size_t bytes = matrix.bytes().size();
  if (bytes < kSmallestMatrix || bytes > kMostCopiedBytes) return {};
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [](const Entry& entry) { return entry.source.expired(); });
  const auto entry = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& known) {
    return known.rows == rows && known.source.lock() == matrix.buffer();
  });
  if (entry == entries_.end()) {
    if (entries_.size() < kMostEntries) entries_.push_back({matrix.buffer(), rows, 1});
    return {};
  }
  if (entry->copy || ++entry->uses < kUsesBeforeCopy) return entry->copy;
  entry->uses = 0;
  std::size_t copied = bytes;
  for (const Entry& other : entries_) copied += other.copy ? other.copy.bytes().size() : 0;
  if (copied > kMostCopiedBytes) return {};
  Blank copy({matrix.dtype(), {columns, rows}});
  transpose(matrix.dtype(), matrix.bytes().data(), rows, columns, columns, copy.data, rows);
  return entry->copy = std::move(copy.tensor);
}

}  // namespace samebits::ops::cpu
