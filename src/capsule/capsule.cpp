#include "src/capsule/capsule.h"

#include <fmt/format.h>

#include "audit/trace/codec.h"
#include "base/error.h"
#include "base/files.h"
#include "ops/backend.h"

namespace samebits::capsule {
namespace {

using trace::codec::Decoder;
using trace::codec::Encoder;

constexpr std::string_view kMagic = "\x89SBCAP\r\n";
constexpr std::size_t kChecksumAt = kMagic.size() + sizeof(kFormatVersion);
constexpr std::size_t kBodyAt = kChecksumAt + sizeof(trace::Digest);
constexpr std::uint64_t kMostInputs = 1 << 16;
constexpr std::int64_t kMostThreads = 1024;

void put_text(Encoder& out, std::string_view text) {
  out.varint(text.size());
  out.raw(text.data(), text.size());
}

void put_tensor(Encoder& out, const ops::Tensor& tensor) {
  put_text(out, ops::name(tensor.dtype()));
  out.put(tensor.shape());
  out.varint(tensor.bytes().size());
  out.raw(tensor.bytes().data(), tensor.bytes().size());
}

void put_call(Encoder& out, const ops::Call& call) {
  const ops::Attributes& attributes = call.attributes;
  put_text(out, call.op->name);
  for (const auto* list : {&attributes.axes, &attributes.shape, &attributes.begin, &attributes.step}) out.put(*list);
  put_text(out, ops::name(attributes.dtype));
  for (const bool flag : {attributes.keepdims, attributes.transpose_a, attributes.transpose_b}) out.put(flag);
}

void put_capsule(Encoder& out, const Capsule& capsule) {
  put_text(out, name(capsule.fault));
  put_call(out, capsule.call);
  out.put(capsule.numerics == ops::Numerics::reproducible);
  out.put(capsule.device);
  out.put(capsule.threads);
  out.put(capsule.reference_threads);
  out.put(capsule.environment);
  out.put(capsule.kernel.has_value());
  if (capsule.kernel) {
    put_text(out, ops::name(capsule.kernel->dtype));
    out.put(capsule.kernel->source);
    out.put(capsule.kernel->entry);
    out.put(capsule.kernel->local_size);
  }
  out.varint(capsule.inputs.tensors.size());
  for (std::size_t i = 0; i < capsule.inputs.tensors.size(); ++i) {
    out.put(static_cast<bool>(capsule.inputs.synthetic[i]));
    put_tensor(out, capsule.inputs.tensors[i]);
  }
  out.put(capsule.sighting.shown);
  out.put(capsule.sighting.tries);
  put_tensor(out, capsule.sighting.result);
  put_tensor(out, capsule.sighting.reference);
}

// The getters throw ops::Error or codec::Malformed.
template <class T>
T get(Decoder& in) {
  T value{};
  in.get(value);
  return value;
}

ops::Error unknown(std::string_view what, std::string_view text) {
  return ops::Error(fmt::format("this version of samebits knows no {} '{:.40}'", what, text));
}

ops::DType get_dtype(Decoder& in) {
  const std::string_view text = in.length_prefixed();
  if (const std::optional<ops::DType> dtype = ops::parse_dtype(text)) return *dtype;
  throw unknown("type", text);
}

ops::Tensor get_tensor(Decoder& in) {
  ops::Type type{get_dtype(in), get<ops::Shape>(in)};
  const std::string_view bytes = in.length_prefixed();
  return ops::Tensor::from_bytes(std::move(type), std::as_bytes(std::span(bytes)));
}

Fault get_fault(Decoder& in) {
  const std::string_view text = in.length_prefixed();
  const auto* found = std::find(kFaultNames.begin(), kFaultNames.end(), text);
  if (found == kFaultNames.end()) throw unknown("fault", text);
  return static_cast<Fault>(found - kFaultNames.begin());
}

ops::Call get_call(Decoder& in) {
  const std::string_view op = in.length_prefixed();
  ops::Call call{ops::find_op(op)};
  if (call.op == nullptr) throw unknown("op", op);
  ops::Attributes& attributes = call.attributes;
  for (auto* list : {&attributes.axes, &attributes.shape, &attributes.begin, &attributes.step}) in.get(*list);
  attributes.dtype = get_dtype(in);
  for (bool* flag : {&attributes.keepdims, &attributes.transpose_a, &attributes.transpose_b}) in.get(*flag);
  return call;
}

std::int64_t get_threads(Decoder& in) {
  const auto threads = get<std::int64_t>(in);
  if (threads < 1 || threads > kMostThreads) throw ops::Error(fmt::format("it asks for {} threads", threads));
  return threads;
}

Capsule get_capsule(Decoder& in) {
  Capsule capsule{get_fault(in), get_call(in)};
  capsule.numerics = get<bool>(in) ? ops::Numerics::reproducible : ops::Numerics::native;
  in.get(capsule.device);
  capsule.threads = get_threads(in);
  capsule.reference_threads = get_threads(in);
  in.get(capsule.environment);
  if (get<bool>(in)) {
    capsule.kernel = {capsule.call.op, get_dtype(in), get<std::string>(in), get<std::string>(in),
                      get<std::int64_t>(in)};
  }
  const std::uint64_t count = in.varint();
  if (count > kMostInputs) throw ops::Error(fmt::format("it claims {} inputs", count));
  for (std::uint64_t i = 0; i < count; ++i) {
    capsule.inputs.synthetic.push_back(get<bool>(in));
    capsule.inputs.tensors.push_back(get_tensor(in));
  }
  capsule.sighting = {get<bool>(in), get<std::int64_t>(in), get_tensor(in), get_tensor(in)};
  return capsule;
}

// The stored outputs also bound what a replay can allocate.
void check_call(const Capsule& capsule) {
  const ops::Call& call = capsule.call;
  std::vector<ops::Type> types;
  types.reserve(capsule.inputs.tensors.size());
  for (const ops::Tensor& input : capsule.inputs.tensors) types.push_back(input.type());
  const ops::Type result = call.op->infer(call.attributes, types);
  if (capsule.sighting.result.type() != result || capsule.sighting.reference.type() != result) {
    throw ops::Error(fmt::format("its outputs are not the {} that the op gives", ops::to_string(result)));
  }
  if (call.op->kind == ops::Kind::indexing) ops::check_indices(call, capsule.inputs.tensors);
}

template <class T>
T number_at(std::string_view bytes, std::size_t offset) {
  T number = 0;
  std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

}  // namespace

std::filesystem::path captured_file(const std::filesystem::path& folder, std::uint64_t identity) {
  return folder / fmt::format("{:016x}{}", identity, kExtension);
}

Capsule read(const std::filesystem::path& file) {
  const auto refusal = [&](std::string_view why) { return base::Error(fmt::format("{}: {}", file.string(), why)); };
  std::error_code ignored;  // reading reports a file that is missing
  if (std::filesystem::exists(file, ignored) && !std::filesystem::is_regular_file(file, ignored)) {
    throw refusal("not a capsule: it is no regular file");
  }
  const std::string bytes = base::read_file(file);
  if (!bytes.starts_with(kMagic)) throw refusal("not a capsule; `samebits audit --capsules DIR` writes them");
  if (bytes.size() < kBodyAt) throw refusal("the capsule is damaged: it is cut short");
  const auto version = number_at<std::uint32_t>(bytes, kMagic.size());
  if (version > kFormatVersion) {
    throw refusal(fmt::format("the capsule has format version {}, and this samebits reads up to version {}; upgrade it",
                              version, kFormatVersion));
  }
  const std::string_view body = std::string_view(bytes).substr(kBodyAt);
  if (version == 0 || number_at<trace::Digest>(bytes, kChecksumAt) != trace::digest_text(body)) {
    throw refusal("the capsule is damaged: its checksum does not match; copy it again, as a binary file");
  }
  try {
    Decoder in(body);
    Capsule capsule = get_capsule(in);
    check_call(capsule);
    return capsule;
  } catch (const ops::Error& error) {
    throw refusal(fmt::format("the capsule is invalid: {}", error.what()));
  } catch (const trace::codec::Malformed&) {
    throw refusal("the capsule is invalid: it ends inside a field");
  }
}

void write(const std::filesystem::path& file, const Capsule& capsule) {
  Encoder body;
  put_capsule(body, capsule);
  Encoder whole;
  whole.raw(kMagic.data(), kMagic.size());
  whole.raw(&kFormatVersion, sizeof kFormatVersion);
  whole.put(trace::digest_text(body.bytes()));
  base::write_file_atomically(file, std::string(whole.bytes()).append(body.bytes()));
}

}  // namespace samebits::capsule
