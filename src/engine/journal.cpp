#include "src/engine/journal.h"

#include <algorithm>

#include "audit/trace/digest.h"

namespace samebits::engine {

Journal::Journal() : sites_(1), fingerprints_(1) {}

void Journal::open(const std::filesystem::path& file, const trace::Header& header) {
  writer_.emplace(file, header);
  for (std::size_t id = 1; id < sites_.size(); ++id) writer_->write(sites_[id]);
  writer_->flush();
}

void Journal::write(const trace::Event& event) {
  if (writer_) writer_->write(event);
}

void Journal::flush() {
  if (writer_) writer_->flush();
}

void Journal::begin_step(std::int64_t step) {
  step_ = step;
  write(trace::Step{step});
}

SiteId Journal::intern(trace::Digest fingerprint, const std::function<trace::Site()>& describe) {
  if (const auto known = ids_.find(fingerprint); known != ids_.end()) return known->second;
  trace::Site site = describe();
  const auto id = static_cast<SiteId>(sites_.size());
  site.id = id;
  write(site);
  sites_.push_back(std::move(site));
  fingerprints_.push_back(fingerprint);
  ids_.emplace(fingerprint, id);
  return id;
}

SiteId Journal::backward_site(SiteId forward, std::string_view op) {
  return intern(trace::combine(fingerprints_[forward], trace::digest_text(op)), [&] {
    trace::Site site = sites_[forward];
    if (!site.backward) site.forward_op = site.op;
    site.op = op;
    site.backward = true;
    return site;
  });
}

trace::Digest digest_of(const ops::Tensor& tensor) {
  return trace::digest_bytes(ops::with_canonical_nans(tensor).bytes());
}

trace::Digest digest_of(ValueData& value) {
  if (value.digest == 0) value.digest = digest_of(value.tensor);
  return value.digest;
}

trace::Digest digest_of(const ops::Attributes& attributes) {
  trace::Digest digest = static_cast<trace::Digest>(attributes.dtype) << 3U | trace::Digest{attributes.keepdims} << 2U |
                         trace::Digest{attributes.transpose_a} << 1U | trace::Digest{attributes.transpose_b};
  for (const auto* list : {&attributes.axes, &attributes.shape, &attributes.begin, &attributes.step}) {
    digest = trace::combine(digest, list->empty() ? 0 : trace::digest_bytes(std::as_bytes(std::span(*list))));
  }
  return digest;
}

trace::Value describe(ValueData& value) {
  return {digest_of(value), std::string(ops::name(value.tensor.dtype())), value.tensor.shape()};
}

trace::Value describe(const ops::Tensor& tensor) {
  return {digest_of(tensor), std::string(ops::name(tensor.dtype())), tensor.shape()};
}

std::vector<double> leading_values(const ops::Tensor& tensor, std::int64_t most) {
  std::vector<double> values(std::min(most, tensor.size()));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = tensor.double_at(static_cast<std::int64_t>(i));
  return values;
}

std::vector<std::int64_t> leading_integers(const ops::Tensor& tensor, std::int64_t most) {
  std::vector<std::int64_t> values(tensor.dtype() == ops::DType::int64 ? std::min(most, tensor.size()) : 0);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = tensor.integer_at(static_cast<std::int64_t>(i));
  return values;
}

}  // namespace samebits::engine
