// `samebits explain`
#include <nlohmann/json.hpp>

#include "audit/report/json.h"
#include "src/cli/options.h"
#include "src/gate/manuals.h"

namespace samebits::cli {
namespace {

using report::Colour;
using report::Json;

const Usage kExplainUsage{
    {"[OPTIONS] [RULE]"},
    "Lists the rules, or prints the manual of one: when it fires, a faulty example and its repair."};

void write_list(std::ostream& out, const std::vector<audit::RuleManual>& manuals, const report::Style& style) {
  std::vector<std::vector<std::string>> rows{{"rule", "fires when"}};
  for (const audit::RuleManual& manual : manuals) rows.push_back({std::string(manual.id), std::string(manual.summary)});
  report::write_table(out, rows, style);
  out << "\n`samebits explain RULE` prints the manual of one.\n";
}

void write_example(std::ostream& out, std::string_view title, std::string_view code, const report::Style& style) {
  code.remove_prefix(std::min(code.find_first_not_of('\n'), code.size()));
  out << '\n' << style.paint(Colour::bold, title) << "\n    " << report::Style{}.paragraph(code, 4) << '\n';
}

void write_manual(std::ostream& out, const audit::RuleManual& manual, const report::Style& style) {
  out << style.paint(Colour::bold, manual.id) << ": " << manual.summary << "\nSeverity: " << manual.severity << "\n\n"
      << style.paragraph(manual.explanation, 0) << '\n';
  if (manual.faulty_example.empty()) return;  // the gate's own, which no comment allows
  write_example(out, "Faulty:", manual.faulty_example, style);
  write_example(out, "Repaired:", manual.repaired_example, style);
  out << "\nWhere it is deliberate, the comment `samebits: allow " << manual.id << "` on the line makes it a note.\n";
}

void write_json(std::ostream& out, const std::vector<audit::RuleManual>& manuals) {
  Json rules = Json::array();
  for (const audit::RuleManual& manual : manuals) {
    rules.push_back({{"rule", manual.id},
                     {"summary", manual.summary},
                     {"severity", manual.severity},
                     {"explanation", manual.explanation},
                     {"faulty_example", manual.faulty_example},
                     {"repaired_example", manual.repaired_example}});
  }
  report::write_document(out, {{"rules", rules}});
}

}  // namespace

int explain_command(const Arguments& arguments) {
  std::vector<audit::RuleManual> manuals = gate::all_manuals();
  Usage usage = kExplainUsage;
  for (const audit::RuleManual& manual : manuals) usage.operand_choices.emplace_back(manual.id);
  Output output;
  Parser parser("explain", usage);
  add_output_options(parser, output);
  const Arguments chosen = parser.parse_operands(arguments, 0, 1, "at most one rule");

  if (!chosen.empty()) manuals = {manuals[parse_choice(chosen.front(), usage.operand_choices, "rule")]};
  output.write([&](std::ostream& out, const report::Style& style) {
    if (output.format == Format::json) {
      write_json(out, manuals);
    } else if (chosen.empty()) {
      write_list(out, manuals, style);
    } else {
      write_manual(out, manuals.front(), style);
    }
  });
  return kExitSuccess;
}

}  // namespace samebits::cli
