#include "src/runner/left_files.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "audit/read/words.h"
#include "audit/trace/digest.h"
#include "audit/trace/settings.h"
#include "audit/trace/writer.h"

namespace samebits::runner {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTraceName = "~files.sbtrace";
constexpr std::size_t kLongestText = 1U << 20U;

bool is_text(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char c) { return c < '\t'; });
}

class FileRecorder {
 public:
  FileRecorder(const ProgramRun& run, const Survey& survey)
      : survey_(survey),
        writer_(run.trace_dir / kTraceName,
                {.producer = "python", .settings = {{"role", trace::kFilesRole}}, .process = "~files"}) {
    for (const std::string& name : survey.names) {
      names_.add(name);
      writer_.write(trace::Name{name});
    }
  }

  void record(const fs::path& shown, const fs::path& as_written, const fs::path& bytes) {
    const std::set<std::string>& by_value = survey_.recorded_by_value;
    if (by_value.contains(as_written) || by_value.contains(fs::path(as_written).replace_extension())) return;
    const auto known = survey_.writers.find(as_written);
    trace::Site site{.op = "write", .frames = {{.file = shown, .line = 1}}, .role = trace::SiteRole::unseen_writer};
    if (known != survey_.writers.end()) site = known->second.site;
    site.id = ++sites_;
    writer_.write(site);
    const bool by_library = known == survey_.writers.end() || site.frames.empty() || site.frames.front().library;
    trace::Write write{
        .site = site.id, .variable = stable_name(shown), .incidental = true, .label = shown, .by_library = by_library};

    std::ifstream stream(bytes, std::ios::binary);
    if (site.role == trace::SiteRole::append &&
        bytes != as_written) {  // the file's earlier contents are not a result of this run
      std::error_code missing;
      const std::uintmax_t earlier = fs::file_size(as_written, missing);
      if (!missing && earlier <= fs::file_size(bytes)) stream.seekg(static_cast<std::streamoff>(earlier));
    }
    const auto next_block = [&] {
      stream.read(block_.data(), static_cast<std::streamsize>(block_.size()));
      return std::string_view(block_).substr(0, stream.gcount());
    };
    std::string_view part = next_block();
    if (part.size() < kLongestText && is_text(part)) {
      return record_lines(write, part, known != survey_.writers.end() && known->second.processes > 1);
    }
    write.kind = trace::ResultKind::saved;
    for (; !part.empty(); part = next_block())
      write.value.digest = trace::combine(write.value.digest, trace::digest_text(part));
    writer_.write(write);
  }

  void finish() { writer_.write(trace::End{}); }

 private:
  std::string stable_name(const fs::path& path) const {
    fs::path stable;
    for (const fs::path& part : path) stable /= names_.cover(part.string()) ? "*" : part;
    return stable;
  }

  void record_lines(trace::Write write, std::string_view text, bool from_several_processes) {
    std::vector<std::string> lines;
    std::istringstream stream{std::string(text)};
    for (std::string line; std::getline(stream, line);) {
      if (line.ends_with('\r')) line.pop_back();
      const bool progress_bar = line.find('\r') != std::string::npos;
      if (!line.empty() && !progress_bar) lines.push_back(std::move(line));
    }
    if (from_several_processes) std::ranges::sort(lines);  // their order depends on scheduling
    write.kind = trace::ResultKind::printed;
    for (std::string& line : lines) {
      write.value.digest = trace::digest_text(line);
      write.text = std::move(line);
      writer_.write(write);
    }
  }

  const Survey& survey_;
  trace::Writer writer_;
  audit::OneRunNames names_;
  trace::SiteId sites_ = 0;
  std::string block_ = std::string(kLongestText, '\0');
};

}  // namespace

std::optional<fs::path> record_left_files(const ProgramRun& run, const std::vector<isolation::WrittenFile>& written,
                                          const Survey& survey) {
  std::vector<fs::path> outputs;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(run.run_dir, error), end; entry != end; entry.increment(error)) {
    if (entry->is_regular_file(error)) outputs.push_back(entry->path());
  }
  if (written.empty() && outputs.empty()) return std::nullopt;
  std::ranges::sort(outputs);

  FileRecorder recorder(run, survey);
  for (const isolation::WrittenFile& file : written) recorder.record(file.name, fs::absolute(file.name), file.bytes);
  for (const fs::path& file : outputs) recorder.record("{run_dir}" / file.lexically_relative(run.run_dir), file, file);
  recorder.finish();
  return run.trace_dir / kTraceName;
}

}  // namespace samebits::runner
