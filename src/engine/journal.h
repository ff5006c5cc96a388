// The run's sites and current step, and its trace when one is kept.
//
// A digest needs its tensor on the host, and waiting for a device after every op would cost more than the ops. So an
// event about a tensor that is still on a device is held back, with all that follow it, until the step ends or enough
// have gathered. The trace is the same as if each had been written at once.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "audit/trace/writer.h"
#include "ops/op.h"
#include "src/engine/value.h"

namespace samebits::engine {

class Journal {
 public:
  Journal();
  void open(const std::filesystem::path& file, const trace::Header& header);

  bool recording() const { return writer_.has_value(); }
  void write(const trace::Event& event);
  // For an Op, a Draw or a Write: fills in what it says about its result, and an Op's inputs.
  void write_about(trace::Event& event, const Value& result, std::span<const Value> inputs = {});
  void flush();
  // True the first time that `key` is seen. For events that would be the same at every step.
  bool first_time(trace::Digest key) { return said_.insert(key).second; }

  std::int64_t step() const { return step_; }
  void begin_step(std::int64_t step);

  // `fingerprint` is a digest of the site's contents, so it is the same in every run. `describe` runs only for a new
  // site.
  SiteId intern(trace::Digest fingerprint, const std::function<trace::Site()>& describe);
  SiteId backward_site(SiteId forward, std::string_view op);
  const trace::Site& site(SiteId id) const { return sites_[id]; }
  trace::Digest fingerprint(SiteId id) const { return fingerprints_[id]; }

 private:
  struct Held {
    trace::Event event;
    Value result;
    std::vector<Value> inputs;
  };

  void hold(Held held);
  void write_held();

  std::optional<trace::Writer> writer_;
  std::vector<Held> held_;
  std::size_t held_bytes_ = 0;
  std::int64_t step_ = trace::kSetupStep;
  std::vector<trace::Site> sites_;
  std::vector<trace::Digest> fingerprints_;
  std::unordered_map<trace::Digest, SiteId> ids_;
  std::unordered_set<trace::Digest> said_;
};

trace::Digest digest_of(const ops::Tensor& tensor);
trace::Digest digest_of(ValueData& value);
trace::Digest digest_of(const ops::Attributes& attributes);
trace::Value describe(ValueData& value);
trace::Value describe(const ops::Tensor& tensor);
std::vector<double> leading_values(const ops::Tensor& tensor, std::int64_t most);
// Empty unless the tensor is int64, whose values a double cannot all hold.
std::vector<std::int64_t> leading_integers(const ops::Tensor& tensor, std::int64_t most);

}  // namespace samebits::engine
