// Finds the overlaps among the draws of one run, in all its processes.
//
// A draw costs one 44-byte record. The records are sorted by stream and first block, and one sweep pairs each with
// the latest record of every other place that still covers it.
#pragma once

#include <boost/container/deque.hpp>
#include <deque>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "audit/draws/overlap.h"
#include "audit/draws/restarts.h"

namespace samebits::audit {

class DrawIndex {
 public:
  explicit DrawIndex(bool replayable) : replayable_(replayable) {}

  void begin_trace(const Process& process);
  void see(Cursor& cursor, const trace::Event& event);
  // Earliest first, with their excuses. They point into the index.
  std::vector<Overlap> overlaps();

 private:
#pragma pack(push, 4)
  struct Record {
    std::uint64_t stream;  // mixed with the family
    std::uint64_t stream_high;
    std::uint64_t begin;
    std::uint32_t short_digest;
    std::int32_t step;
    std::uint32_t source;
    std::uint32_t order;
    float first_value;
  };
#pragma pack(pop)
  static_assert(sizeof(Record) == 44);
  // A std::deque's blocks are so small that a part would lie scattered over as many pages as it has blocks.
  using Records =
      boost::container::deque<Record, void, boost::container::deque_options_t<boost::container::block_size<256>>>;
  // The latest small draws without an address at one place. Together they have enough entropy to be matched.
  struct Window {
    std::deque<std::pair<trace::Digest, double>> draws;
    double bits = 0;
    std::uint64_t hash = 0;
    std::uint64_t oldest_weight = 1;
  };
  struct Activity {
    std::int64_t draws = 0;
    bool in_set_up = false;
    bool between_results = false;
    const Process* latest_process = nullptr;
    std::int64_t results_before_latest = 0;
    // Where each generator began that was seeded right after one of its draws, if those look like seeds.
    std::unordered_set<std::uint64_t> streams_begun;
  };
  // The draws that a process made before it read a file, since it last wrote that file or had a result.
  struct Preparation {
    std::string path;
    std::uint32_t begin = 0;
    std::uint32_t end = 0;
  };
  class Sweep;

  void follow_seeding(const trace::Draw& draw, Activity& activity);
  void see_result(const trace::Event& event);
  void see_file(const trace::File& file);
  void complete_sources();

  void add(Cursor& cursor, const trace::Draw& draw);
  bool address_by_value(const trace::Draw& draw, DrawSource& source, Record& record);
  std::uint32_t intern(const DrawSource& source);
  static void drop_lone_readers(Records& records);

  // Spread by stream, so that each part is sorted within the cache.
  std::vector<Records> parts_ = std::vector<Records>(512);
  std::uint32_t record_count_ = 0;
  std::deque<Process> processes_;
  std::deque<DrawSource> sources_;
  std::unordered_map<std::uint64_t, std::uint32_t> source_numbers_;
  std::unordered_map<std::uint64_t, Window> windows_;
  std::unordered_map<const Place*, Activity> activity_;
  std::unordered_map<const Place*, bool> reaches_loss_;
  bool replayable_;
  std::int64_t results_ = 0;
  std::vector<std::uint32_t> result_times_;                    // the number of draws before each result
  std::uint32_t latest_state_ = 0;                             // and before the latest that was not printed
  std::unordered_map<std::string, std::uint32_t> written_at_;  // in the current trace
  std::unordered_set<std::string> written_;
  std::vector<Preparation> preparations_;
  std::unordered_set<const Process*> trainers_;
  std::unordered_set<std::uint64_t> fit_paths_;
  std::uint32_t most_optimizers_ = 0;
  std::int64_t steps_ = 0;
  Restarts restarts_;
  Activity* seeder_ = nullptr;  // that of the latest draw, if that gave one large integer
  bool seeded_since_ = false;
};

}  // namespace samebits::audit
