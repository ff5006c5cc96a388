// Finds the overlaps among the draws of one run, in all its processes.
//
// A draw is one call of a random sampler. Its address is the stream and the range of blocks that it read. Two draws
// overlap when their ranges intersect, which proves reuse even if their values differ. A place is an op with its call
// path.
//
// Each draw is stored as one 44-byte record, and what many draws share is stored once, as a DrawSource. At the end of
// the run the records are sorted by stream and first block. One sweep then pairs each record with the latest record of
// each place whose range still covers it. Each pair is checked against the excuses (excuses.h), and the pairs between
// two places are merged into one Overlap. Whether an overlap matters is decided later (influence.h).
//
// A draw without an address is matched by the digest of its values. If it is so small that it could match by chance,
// the digest covers a sliding window of its place's draws. Matches by value count only when there are more of them than
// chance explains.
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
  // The overlaps, earliest first, with their excuses. They hold pointers into this index.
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
  // Boost's deque has a settable block size. A std::deque's blocks are so small that each would lie on another page.
  using Records =
      boost::container::deque<Record, void, boost::container::deque_options_t<boost::container::block_size<256>>>;
  // The latest small draws without an address at one place. Together they have enough entropy to be matched by value.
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
    // The streams that generators started when they were seeded right after a draw here that looked like a seed.
    std::unordered_set<std::uint64_t> streams_begun;
  };
  // The draws that a process made before it read a file, counted from its last write of that file or its last result
  // other than printed text. If the run also wrote the file, they are taken as the set-up of a job that restores it.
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

  // The records, partitioned by stream so that each part can be sorted within the CPU cache.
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
  std::vector<std::uint32_t> result_times_;  // the number of draws before each result
  std::uint32_t latest_state_ = 0;           // the number of draws before the latest result that was not printed text
  std::unordered_map<std::string, std::uint32_t> written_at_;  // in the current trace
  std::unordered_set<std::string> written_;
  std::vector<Preparation> preparations_;
  std::unordered_set<const Process*> trainers_;
  std::unordered_set<std::uint64_t> fit_paths_;
  std::uint32_t most_optimizers_ = 0;
  std::int64_t steps_ = 0;
  Restarts restarts_;
  Activity* seeder_ = nullptr;  // the place of the latest draw, if that draw gave one large integer
  bool seeded_since_ = false;
};

}  // namespace samebits::audit
