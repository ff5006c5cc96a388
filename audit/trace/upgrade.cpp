#include "audit/trace/upgrade.h"

#include <charconv>

#include "audit/trace/digest.h"

namespace samebits::trace {
namespace {

struct Upgrade {
  bool python = false;

  void operator()(Site& site) const {
    static const std::map<std::string, SiteRole> roles = {{"split", SiteRole::split},
                                                          {"vmap", SiteRole::lanes},
                                                          {"dataset map", SiteRole::dataset_map},
                                                          {"parallel map", SiteRole::parallel_map},
                                                          {"parallel loop", SiteRole::parallel_loop},
                                                          {"listing by scandir", SiteRole::entry_listing},
                                                          {"listing by walk", SiteRole::tree_listing},
                                                          {"as_completed", SiteRole::completion}};
    if (site.op.starts_with("listing by ")) site.role = SiteRole::listing;
    if (const auto known = roles.find(site.op); known != roles.end()) site.role = known->second;
  }

  void operator()(Seed& seed) const {
    seed.legacy = seed.owner.ends_with("RandomState");
    if (seed.owner == "key") seed.kind = GeneratorKind::key;
    if (seed.owner.ends_with("kernel")) seed.kind = GeneratorKind::kernel;
    if (seed.owner.find("global generator") != std::string::npos) seed.kind = GeneratorKind::global;
    if (const std::size_t at = seed.family.find(" at "); at != std::string::npos) {
      seed.sweep_point = digest_text(seed.family.substr(at));
      seed.family.resize(at);
    }
  }

  void operator()(Draw& draw) const {
    if (draw.recomputation) draw.redraw = Redraw::backward;
  }

  void operator()(Write& write) const {
    if (!python) return;
    if (write.value.dtype.empty()) write.kind = ResultKind::output;
    if (write.variable.starts_with("the printed result")) write.kind = ResultKind::printed;
    if (write.variable.starts_with("the saved data")) write.kind = ResultKind::saved;
    constexpr std::string_view kOwner = " of optimizer ";
    if (const std::size_t at = write.variable.find(kOwner); at != std::string::npos) {
      const std::string_view number = std::string_view(write.variable).substr(at + kOwner.size());
      std::from_chars(number.data(), number.data() + number.size(), write.optimizer);
    }
  }

  void operator()(Checkpoint& checkpoint) const {
    static const std::map<std::string, StateKind> kinds = {
        {"weights", StateKind::weights}, {"optimizer state", StateKind::optimizer}, {"learning rate", StateKind::rate}};
    if (!python) return;
    for (const auto& [name, digest] : checkpoint.state) {
      const auto known = kinds.find(name);
      const StateKind kind = known == kinds.end() ? StateKind::generator : known->second;
      checkpoint.parts.push_back(
          {.name = name, .kind = kind, .key = digest_text(name), .digest = digest, .elements = digest});
      if (kind == StateKind::weights) checkpoint.weights = digest;
    }
  }

  void operator()(Gap& gap) const {
    if (gap.what.starts_with("compiled")) gap.kind = GapKind::compiled;
  }

  template <class Other>
  void operator()(Other& /*event*/) const {}
};

}  // namespace

void upgrade(const Header& header, Event& event) { std::visit(Upgrade{header.producer == "python"}, event); }

}  // namespace samebits::trace
