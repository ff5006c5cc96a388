#include "src/cli/describe.h"

#include <nlohmann/json.hpp>

#include "audit/report/json.h"

namespace samebits::cli {

void write_description(std::ostream& out, const ProgramDescription& program) {
  using report::Json;
  Json commands = Json::array();
  for (const CommandDescription& command : program.commands) {
    Json options = Json::array();
    for (const Option& option : command.help.options) {
      Names spellings{"--" + option.name()};
      if (!option.short_name.empty()) spellings.insert(spellings.begin(), option.short_name);
      options.push_back(
          {{"names", spellings}, {"value", option.value_name}, {"help", option.help}, {"choices", option.choices}});
    }
    commands.push_back({{"name", command.name},
                        {"operands", command.operands},
                        {"summary", command.summary},
                        {"usages", command.help.usage.forms},
                        {"description", command.help.usage.description},
                        {"choices", command.help.usage.operand_choices},
                        {"options", options}});
  }
  out << report::json_line({{"version", SAMEBITS_VERSION},
                            {"summary", program.summary},
                            {"examples", program.examples},
                            {"exit_status", program.exit_status},
                            {"commands", commands}})
      << '\n';
}

}  // namespace samebits::cli
