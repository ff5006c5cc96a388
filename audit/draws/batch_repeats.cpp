#include "audit/draws/batch_repeats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr std::size_t kMostRows = 1U << 16U;  // the most rows that are remembered for one epoch
constexpr std::size_t kEnoughDistinct = 32;
constexpr std::size_t kMostPrefixes = 1U << 20U;
constexpr std::int64_t kFewestSharedRows = 4;
constexpr double kBudgetBits = 20;  // one false alarm in a million audits

std::span<const trace::Digest> rows_of(const trace::Batch& batch) {
  return batch.rows.empty() ? std::span<const trace::Digest>(&batch.digest, 1) : batch.rows;
}

}  // namespace

void BatchRepeats::see(Cursor& cursor, const trace::Event& event) {
  if (const auto* draw = std::get_if<trace::Draw>(&event)) {
    if (draw->purpose != trace::Purpose::general || draw->evaluation || draw->frozen) return;
    DrawCount& count = draws_[&cursor.place(draw->site)];
    ++count.total;
    count.last_after = batches_;
    // PyTorch's loaders make one batch at a time, so all draws before the first batch count as set-up. tf.data may fill
    // a whole cache before its first batch, so there only the set-up step counts.
    if (sources_.empty() && (cursor.step() < 0 || cursor.header().settings.contains("torch"))) ++count.before_data;
  } else if (const auto* batch = std::get_if<trace::Batch>(&event)) {
    if (!batch->evaluation && batch->digest != 0) add(cursor, *batch);
  } else if (std::holds_alternative<trace::Trial>(event)) {
    end_trace();
  } else if (const auto* checkpoint = std::get_if<trace::Checkpoint>(&event)) {
    // A job that goes back to an earlier checkpoint may repeat epochs, so start afresh. A job that wrongly repeats its
    // shuffles is caught by its overlapping draws.
    if (checkpoint->restored && cursor.step() > 0 && cursor.process().python) end_trace();
  }
}

void BatchRepeats::add(Cursor& cursor, const trace::Batch& batch) {
  const Place& made_at = cursor.place(batch.source);
  Source& source = sources_[made_at.id];
  if (source.passes == 0) {
    source.consumed_at = &cursor.place(batch.site);
    source.made_at = batch.source == 0 ? source.consumed_at : &made_at;
  }
  source.replayed |= batch.replayed;
  if (!batch.replayed) add_to_shard(cursor, batch, source);

  const auto [entry, added] = source.open.try_emplace(batch.loader);
  Pass& pass = entry->second;
  if (added || pass.loader_epoch != batch.epoch) {
    if (!added) close(source, pass);
    pass = {.loader_epoch = batch.epoch, .number = source.passes++, .step = cursor.step(), .shuffled = batch.shuffled};
    if (pass.number == 1) source.second_pass_step = cursor.step();
  }

  if (cursor.step() >= 0 && pass.batches > 0 && cursor.header().settings.contains("torch")) {
    trains_[source.made_at] |= cursor.step() != pass.step;
  }

  pass.order = mix(pass.order, batch.digest);
  if (pass.shuffled) {
    const auto known = source.orders.find(pass.order);
    pass.repeats = known == source.orders.end() ? std::nullopt : std::optional<std::int64_t>(known->second);
    if (!pass.repeats && source.orders.size() < kMostPrefixes) source.orders.emplace(pass.order, pass.number);
  }
  ++pass.batches;
  ++batches_;
  if (pass.number == 0) {
    ++source.first_batches;
    source.first_pass_end = batches_;
  }
  if (pass.repeats && pass.distinct_batches.size() < kEnoughDistinct) pass.distinct_batches.insert(batch.digest);
  for (const trace::Digest row : rows_of(batch)) {
    if (pass.repeats && pass.distinct_rows.size() < kEnoughDistinct) pass.distinct_rows.insert(row);
    if (pass.number == 0) {
      ++source.first_row_count;
      if (source.first_rows.size() < kMostRows) source.first_rows.insert(row);
    } else if (pass.number == 1) {
      ++source.later_rows;
      source.later_rows_repeated += source.first_rows.contains(row) ? 1 : 0;
    }
  }
}

void BatchRepeats::add_to_shard(Cursor& cursor, const trace::Batch& batch, const Source& source) {
  const Process& process = cursor.process();
  const std::int64_t worker = batch.worker >= 0 ? batch.worker : process.worker;
  if (worker < 0 && process.rank < 0) return;
  const auto [entry, added] = shards_[source.made_at->id].try_emplace({process.rank, worker});
  Shard& shard = entry->second;
  const std::pair<std::uint64_t, std::int64_t> pass(batch.loader, batch.epoch);
  if (added)
    shard = {.pass = pass, .consumed_at = source.consumed_at, .made_at = source.made_at, .step = cursor.step()};
  if (shard.pass != pass || shard.rows.size() >= kMostRows || shard.batches.size() >= kMostRows) return;
  shard.rows.insert(rows_of(batch).begin(), rows_of(batch).end());
  shard.row_count += static_cast<std::int64_t>(rows_of(batch).size());
  shard.shuffled = batch.shuffled;
  shard.batches.insert(batch.digest);
  ++shard.batch_count;
}

