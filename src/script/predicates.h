// Finds the single bools that a script computes and never reads.
//
// Lua takes every tensor for true and has no hook for that test, so `if sb.less(a, b) then` cannot be seen directly.
// What can be seen is that no op, metric, variable or :item() ever takes the comparison's result.
#pragma once

#include <map>

#include "src/engine/journal.h"

namespace samebits::script {

class Predicates {
 public:
  void note_result(engine::ValueData& value, trace::SiteId site, std::int64_t step) {
    const ops::Type& type = value.type();
    if (type.dtype != ops::DType::boolean || ops::element_count(type.shape) != 1) return;
    value.predicate_site = site;
    sites_.try_emplace(site, Tally{.unread = {.site = site, .first_step = step}});
  }

  void note_read(const engine::ValueData& value) {
    if (value.predicate_site != 0 && !returning) sites_.at(value.predicate_site).read = true;
  }

  // Only for a script that has run to its end: until then, any result may still be read.
  void write_unread(engine::Journal& journal) const {
    for (const auto& [site, tally] : sites_) {
      if (!tally.read) journal.write(tally.unread);
    }
  }

  bool returning = false;  // a graph hands its results to its caller, who may or may not read them

 private:
  struct Tally {
    trace::UnreadPredicate unread;
    bool read = false;
  };

  std::map<trace::SiteId, Tally> sites_;
};

}  // namespace samebits::script
