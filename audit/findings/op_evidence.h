// The evidence by which a finding names one execution of a kernel, so that a replay can find it again.
#pragma once

#include <span>

#include "audit/findings/wording.h"

namespace samebits::audit {

constexpr const char* kRunFact = "run";
constexpr const char* kIdentitiesFact = "identities";  // of the op, and then of those fused into it

inline void cite_op(Finding& finding, std::size_t run, std::span<const trace::Identity> identities) {
  std::vector<std::string> names;
  names.reserve(identities.size());
  for (const trace::Identity identity : identities) names.push_back(digest_hex(identity));
  finding.evidence.push_back({kRunFact, static_cast<std::int64_t>(run)});
  finding.evidence.push_back({kIdentitiesFact, std::move(names)});
}

// Null unless the finding has such a fact, of that type.
template <class T>
T* find_fact(Finding& finding, std::string_view name) {
  for (Fact& fact : finding.evidence) {
    if (fact.name == name) return std::get_if<T>(&fact.value);
  }
  return nullptr;
}

}  // namespace samebits::audit
