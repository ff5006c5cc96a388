// Walks through one trace, resolving its sites and generators in the audit's catalog.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "audit/read/catalog.h"
#include "audit/read/words.h"
#include "audit/trace/reader.h"
#include "audit/trace/settings.h"

namespace samebits::audit {

// One process of a run.
struct Process {
  std::string name;
  std::int64_t rank = -1;
  std::int64_t worker = -1;
  bool helper = false;  // a loader's or a pool's worker: it feeds the others, and may be killed at any time
  bool pooled = false;  // a pool's worker: which tasks it gets depends on scheduling
  bool python = false;
  bool trains = false;   // a helper whose tasks are whole trainings
  bool streams = false;  // a loader's worker that picks its own part of the data
  std::uint32_t revision = trace::kRevision;
};

class Cursor {
 public:
  Cursor(const std::filesystem::path& file, Catalog& catalog);

  // The next event, valid until the next call; null at the end.
  const trace::Event* next();

  std::int64_t step() const { return step_; }
  const trace::Header& header() const { return reader_.header(); }
  const Process& process() const { return process_; }
  const std::optional<trace::End>& end() const { return end_; }
  const std::string& damage() const { return reader_.damage(); }

  const OneRunNames& names() const { return names_; }

  const Place& place(trace::SiteId site);
  const Generator& generator(std::uint64_t id) const;
  // Where the program last set the global seed, which restarts every kernel under TensorFlow's seeding.
  const Place& global_seed() const { return *generator(0).seeded_at; }

 private:
  trace::Reader reader_;
  Catalog* catalog_;
  Process process_;
  OneRunNames names_;
  std::int64_t step_ = trace::kSetupStep;
  std::optional<trace::End> end_;
  std::vector<const Place*> places_;
  std::unordered_map<std::uint64_t, const Generator*> generators_;
  const Generator* unknown_generator_;
};

}  // namespace samebits::audit
