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

const char* samebits_trace_write_ops(SamebitsTrace* trace, const uint64_t* words, size_t word_count,
                                     const char* const* names, size_t name_count) {
  return failure_of([&] {
    std::span rest(words, word_count);
    const auto take = [&](std::size_t count) {
      if (count > rest.size()) throw trace::Error("an op lacks words");
      return std::exchange(rest, rest.subspan(count)).first(count);
    };
    while (!rest.empty()) {
      const auto head = take(10);
      const auto shape = take(head[8]);
      const auto inputs = take(head[9]);
      if (head[6] >= name_count || head[7] >= name_count) throw trace::Error("an op has an unknown name");
      trace->write(
          trace::Op{.site = static_cast<trace::SiteId>(head[0]),
                    .identity = head[1],
                    .inputs = {inputs.begin(), inputs.end()},
                    .output = {.digest = head[5], .dtype = names[head[6]], .shape = {shape.begin(), shape.end()}},
                    .device = names[head[7]],
                    .host_inputs = head[3],
                    .kind = static_cast<trace::OpKind>(head[2]),
                    .elements = head[4]});
    }
  });
}

uint64_t samebits_digest(const void* bytes, size_t size) {
  return trace::digest_bytes({static_cast<const std::byte*>(bytes), size});
}

const char* samebits_version() { return SAMEBITS_VERSION; }
