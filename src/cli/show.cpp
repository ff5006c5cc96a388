// `samebits show`
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "audit/report/text.h"
#include "audit/trace/reader.h"
#include "audit/trace/settings.h"
#include "src/cli/event_json.h"
#include "src/cli/options.h"
#include "src/runner/console.h"

namespace samebits::cli {
namespace {

using report::Colour;
using report::Json;

const Usage kShowUsage{{"[OPTIONS] TRACE"},
                       "Prints the events of a trace file, or of each trace in a folder. With --format json it prints "
                       "one object per line. If a trace is cut short, it prints the intact part and exits 3."};

constexpr std::size_t kItemsInText = 8;

struct Filter {
  Names events;
  std::optional<std::int64_t> step;

  bool passes(const trace::Event& event, std::int64_t at) const {
    return (!step || *step == at) &&
           (events.empty() || std::find(events.begin(), events.end(), name_of(event)) != events.end());
  }
};

// The site that the event happened at, if it has one.
const trace::Site* site_of(const trace::Event& event, const trace::Reader& reader) {
  return std::visit(
      [&](const auto& record) -> const trace::Site* {
        if constexpr (requires { record.site; }) {
          if (record.site != 0) return &reader.site(record.site);
        }
        return nullptr;
      },
      event);
}

audit::Location user_location(const trace::Site& site) {
  const auto frame = std::find_if(site.frames.begin(), site.frames.end(), [](const auto& f) { return !f.library; });
  return frame == site.frames.end() ? audit::Location() : audit::Location::of(*frame);
}

void write_json(std::ostream& out, const trace::Event& event, const trace::Reader& reader) {
  Json line{{"event", name_of(event)}, {"process", reader.header().process}, {"step", reader.step()}};
  if (const trace::Site* site = site_of(event, reader)) {
    line["op"] = site->op;
    line["location"] = report::json_of(user_location(*site));
  }
  line.update(fields_of(event));
  out << report::json_line(line) << '\n';
}

bool says_nothing(const Json& value) {
  if (value.is_string()) return value.get_ref<const std::string&>().empty() || value == "0000000000000000";
  return value == false || (value.is_structured() && value.empty());
}

std::string compact(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (!value.is_structured()) return report::json_line(value);
  std::vector<std::string> parts;
  if (value.is_object()) {
    for (const auto& member : value.items()) {
      if (!says_nothing(member.value())) parts.push_back(member.key() + "=" + compact(member.value()));
    }
    return "{" + report::joined(parts, " ") + "}";
  }
  for (std::size_t i = 0; i < std::min(value.size(), kItemsInText); ++i) parts.push_back(compact(value[i]));
  if (value.size() > kItemsInText) parts.push_back(fmt::format("... {} in all", value.size()));
  return "[" + report::joined(parts) + "]";
}

void write_text(std::ostream& out, const trace::Event& event, const trace::Reader& reader, const report::Style& style) {
  if (const auto* step = std::get_if<trace::Step>(&event)) {
    out << style.paint(Colour::bold, fmt::format("step {}", step->step)) << '\n';
    return;
  }
  out << (std::holds_alternative<trace::Header>(event) ? "" : "  ") << style.paint(Colour::cyan, name_of(event)) << ' ';
  if (const trace::Site* site = site_of(event, reader)) {
    out << style.paint(Colour::bold, site->op) << " at " << report::printable(report::place(user_location(*site)))
        << ' ';
  }
  Json fields = fields_of(event);
  fields.erase("site");
  const std::string members = compact(fields);
  out << report::printable(members.substr(1, members.size() - 2)) << '\n';
}

// Whether the trace is whole.
bool show_trace(const std::filesystem::path& file, const Filter& filter, Format format, std::ostream& out,
                const report::Style& style) {
  trace::Reader reader(file);
  const trace::Event header = reader.header();
  for (const trace::Event* event = &header; event != nullptr && out; event = reader.next()) {
    if (!filter.passes(*event, reader.step())) continue;
    if (format == Format::json) {
      write_json(out, *event, reader);
    } else if (!std::holds_alternative<trace::Site>(*event) || !filter.events.empty()) {
      write_text(out, *event, reader, style);
    }
  }
  if (reader.damage().empty() || trace::is_helper(reader.header())) return true;
  out.flush();
  runner::notice(fmt::format("{}: incomplete: {}", file.string(), reader.damage()));
  return false;
}

}  // namespace

int show_command(const Arguments& arguments) {
  Filter filter;
  Output output;
  Parser parser("show", kShowUsage);
  add_output_options(parser, output);
  parser
      .repeatable("event", "KIND,...", "Show only these kinds of event: draw, op, metric and so on.",
                  [&](const std::string& list) {
                    for (const std::string& name : split_list(list)) {
                      parse_choice(name, event_names(), "event");
                      filter.events.push_back(name);
                    }
                  })
      .offering(event_names());
  parser.option("step", "N", "Show only this step; -1 is the set-up.",
                [&](const std::string& value) { filter.step = parse_integer(value, trace::kSetupStep); });
  const runner::Traces traces = runner::traces_at(parser.parse_operands(arguments, 1, 1, "one trace").front());

  bool whole = true;
  output.write([&](std::ostream& out, const report::Style& style) {
    for (const std::filesystem::path& file : traces) whole &= show_trace(file, filter, output.format, out, style);
  });
  return whole ? kExitSuccess : kExitIncomplete;
}

}  // namespace samebits::cli
