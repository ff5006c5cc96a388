// Finds repeated data where no draws overlap, from the digests of the batches that one run's loaders yield. There are
// three kinds: a shuffling loader repeats its order, workers or ranks get the same shard, or a cache keeps the first
// epoch's augmentation.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "audit/read/cursor.h"

namespace samebits::audit {

struct BatchRepeat {
  enum class Kind : std::uint8_t { same_order, same_shard, cached_augmentation };
  Kind kind = Kind::same_order;
  const Place* consumed_at = nullptr;
  const Place* made_at = nullptr;
  const Place* drawn_at = nullptr;  // the augmentation that was cached
  std::int64_t step = 0;
  std::string first;  // the two epochs, workers or ranks
  std::string second;
  std::int64_t repeated = 0;  // epochs for `same_order`, otherwise rows
  std::int64_t total = 0;
  bool across_ranks = false;
  bool replayed = false;  // an endless iterator served the batches from its copy of the first epoch
};

class BatchRepeats {
 public:
  void see(Cursor& cursor, const trace::Event& event);
  void end_trace();
  std::vector<BatchRepeat> end_run();

 private:
  using Rows = std::unordered_set<trace::Digest>;
  // One epoch of one loader.
  struct Pass {
    std::int64_t loader_epoch = 0;
    std::int64_t number = 0;  // among the passes of its source
    std::int64_t step = 0;
    std::uint64_t order = 0;
    std::optional<std::int64_t> repeats;  // the earlier pass that had the same batches so far
    Rows distinct_rows;
    Rows distinct_batches;
    std::int64_t batches = 0;
    bool shuffled = false;
  };
  struct DrawCount {
    std::int64_t before_data = 0;  // in the set-up, before the first batch
    std::int64_t total = 0;
    std::int64_t last_after = 0;  // how many batches came before its last draw
  };
  // The loaders made at one place, in one process and trial.
  struct Source {
    const Place* consumed_at = nullptr;
    const Place* made_at = nullptr;
    std::map<std::uint64_t, Pass> open;
    std::int64_t passes = 0;
    std::unordered_map<std::uint64_t, std::int64_t> orders;  // every prefix of every pass
    std::optional<BatchRepeat> same_order;
    // The evidence against chance, in bits, assuming that the loader shuffles rows, or that it shuffles whole batches.
    double row_order_bits = 0;
    double batch_order_bits = 0;
    bool reshuffled = false;
    bool replayed = false;
    Rows first_rows;
    std::int64_t first_batches = 0;
    std::int64_t first_row_count = 0;
    std::int64_t later_rows = 0;
    std::int64_t later_rows_repeated = 0;
    std::int64_t second_pass_step = 0;
    std::int64_t first_pass_end = 0;  // how many batches all loaders had yielded when its first pass ended
  };
  // The first epoch of one worker or rank.
  struct Shard {
    std::pair<std::uint64_t, std::int64_t> pass;
    const Place* consumed_at = nullptr;
    const Place* made_at = nullptr;
    std::int64_t step = 0;
    Rows rows;
    std::int64_t row_count = 0;
    Rows batches;
    std::int64_t batch_count = 0;
    bool shuffled = false;
  };
  using Shards = std::map<std::pair<std::int64_t, std::int64_t>, Shard>;  // by rank and worker

  void add(Cursor& cursor, const trace::Batch& batch);
  void add_to_shard(Cursor& cursor, const trace::Batch& batch, const Source& source);
  static void close(Source& source, const Pass& pass);
  void find_cached_draws(const Source& source);
  void find_shared_shards(const Shards& shards);

  std::map<std::uint64_t, Source> sources_;
  std::map<std::uint64_t, Shards> shards_;
  std::unordered_map<const Place*, bool> trains_;  // by where the loader is made
  std::unordered_map<const Place*, DrawCount> draws_;
  std::int64_t batches_ = 0;
  std::vector<BatchRepeat> found_;
};

}  // namespace samebits::audit
