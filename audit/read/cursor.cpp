#include "audit/read/cursor.h"

namespace samebits::audit {

Cursor::Cursor(const std::filesystem::path& file, Catalog& catalog)
    : reader_(file), catalog_(&catalog), unknown_generator_(&catalog.generator({}, catalog.place({}))) {
  const trace::Header& first = reader_.header();
  process_ = {.name = first.process,
              .rank = first.rank,
              .worker = first.worker,
              .helper = trace::is_helper(first),
              .pooled = first.pooled,
              .python = first.producer == "python",
              .trains = first.settings.contains("trains"),
              .streams = first.settings.contains("streams"),
              .revision = first.revision};
}

const trace::Event* Cursor::next() {
  const trace::Event* event = reader_.next();
  if (const auto* step = std::get_if<trace::Step>(event)) {
    step_ = step->step;
  } else if (const auto* seed = std::get_if<trace::Seed>(event)) {
    generators_[seed->generator] = &catalog_->generator(*seed, place(seed->site));
  } else if (const auto* name = std::get_if<trace::Name>(event)) {
    names_.add(name->text);
  } else if (const auto* end = std::get_if<trace::End>(event)) {
    end_ = *end;
  }
  return event;
}

const Place& Cursor::place(trace::SiteId site) {
  // Producers count their sites from 1. Any other id is looked up each time.
  constexpr trace::SiteId kMostCached = 1U << 20U;
  if (site >= kMostCached) return catalog_->place(reader_.site(site));
  if (site >= places_.size()) places_.resize(site + 1);
  const Place*& known = places_[site];
  if (known == nullptr) known = &catalog_->place(reader_.site(site));
  return *known;
}

const Generator& Cursor::generator(std::uint64_t id) const {
  const auto found = generators_.find(id);
  return found == generators_.end() ? *unknown_generator_ : *found->second;
}

}  // namespace samebits::audit
