#include "src/engine/journal.h"

#include <algorithm>
#include <utility>

#include "audit/trace/digest.h"
#include "ops/opencl/readback.h"

namespace samebits::engine {
namespace {

// Held events keep their tensors alive.
constexpr std::size_t kMostHeldEvents = 512;
constexpr std::size_t kMostHeldBytes = std::size_t{16} << 20U;
constexpr std::int64_t kPreviewSize = 4;

bool awaits_device(const Value& value) { return value->digest == 0 && ops::opencl::is_unread(value->tensor); }

void fill_in(trace::Event& event, ValueData& result, std::span<const Value> inputs) {
  if (auto* op = std::get_if<trace::Op>(&event)) {
    op->output = describe(result);
    op->inputs.resize(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) op->inputs[i] = digest_of(*inputs[i]);
  } else if (auto* draw = std::get_if<trace::Draw>(&event)) {
    draw->value = describe(result);
    draw->preview = leading_values(result.tensor, kPreviewSize);
  } else {
    std::get<trace::Write>(event).value = describe(result);
  }
}

}  // namespace

Journal::Journal() : sites_(1), fingerprints_(1) {}

void Journal::open(const std::filesystem::path& file, const trace::Header& header) {
  writer_.emplace(file, header);
  for (std::size_t id = 1; id < sites_.size(); ++id) writer_->write(sites_[id]);
  writer_->flush();
}

void Journal::write(const trace::Event& event) {
  if (!held_.empty()) return hold({event});
  if (writer_) writer_->write(event);
}

void Journal::write_about(trace::Event& event, const Value& result, std::span<const Value> inputs) {
  if (!held_.empty() || awaits_device(result) || std::any_of(inputs.begin(), inputs.end(), awaits_device)) {
    return hold({event, result, {inputs.begin(), inputs.end()}});
  }
  fill_in(event, *result, inputs);
  write(event);
}

void Journal::hold(Held held) {
  if (held.result) held_bytes_ += held.result->tensor.size() * ops::size_of(held.result->tensor.dtype());
  held_.push_back(std::move(held));
  if (held_.size() >= kMostHeldEvents || held_bytes_ >= kMostHeldBytes) write_held();
}

void Journal::write_held() {
  std::vector<Held> events = std::exchange(held_, {});
  held_bytes_ = 0;
  std::vector<const ops::Tensor*> tensors;
  for (const Held& held : events) {
    for (const Value& input : held.inputs) tensors.push_back(&input->tensor);
    if (held.result) tensors.push_back(&held.result->tensor);
  }
  ops::opencl::read_back(tensors);
  for (Held& held : events) {
    if (held.result) fill_in(held.event, *held.result, held.inputs);
    write(held.event);
  }
}

void Journal::flush() {
  write_held();
  if (writer_) writer_->flush();
}

void Journal::begin_step(std::int64_t step) {
  write_held();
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
