// Writes made-up traces of any length for timing the rules, and counts the events of real ones.
#include <iostream>
#include <string>

#include "audit/trace/digest.h"
#include "audit/trace/reader.h"
#include "audit/trace/writer.h"

namespace {

namespace trace = samebits::trace;

constexpr trace::SiteId kPlaces = 50;  // each runs once in a step
constexpr std::int64_t kStepsInEpoch = 1000;

class MadeUpRun {
 public:
  MadeUpRun(const std::string& file, const char* producer, const char* op)
      : writer_(file, {.producer = producer, .target = "train"}) {
    for (trace::SiteId site = 1; site <= kPlaces; ++site) {
      writer_.write(trace::Site{.id = site, .op = op, .frames = {{.file = "train", .line = site}}});
    }
    writer_.write(trace::Seed{.site = 1, .generator = 1, .family = "philox", .seed = "0"});
  }

  // Calls `add(site)` for each place of each step.
  template <class Add>
  void fill(std::int64_t events, const Add& add) {
    for (step_ = 0; step_ * (kPlaces + 1) < events; ++step_) {
      writer_.write(trace::Step{step_});
      for (trace::SiteId site = 1; site <= kPlaces; ++site) add(site);
    }
    writer_.write(trace::End{.digest = std::to_string(latest_)});
  }

  std::int64_t step() const { return step_; }
  // Stands for a value that differs from another run's, as all those made from it then do.
  void disturb() { ++latest_; }

  void op(trace::SiteId site) {
    const trace::Digest input = latest_;
    writer_.write(trace::Op{site, site, {input, site}, next_value(), "cpu"});
  }

  void draw(trace::SiteId site, trace::Address address) {
    writer_.write(trace::Draw{site, site, 1, address, next_value(), 1000, {0.1, 0.2, 0.3, 0.4}});
  }

  void batch(trace::SiteId site) {
    trace::Batch batch{site, site, 1, step_ / kStepsInEpoch, step_ % kStepsInEpoch, -1, next_value().digest};
    for (int row = 0; row < 32; ++row) batch.rows.push_back(trace::combine(batch.digest, row));
    batch.shuffled = true;
    writer_.write(batch);
  }

  void write(trace::SiteId site) {
    writer_.write(trace::Write{site, site, "weight" + std::to_string(site), {latest_, "float32", {64, 128}}});
  }

 private:
  trace::Value next_value() { return {latest_ = trace::combine(latest_, 1), "float32", {64, 128}}; }

  trace::Writer writer_;
  std::int64_t step_ = 0;
  trace::Digest latest_ = 1;
};

bool write_trace(const std::string& kind, std::int64_t events, const std::string& file) {
  if (kind == "ops" || kind == "parted-ops") {
    MadeUpRun run(file, "scenario", "multiply");
    if (kind == "parted-ops") run.disturb();
    run.fill(events, [&](trace::SiteId site) { site % 10 == 0 ? run.write(site) : run.op(site); });
  } else if (kind == "draws" || kind == "repeated-draws") {
    MadeUpRun run(file, "scenario", "normal");
    run.fill(events, [&](trace::SiteId site) {
      run.draw(site, {trace::combine(site, kind == "draws" ? run.step() : 0), 0, 0, 2048});
    });
  } else if (kind == "one-stream") {
    MadeUpRun run(file, "scenario", "normal");
    std::uint64_t offset = 0;
    run.fill(events, [&](trace::SiteId site) {
      run.draw(site, {7, 0, offset, offset + 2048});
      offset += 2048;
    });
  } else if (kind == "program") {
    MadeUpRun run(file, "python", "multiply");
    run.fill(events, [&](trace::SiteId site) {
      if (site == 1) return run.batch(site);
      if (site % 10 == 5) return run.draw(site, {trace::combine(site, run.step()), 0, 0, 1, true});
      site % 10 == 0 ? run.write(site) : run.op(site);
    });
  } else {
    return false;
  }
  return true;
}

void count_events(const std::string& file) {
  std::int64_t events = 0;
  std::int64_t draws = 0;
  trace::Reader reader(file);
  for (const trace::Event* event = nullptr; (event = reader.next()) != nullptr; ++events) {
    draws += std::holds_alternative<trace::Draw>(*event) ? 1 : 0;
  }
  std::cout << events << ' ' << draws << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  try {
    if (arguments.size() == 2 && arguments[0] == "count") {
      count_events(arguments[1]);
      return 0;
    }
    if (arguments.size() == 3 && write_trace(arguments[0], std::stoll(arguments[1]), arguments[2])) return 0;
    std::cerr << "Usage: traces ops|parted-ops|draws|repeated-draws|one-stream|program EVENTS FILE\n"
                 "       traces count FILE    prints its events and its draws\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  }
  return 2;
}
