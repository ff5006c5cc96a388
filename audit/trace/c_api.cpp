#include "audit/trace/c_api.h"

#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "audit/trace/codec.h"
#include "audit/trace/digest.h"
#include "audit/trace/writer.h"

namespace trace = samebits::trace;

struct SamebitsTrace {
  std::mutex mutex;
  std::optional<trace::Writer> writer;
  std::vector<trace::Event> waiting;

  void write(trace::Event event) {
    const std::lock_guard lock(mutex);
    if (writer) {
      writer->write(event);
    } else {
      waiting.push_back(std::move(event));
    }
  }
};

namespace {

using Json = nlohmann::json;

template <class T>
void read(const Json& json, T& value) {
  if constexpr (trace::codec::Record<T>) {
    std::size_t found = 0;
    T::fields(value, [&](const char* name, auto& field) {
      if (json.is_array() ? found < json.size() : json.contains(name)) {
        read(json.is_array() ? json[found] : json[name], field);
        ++found;
      }
    });
    if (found != json.size()) throw trace::Error("unknown field in " + json.dump());
  } else if constexpr (std::is_same_v<T, double>) {
    value = json.is_string() ? std::strtod(json.get_ref<const std::string&>().c_str(), nullptr) : json.get<double>();
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const Json& item : json) read(item, value.emplace_back());
  } else {
    json.get_to(value);
  }
}

template <std::size_t kIndex = 0>
trace::Event read_event(std::string_view name, const Json& json) {
  if constexpr (kIndex == std::variant_size_v<trace::Event>) {
    throw trace::Error("unknown event " + std::string(name));
  } else {
    using Record = std::variant_alternative_t<kIndex, trace::Event>;
    if (name != Record::kName) return read_event<kIndex + 1>(name, json);
    Record record;
    read(json, record);
    return record;
  }
}

template <class Action>
const char* failure_of(Action action) {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    thread_local std::string message;
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

SamebitsTrace* samebits_trace_new() { return new SamebitsTrace; }

void samebits_trace_free(SamebitsTrace* trace) { delete trace; }

const char* samebits_trace_open(SamebitsTrace* trace, const char* file, const char* header_json) {
  return failure_of([&] {
    trace::Header header;
    read(Json::parse(header_json), header);
    const std::lock_guard lock(trace->mutex);
    trace->writer.emplace(file, header);
    for (const trace::Event& event : std::exchange(trace->waiting, {})) trace->writer->write(event);
  });
}

const char* samebits_trace_flush(SamebitsTrace* trace) {
  return failure_of([&] {
    const std::lock_guard lock(trace->mutex);
    if (trace->writer) trace->writer->flush();
  });
}

const char* samebits_trace_write(SamebitsTrace* trace, const char* name, const char* json) {
  return failure_of([&] { trace->write(read_event(name, Json::parse(json))); });
}

const char* samebits_trace_write_op(SamebitsTrace* trace, const uint64_t* words, size_t count, const char* dtype,
                                    const char* device) {
  return failure_of([&] {
    constexpr std::size_t kFixedWords = 7;
    if (count < kFixedWords || words[kFixedWords - 1] > count - kFixedWords) throw trace::Error("an op lacks words");
    const uint64_t* shape = words + kFixedWords;
    const uint64_t* inputs = shape + words[kFixedWords - 1];
    trace->write(trace::Op{.site = static_cast<trace::SiteId>(words[0]),
                           .identity = words[1],
                           .inputs = {inputs, words + count},
                           .output = {.digest = words[5], .dtype = dtype, .shape = {shape, inputs}},
                           .device = device,
                           .host_inputs = words[3],
                           .kind = static_cast<trace::OpKind>(words[2]),
                           .elements = words[4]});
  });
}

uint64_t samebits_digest(const void* bytes, size_t size) {
  return trace::digest_bytes({static_cast<const std::byte*>(bytes), size});
}

const char* samebits_version() { return SAMEBITS_VERSION; }
