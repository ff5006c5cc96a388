#include "src/gate/lock.h"

#include <fmt/format.h>
#include <sys/file.h>

#include <fstream>

#include "audit/report/terminal.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/files.h"
#include "src/gate/documents.h"

namespace samebits::gate {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kStepsPerLine = 25;
constexpr std::int64_t kLongestSpan = std::int64_t{1} << 40;

Json json_of(const Digests& digests) {
  Json steps = Json::array();
  for (std::size_t at = 0; at < digests.steps.size(); at += kStepsPerLine * kStepDigestLength) {
    steps.push_back(digests.steps.substr(at, kStepsPerLine * kStepDigestLength));
  }
  Json series = Json::object();
  for (const auto& [name, one] : digests.series) series[name] = one.digest + " " + one.marks;
  Json json{{"steps", steps}};
  if (digests.early != 0) json["early"] = digests.early;
  json["span"] = digests.span;
  json["series"] = series;
  if (digests.totals) json["totals"] = *digests.totals;
  return json;
}

Json json_of(const Key& key, const Entry& entry) {
  Json accepted = Json::array();
  for (const Accepted& one : entry.accepted) {
    accepted.push_back(
        {{"rule", one.rule}, {"severity", report::name(one.severity)}, {"file", one.file}, {"code", one.code}});
  }
  return {{"target", key.target},
          {"options", key.options},
          {"settings", entry.settings},
          {"numerics_version", entry.numerics_version},
          {"accepted", accepted},
          {"environment", entry.environment},
          {"digests", entry.digests ? json_of(*entry.digests) : Json()}};
}

bool has_only_digits(std::string_view text) { return text.find_first_not_of(kDigits) == std::string_view::npos; }

Digests digests_from(const Json& json) {
  Digests digests;
  for (const Json& line : list_at(json, "steps")) digests.steps += line.get<std::string>();
  require(digests.slots() > 0 && digests.steps.size() % kStepDigestLength == 0 && has_only_digits(digests.steps),
          "its step digests are malformed");
  const auto span = json.at("span").get<std::int64_t>();
  const auto early = json.value("early", std::int64_t{0});
  require(span > 0 && span < kLongestSpan && early >= 0 && early < kLongestSpan, "its span is out of range");
  digests.early = early;
  digests.span = span;
  const std::size_t marks = (digests.mark_of(digests.slots() - 1) + 1) * kMarkLength;
  for (const auto& [name, text] : json.at("series").get<trace::Settings>()) {
    const std::string fault = fmt::format("the digests of {} are malformed", name);
    require(text.size() == kSeriesDigestLength + 1 + marks, fault);
    const Digests::Series series{text.substr(0, kSeriesDigestLength), text.substr(kSeriesDigestLength + 1)};
    require(has_only_digits(series.digest) && has_only_digits(series.marks), fault);
    digests.series[name] = series;
  }
  if (!json.contains("totals")) return digests;
  for (const auto& [name, digest] : digests.totals.emplace(json.at("totals").get<trace::Settings>())) {
    require(digest.size() == kSeriesDigestLength && has_only_digits(digest),
            fmt::format("the digest of {} is malformed", name));
  }
  return digests;
}

Entry entry_from(const Json& json) {
  Entry entry{.settings = json.at("settings").get<trace::Settings>(),
              .numerics_version = json.at("numerics_version").get<int>(),
              .environment = json.at("environment").get<trace::Settings>()};
  for (const Json& one : list_at(json, "accepted")) {
    entry.accepted.push_back({one.at("file").get<std::string>(), one.at("code").get<std::string>(),
                              one.at("rule").get<std::string>(), severity_from(one.at("severity"))});
  }
  if (!json.at("digests").is_null()) entry.digests = digests_from(json.at("digests"));
  return entry;
}

Lock lock_from(const Json& json) {
  Lock lock;
  for (const Json& target : list_at(json, "targets")) {
    const Key key{target.at("target").get<std::string>(), target.at("options").get<trace::Settings>()};
    try {
      require(lock.emplace(key, entry_from(target)).second, "it is there twice");
    } catch (const std::exception& error) {
      throw std::invalid_argument(fmt::format("the entry of {}: {}", key.target, cause_of(error)));
    }
  }
  return lock;
}

fs::path folder_of(const fs::path& file) { return fs::weakly_canonical(fs::absolute(file).parent_path()); }

bool has_gone(const fs::path& file, const std::string& target, const std::string& folder) {
  const std::string prefix = path_in_lock(file, folder);
  const bool inside = prefix == "." ? !target.starts_with("../") : target.starts_with(prefix + "/");
  // A command may end like a scenario's name, and a name with escapes is no path.
  return inside && base::has_extension(target, ".lua") && target.find_first_of(" \\") == std::string::npos &&
         !fs::exists(folder_of(file) / target);
}

// Digests cannot be merged by hand: the merged code has results that neither side has seen.
void refuse_merge_conflict(const fs::path& file) {
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return;
  std::ifstream stream(file);
  std::string line;
  for (std::size_t number = 1; std::getline(stream, line); ++number) {
    if (!line.starts_with("<<<<<<<") && !line.starts_with("=======") && !line.starts_with(">>>>>>>")) continue;
    throw runner::InputError(
        fmt::format("{}:{}: the lock has an unresolved merge conflict; take either side, as with `git checkout --ours` "
                    "on this file, then run `samebits gate --update` on the merged code and review what it changes",
                    file.string(), number));
  }
}

}  // namespace

Lock read_lock(const fs::path& file) {
  if (std::error_code error; !fs::exists(file, error)) {
    throw runner::InputError(fmt::format(
        "{}: there is no lock; run this command with --update and commit the file, or name another with --lock FILE",
        file.string()));
  }
  refuse_merge_conflict(file);
  Lock lock;
  read_document(file, {"lock", "version", kLockVersion},
                "restore it from version control, or delete it and run `samebits gate --update` on all its targets",
                [&](const Json& json) { lock = lock_from(json); });
  return lock;
}

void update_lock(const fs::path& file, const Lock& changes, const std::vector<std::string>& folders) {
  // The folder is held, since the file itself is replaced. Where a file system cannot do that, the last writer wins.
  std::error_code ignored;
  fs::create_directories(folder_of(file), ignored);
  const base::Descriptor folder(open(folder_of(file).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  flock(folder.get(), LOCK_EX);

  Lock lock = fs::exists(file) ? read_lock(file) : Lock();
  std::erase_if(lock, [&](const Lock::value_type& entry) {
    return std::any_of(folders.begin(), folders.end(),
                       [&](const std::string& named) { return has_gone(file, entry.first.target, named); });
  });
  for (const auto& [key, entry] : changes) lock[key] = entry;
  Json targets = Json::array();
  for (const auto& [key, entry] : lock) targets.push_back(json_of(key, entry));
  const bool has_totals = std::any_of(lock.begin(), lock.end(), [](const Lock::value_type& entry) {
    return entry.second.digests && entry.second.digests->totals;
  });
  const Json document{{"version", has_totals ? kLockVersion : 1}, {"targets", targets}};
  try {
    base::write_file_atomically(fs::weakly_canonical(fs::absolute(file)), document.dump(2) + "\n");
  } catch (const base::Error& error) {
    throw runner::InputError(error.what());
  }
}

std::string path_in_lock(const fs::path& file, const fs::path& path) {
  // A script that is a link keeps its own name.
  const fs::path real = fs::is_directory(path) ? fs::canonical(path) : folder_of(path) / path.filename();
  return report::printable(real.lexically_relative(folder_of(file)).string());
}

}  // namespace samebits::gate
