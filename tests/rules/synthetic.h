// Builds traces event by event, and audits them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "audit/findings/analysis.h"
#include "audit/trace/writer.h"

namespace samebits::audit {

inline trace::Value value(trace::Digest digest, trace::Shape shape = {8}) {
  return {digest, "float32", std::move(shape)};
}

class Synthetic {
 public:
  explicit Synthetic(trace::Settings settings = {}) {
    header.producer = "scenario";
    header.settings = std::move(settings);
  }

  static Synthetic python(std::int64_t rank = -1, std::int64_t worker = -1) {
    Synthetic made;
    made.header = {.producer = "python", .rank = rank, .worker = worker};
    made.header.process = std::to_string(rank) + "/" + std::to_string(worker);
    return made;
  }

  trace::SiteId site(const std::string& op, std::uint32_t line, trace::SiteRole role = trace::SiteRole::general) {
    const auto [entry, added] = sites_.try_emplace({op, line}, static_cast<trace::SiteId>(sites_.size() + 1));
    if (added)
      add(trace::Site{.id = entry->second, .op = op, .frames = {{.file = "train", .line = line}}, .role = role});
    return entry->second;
  }

  Synthetic& add(trace::Event event) {
    events_.push_back(std::move(event));
    return *this;
  }
  Synthetic& step(std::int64_t step) { return add(trace::Step{step}); }
  // One op per line, so that the line is its identity.
  Synthetic& op(const std::string& name, std::uint32_t line, std::vector<trace::Digest> inputs, trace::Digest output,
                trace::OpKind kind = trace::OpKind::kernel) {
    return add(trace::Op{.site = site(name, line),
                         .identity = line,
                         .inputs = std::move(inputs),
                         .output = value(output),
                         .kind = kind});
  }
  Synthetic& probe(const std::string& name, std::uint32_t line, trace::Accuracy accuracy = trace::Accuracy::rounding,
                   std::vector<double> sample = {}) {
    return add(
        trace::Probe{.site = site(name, line), .identity = line, .accuracy = accuracy, .sample = std::move(sample)});
  }
  Synthetic& metric(trace::Digest digest, double number = 1) {
    return add(trace::Metric{.site = site("metric", 90), .name = "loss", .value = value(digest), .values = {number}});
  }
  Synthetic& write(std::uint32_t line, const std::string& name, trace::Value written, bool declaration = false) {
    return add(trace::Write{
        .site = site("assign", line), .variable = name, .value = std::move(written), .declaration = declaration});
  }
  trace::Draw draw(std::uint32_t line, trace::Address address, const std::string& name = "normal") {
    return {.site = site(name, line),
            .identity = line,
            .generator = 1,
            .address = address,
            .value = value(address.stream * 1000 + address.begin + 1)};
  }

  void save(const std::filesystem::path& file) const {
    trace::Writer writer(file, header);
    for (const trace::Event& event : events_) writer.write(event);
    if (ending) writer.write(*ending);
  }

  trace::Header header;
  std::optional<trace::End> ending = trace::End{};

 private:
  std::map<std::pair<std::string, std::uint32_t>, trace::SiteId> sites_;
  std::vector<trace::Event> events_;
};

struct SyntheticRun {
  Factor factor = Factor::baseline;
  std::vector<Synthetic> processes;
  std::size_t reference = 0;
};

class RulesTest : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::vector<std::filesystem::path> save(const std::vector<Synthetic>& processes) {
    std::vector<std::filesystem::path> files;
    for (const Synthetic& process : processes) {
      files.push_back(folder_ / std::to_string(saved_++));
      process.save(files.back());
    }
    return files;
  }

  // Each finding as "severity rule:line".
  std::vector<std::string> audit(const std::vector<SyntheticRun>& given) {
    std::vector<audit::Run> runs;
    for (const SyntheticRun& run : given) {
      runs.push_back({run.factor, std::nullopt, save(run.processes)});
      if (runs.size() > 1) runs.back().reference = run.reference;
    }
    analysis_ = analyze(runs);
    return findings();
  }
  std::vector<std::string> findings() const {
    std::vector<std::string> found;
    for (const Finding& finding : analysis_.findings) {
      const char* severity = finding.severity == Severity::error     ? "error "
                             : finding.severity == Severity::warning ? "warning "
                                                                     : "note ";
      found.push_back(severity + finding.rule + ":" + std::to_string(finding.location.line));
    }
    return found;
  }
  std::vector<std::string> alone(const std::vector<Synthetic>& processes) {
    return audit({{Factor::baseline, processes}});
  }
  std::vector<std::string> against(const Synthetic& baseline, Factor factor, const Synthetic& varied) {
    return audit({{Factor::baseline, {baseline}}, {factor, {varied}}});
  }

  Analysis analysis_;

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("samebits-rules-" + std::to_string(getpid()));
  int saved_ = 0;
};

}  // namespace samebits::audit
