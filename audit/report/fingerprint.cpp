#include "audit/report/fingerprint.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "audit/report/source.h"
#include "audit/trace/digest.h"

namespace samebits::report {

std::vector<std::string> fingerprints(const std::vector<audit::Finding>& findings) {
  std::vector<std::size_t> by_line(findings.size());
  std::iota(by_line.begin(), by_line.end(), 0);
  std::stable_sort(by_line.begin(), by_line.end(), [&](std::size_t a, std::size_t b) {
    return findings[a].location.position() < findings[b].location.position();
  });
  std::vector<std::string> result(findings.size());
  std::map<std::string, int> seen;
  for (const std::size_t index : by_line) {
    const audit::Finding& finding = findings[index];
    trace::RunningDigest digest;
    digest.add(finding.rule);
    digest.add(short_path(finding.location.file));
    digest.add(bare_code(finding.location));
    result[index] = fmt::format("{}:{}", digest.hex(), ++seen[digest.hex()]);
  }
  return result;
}

}  // namespace samebits::report
