#include "audit/findings/whereabouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "audit/findings/op_evidence.h"
#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

// The recorder names modules only in the first steps, since later steps repeat them.
constexpr std::int64_t kLastScopedStep = 1;

// The executions that one finding may be about.
class Executions {
 public:
  explicit Executions(Finding& finding) : finding_(&finding) {
    if (const auto* op = find_fact<std::string>(finding, "op")) op_ = *op;
    if (const auto* cited = find_fact<std::vector<std::string>>(finding, kIdentitiesFact)) identities_ = *cited;
  }

  void see(const Place& place, trace::Identity identity, bool draw, const std::string& module, const Location* driver) {
    if (place.location != finding_->location || (op_.empty() ? !draw : place.op != op_)) return;
    if (!identities_.empty() && digest_hex(identity) != identities_.front()) return;
    ops_.insert(place.op);
    if (!module.empty() && std::ranges::find(modules_, module) == modules_.end()) modules_.push_back(module);
    if (driver != nullptr && driver_.file.empty()) driver_ = *driver;
  }

  void report() const {
    if (ops_.size() != 1) return;  // the line makes several kinds of draw, and the finding does not say which
    if (!modules_.empty()) {
      finding_->evidence_lines.push_back(fmt::format(
          "{} runs in the {} {}", *ops_.begin(), modules_.size() == 1 ? "module" : "modules", quoted_list(modules_)));
      finding_->evidence.push_back({"modules", modules_});
    }
    relate(*finding_, driver_, fmt::format("the library calls {} here", *ops_.begin()));
  }

 private:
  Finding* finding_;
  std::string op_;
  std::vector<std::string> identities_;
  std::set<std::string> ops_;
  std::vector<std::string> modules_;
  Location driver_;
};

void read_executions(Cursor& cursor, std::vector<Executions>& wanted) {
  std::map<trace::SiteId, Location> drivers;
  std::string module;
  const auto see = [&](trace::SiteId site, trace::Identity identity, bool draw) {
    const auto driver = drivers.find(site);
    for (Executions& executions : wanted) {
      executions.see(cursor.place(site), identity, draw, module, driver == drivers.end() ? nullptr : &driver->second);
    }
  };
  while (const trace::Event* event = cursor.next()) {
    if (const auto* site = std::get_if<trace::Site>(event)) {
      const auto frame = std::ranges::find(site->frames, true, &trace::Frame::driver);
      if (frame != site->frames.end()) drivers[site->id] = Location::of(*frame);
    } else if (const auto* scope = std::get_if<trace::Scope>(event)) {
      module = scope->module;
    } else if (const auto* draw = std::get_if<trace::Draw>(event)) {
      see(draw->site, draw->identity, true);
    } else if (const auto* op = std::get_if<trace::Op>(event); op != nullptr && cursor.step() <= kLastScopedStep) {
      see(op->site, op->identity, false);
    }
  }
}

}  // namespace

void add_whereabouts(std::span<Finding> findings, const RecordedRun& run, Catalog& catalog) {
  if (!run.info.python || findings.empty()) return;
  std::vector<Executions> wanted(findings.begin(), findings.end());
  for (const RecordedTrace& trace : run.traces) {
    Cursor cursor(trace.file, catalog);
    read_executions(cursor, wanted);
  }
  for (const Executions& executions : wanted) executions.report();
}

}  // namespace samebits::audit