// A fair shuffle puts d distinct items in a given order with a chance of 1/d!. So each repeated pass adds log2(d!) bits
// of evidence, minus a correction for the number of pairs of passes that could have matched.
void BatchRepeats::close(Source& source, const Pass& pass) {
  source.reshuffled |= pass.number > 0 && !pass.repeats;
  if (!pass.repeats) return;
  const auto surprise = [&](const Rows& distinct) {
    const double order_bits = std::lgamma(static_cast<double>(distinct.size()) + 1) / std::log(2.0);
    return std::max(0.0, order_bits - std::log2(static_cast<double>(pass.number * (pass.number + 1))));
  };
  source.batch_order_bits += surprise(pass.distinct_batches);
  if (pass.batches >= source.first_batches) source.row_order_bits += surprise(pass.distinct_rows);
  if (!source.same_order) {
    source.same_order = BatchRepeat{.consumed_at = source.consumed_at,
                                    .made_at = source.made_at,
                                    .step = pass.step,
                                    .first = fmt::format("epoch {}", *pass.repeats),
                                    .second = fmt::format("epoch {}", pass.number)};
  }
  ++source.same_order->repeated;
}

// An augmentation before a cache draws once for each row or batch of the first epoch, and never again.
void BatchRepeats::find_cached_draws(const Source& source) {
  if (source.later_rows < kFewestSharedRows || source.first_batches < 2) return;
  const double remembered = std::min(1.0, static_cast<double>(kMostRows) / static_cast<double>(source.first_row_count));
  if (static_cast<double>(source.later_rows_repeated) < 0.9 * remembered * static_cast<double>(source.later_rows)) {
    return;
  }
  const Place* drawn_at = nullptr;
  for (const auto& [place, count] : draws_) {
    const bool per_item = count.total % source.first_row_count == 0 || count.total == source.first_batches;
    const bool lazy = count.before_data < count.total;
    // The line must not draw after the first epoch through any call path, since later epochs may use another one.
    const bool stopped = std::all_of(draws_.begin(), draws_.end(), [&, first = place](const auto& entry) {
      return entry.first->location != first->location || entry.second.last_after < source.first_pass_end;
    });
    if (per_item && lazy && stopped && (drawn_at == nullptr || place->id < drawn_at->id)) drawn_at = place;
  }
  if (drawn_at == nullptr) return;
  found_.push_back({.kind = BatchRepeat::Kind::cached_augmentation,
                    .consumed_at = source.consumed_at,
                    .made_at = source.made_at,
                    .drawn_at = drawn_at,
                    .step = source.second_pass_step,
                    .first = "epoch 0",
                    .second = "epoch 1",
                    .repeated = source.later_rows_repeated,
                    .total = source.later_rows,
                    .replayed = source.replayed});
}

void BatchRepeats::end_trace() {
  for (auto& entry : sources_) {
    Source& source = entry.second;
    std::vector<const Pass*> open;
    for (const auto& pass : source.open) open.push_back(&pass.second);
    std::sort(open.begin(), open.end(), [](const Pass* a, const Pass* b) { return a->number < b->number; });
    for (const Pass* pass : open) close(source, *pass);
    // A loader that changed its order at least once may be shuffling whole batches, whose order repeats by chance far
    // more easily. For such a loader only the order of batches counts as evidence.
    if (source.batch_order_bits >= kBudgetBits || (!source.reshuffled && source.row_order_bits >= kBudgetBits)) {
      source.same_order->total = source.passes;
      source.same_order->replayed = source.replayed;
      found_.push_back(*source.same_order);
    }
    find_cached_draws(source);
  }
  sources_.clear();
  draws_.clear();
}

void BatchRepeats::find_shared_shards(const Shards& shards) {
  // Where a shard repeats its own rows, equal rows elsewhere prove nothing, and only whole batches count.
  for (const bool by_rows : {true, false}) {
    std::unordered_map<trace::Digest, Shards::key_type> owners;
    for (const auto& [who, shard] : shards) {
      const Rows& items = by_rows ? shard.rows : shard.batches;
      const auto distinct = static_cast<std::int64_t>(items.size());
      const std::int64_t count = by_rows ? shard.row_count : shard.batch_count;
      if (10 * distinct < 9 * count) continue;
      std::int64_t shared = 0;
      Shards::key_type other = who;
      for (const trace::Digest item : items) {
        const auto [owner, added] = owners.try_emplace(item, who);
        if (added) continue;
        ++shared;
        other = std::min(other, owner->second);
      }
      // Shuffled ranks that share nearly all rows each go through the whole dataset on purpose. A partial overlap is a
      // failed split.
      const bool ranks = by_rows && other.first != who.first;
      if (ranks && shard.shuffled && 20 * shared >= 19 * distinct) continue;
      // A worker that samples with replacement also repeats its own rows. One that never does was meant to get a shard
      // of its own, so a smaller overlap counts.
      const bool meant_to_split = ranks || (by_rows && distinct == count && std::cmp_greater(count, kEnoughDistinct));
      if ((meant_to_split ? 4 : 2) * shared <= distinct || shared < (by_rows ? kFewestSharedRows : 2) ||
          shard.rows.size() < 2)
        continue;
      found_.push_back({.kind = BatchRepeat::Kind::same_shard,
                        .consumed_at = shard.consumed_at,
                        .made_at = shard.made_at,
                        .step = shard.step,
                        .first = process_name({.rank = other.first, .worker = other.second}),
                        .second = process_name({.rank = who.first, .worker = who.second}),
                        .repeated = shared * shard.row_count / distinct,
                        .total = shard.row_count,
                        .across_ranks = other.first != who.first});
      return;
    }
  }
}

std::vector<BatchRepeat> BatchRepeats::end_run() {
  for (const auto& entry : shards_) find_shared_shards(entry.second);
  shards_.clear();
  // If no training step happens during a loader's epochs, it is a validation loader, even with gradients left on.
  std::erase_if(found_, [&](const BatchRepeat& repeat) {
    const auto known = trains_.find(repeat.made_at);
    return known != trains_.end() && !known->second;
  });
  trains_.clear();
  return std::exchange(found_, {});
}

}  // namespace samebits::audit
