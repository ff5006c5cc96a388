// Helpers shared by the readers of locks and of reports. Include it only in the files that parse JSON.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "audit/report/json.h"
#include "base/encoding.h"
#include "base/error.h"
#include "base/files.h"
#include "src/runner/options.h"

namespace samebits::gate {

using report::Json;

inline void require(bool holds, const std::string& fault) {
  if (!holds) throw std::invalid_argument(fault);
}

inline const Json& list_at(const Json& object, const char* name) {
  require(object.at(name).is_array(), fmt::format("'{}' is not a list", name));
  return object.at(name);
}

// The value of an enumeration, up to `last`, that has this name in reports.
template <class Enum>
Enum named(const Json& json, Enum last) {
  const auto text = json.get<std::string>();
  for (int value = 0; value <= static_cast<int>(last); ++value) {
    if (report::name(static_cast<Enum>(value)) == text) return static_cast<Enum>(value);
  }
  throw std::invalid_argument(fmt::format("'{}' is unknown", text));
}

inline audit::Severity severity_from(const Json& json) { return named(json, audit::Severity::error); }

// The error's message, without the JSON library's prefix.
inline std::string_view cause_of(const std::exception& error) {
  const std::string_view text = error.what();
  return text.starts_with("[json.") ? text.substr(text.find("] ") + 2) : text;
}

struct DocumentKind {
  const char* name;
  const char* version_member;
  int version;
};

// Whatever `read` throws becomes a runner::InputError that names the file and ends with `remedy`.
inline void read_document(const std::filesystem::path& file, const DocumentKind& kind, std::string_view remedy,
                          const std::function<void(const Json&)>& read) {
  // Limit the depth, since the library copies values recursively and could overflow the stack.
  const auto shallow = [](int depth, Json::parse_event_t, Json&) {
    require(depth < 32, "it is nested too deeply");
    return true;
  };
  std::int64_t version = 0;
  try {
    const Json json = Json::parse(base::decode_source(base::read_file(file)), shallow);
    const Json& member = json.at(kind.version_member);
    require(member.is_number_integer() && member > 0,
            fmt::format("its {} is no positive integer", kind.version_member));
    version = member.get<std::int64_t>();
    if (version <= kind.version) return read(json);
  } catch (const base::Error& error) {
    throw runner::InputError(error.what());
  } catch (const std::exception& error) {
    throw runner::InputError(
        fmt::format("{}: the {} is damaged: {}; {}", file.string(), kind.name, cause_of(error), remedy));
  }
  throw runner::InputError(
      fmt::format("{}: the {} has version {}, and this samebits reads up to version {}; upgrade it", file.string(),
                  kind.name, version, kind.version));
}

}  // namespace samebits::gate
