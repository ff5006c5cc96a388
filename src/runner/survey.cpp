#include "src/runner/survey.h"

#include <algorithm>

#include "audit/trace/reader.h"

namespace samebits::runner {

Survey survey(std::span<const std::filesystem::path> traces) {
  Survey found;
  std::map<std::uint64_t, std::pair<std::int64_t, trace::Digest>> latest_by_memory;
  for (const std::filesystem::path& file : traces) {
    trace::Reader reader(file);
    found.uses_pytorch |= reader.header().settings.contains("torch");
    std::set<std::string> written;
    while (const trace::Event* event = reader.next()) {
      if (const auto* op = std::get_if<trace::Op>(event)) {
        found.compiled |= op->kind == trace::OpKind::compiled;
        found.listed |= op->kind == trace::OpKind::arrival && trace::lists_folder(reader.site(op->site).role);
      } else if (const auto* write = std::get_if<trace::Write>(event)) {
        if (write->kind == trace::ResultKind::saved) found.recorded_by_value.insert(write->label);
      } else if (const auto* seed = std::get_if<trace::Seed>(event)) {
        found.takes_entropy |= seed->source == trace::SeedSource::entropy;
        found.reads_clock |= seed->source == trace::SeedSource::time;
      } else if (const auto* gap = std::get_if<trace::Gap>(event)) {
        found.compiled |= gap->kind == trace::GapKind::compiled;
      } else if (const auto* small_set = std::get_if<trace::SmallSet>(event)) {
        found.small_sets.push_back(*small_set);
      } else if (const auto* name = std::get_if<trace::Name>(event)) {
        found.names.push_back(name->text);
      } else if (const auto* shared = std::get_if<trace::SharedWrite>(event)) {
        auto& latest = latest_by_memory[shared->memory];
        latest = std::max(latest, {shared->end, shared->after});
      } else if (const auto* opened = std::get_if<trace::File>(event)) {
        if (reader.site(opened->site).role == trace::SiteRole::notebook_copy)
          found.recorded_by_value.insert(opened->path);
        if (!opened->written || !written.insert(opened->path).second) continue;
        ++found.writers.try_emplace(opened->path, Survey::Writer{reader.site(opened->site)}).first->second.processes;
      }
      found.reads_clock |= std::holds_alternative<trace::ClockRead>(*event);
      found.probed_batches |= std::holds_alternative<trace::BatchProbe>(*event);
    }
  }
  for (const auto& [memory, latest] : latest_by_memory) found.shared_arrays += latest.second;
  return found;
}

}  // namespace samebits::runner
