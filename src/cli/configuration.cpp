#include "src/cli/configuration.h"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <cstdlib>

#include "src/cli/options.h"
#include "src/cli/pyproject.h"
#include "src/runner/scenario_run.h"

namespace samebits::cli {
namespace {

namespace fs = std::filesystem;
using runner::InputError;

// `value` as seen from another folder, if it is a path. `way` leads from that folder to the one where it was written.
std::string seen_from(const fs::path& way, const Option& option, const std::string& value) {
  const bool is_path = option.value_name == "FILE" || option.value_name == "DIR" ||
                       (option.value_name == "PATH" && value.find('/') != std::string::npos);
  return is_path && !value.empty() && value != "-" ? (way / value).string() : value;
}

fs::path way_between(const fs::path& from, const fs::path& to) {
  return from == to ? fs::path() : to.lexically_relative(from);
}

// A path in a stranger's file must not lead out of the checkout, or to its secrets in .git and .env.
void require_inside_project(const fs::path& path) {
  const auto is_hidden = [](const fs::path& part) { return part != "." && part.string().starts_with('.'); };
  if (path.is_absolute() || std::any_of(path.begin(), path.end(), is_hidden)) {
    throw InputError(fmt::format("under --untrusted the file cannot name '{}', which is hidden or outside its folder",
                                 path.string()));
  }
  runner::refuse_links(path);
}

// No shell has seen the file's paths, so their wildcards are expanded here.
Names paths_matching(const std::string& pattern) {
  std::error_code error;
  if (pattern.empty()) throw InputError("a path is empty");
  if (pattern.find_first_of("*?[") == std::string::npos || fs::exists(pattern, error)) return {pattern};
  if (pattern.find("**") != std::string::npos) throw InputError("** is not supported; give a pattern for each depth");
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  Names paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (paths.empty()) throw InputError(fmt::format("no file matches '{}'", pattern));
  return paths;
}

class Configured {
 public:
  Configured(Parser& parser, CommandLine line) : parser_(parser), options_(parser.options()), line_(std::move(line)) {}

  Selection select(const std::vector<Option>& keys) {
    const std::optional<Pyproject> file = find_file(keys);
    if (file) {
      settings_ = file->settings;
      std::erase_if(settings_, [&](const Setting& setting) { return !applies(setting); });
      untrusted_ = given("untrusted") || std::ranges::count(settings_, "untrusted", &Setting::key) > 0;
      if (untrusted_) runner::refuse_links(file->file);
      choose_folder(file->file);
    }
    for (const Setting& setting : settings_) {
      if (option_named(setting.key) != nullptr) at_place_of(setting, [&] { apply(setting); });
    }
    for (Given& option : line_.options) option.value = seen_from(way_back_, *option_named(option.name), option.value);
    parser_.apply(line_.options);

    for (const Setting& setting : settings_) {
      if (option_named(setting.key) == nullptr) at_place_of(setting, [&] { add_targets(setting); });
    }
    if (names_targets()) {
      selection_.targets = targets_of(parser_, line_.operands);
      selection_.paths = line_.operands.paths;
    } else if (selection_.targets.empty()) {
      parser_.refuse(fmt::format(
          "no target: name a scenario, a Python script or a notebook, give a command after `--`, or list `targets` or "
          "`commands` under [tool.samebits] in {}",
          file ? file->file.string() : "pyproject.toml"));
    }
    return std::move(selection_);
  }

 private:
  const Option* option_named(const std::string& name) const {
    const auto found = std::ranges::find(options_, name, &Option::name);
    return found == options_.end() ? nullptr : &*found;
  }

  bool given(std::string_view name) const { return std::ranges::count(line_.options, name, &Given::name) > 0; }
  bool names_targets() const { return !line_.operands.paths.empty() || line_.operands.command; }

  std::optional<Pyproject> find_file(const std::vector<Option>& keys) const {
    const auto named = std::ranges::find(line_.options, "config", &Given::name);
    if (named == line_.options.end()) {
      return given("no-config") ? std::nullopt : find_pyproject(keys, !names_targets());
    }
    if (named->value.empty()) parser_.refuse("--config: the value is empty");
    return read_pyproject(named->value, keys);
  }

  bool applies(const Setting& setting) const {
    if (std::ranges::count(line_.ignored_keys, setting.key) > 0) return false;
    if (setting.key == kTargetsKey || setting.key == kCommandsKey) return !names_targets();
    if (option_named(setting.key) == nullptr) return false;
    // --param replaces only the parameter that it names.
    const std::string name = setting.key == "param" ? setting.value.substr(0, setting.value.find('=')) + "=" : "";
    return std::ranges::none_of(line_.options, [&](const Given& option) {
      return option.name == setting.key && option.value.starts_with(name);
    });
  }

  void choose_folder(const fs::path& file) {
    const fs::path here = fs::current_path();
    const fs::path project = fs::canonical(fs::absolute(file).parent_path());
    if (!settings_.empty()) selection_.notice = "using [tool.samebits] in " + file.string();
    if (names_targets() || project == here) {
      selection_.project = way_between(here, project);
      return;
    }
    way_back_ = way_between(project, here);
    selection_.moved_to = way_between(here, project);
    fs::current_path(project);
    setenv("PWD", project.c_str(), 1);
    if (!settings_.empty())
      selection_.notice += "; runs start in its folder, and the report's paths are relative to it";
  }

  static void at_place_of(const Setting& setting, const std::function<void()>& action) {
    try {
      action();
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}: {}", setting.place, setting.key, error.what()));
    }
  }

  void apply(const Setting& setting) {
    const Option& option = *option_named(setting.key);
    const auto refuse = [&](std::string_view what) {
      throw InputError(fmt::format(
          "under --untrusted the file cannot {0}; give --{1} yourself, or ignore it with --no-{1}", what, setting.key));
    };
    if (untrusted_ && option.in_file == InFile::if_trusted) refuse("set it");
    // A scenario may read the file or folder that a parameter names.
    if (untrusted_ && setting.key == "param") {
      const std::string value = setting.value.substr(setting.value.find('=') + 1);
      if (std::error_code error; fs::exists(value, error)) {
        require_inside_project(value);
        // The value is relative to the working folder, which may lie above the file's.
        require_inside_project(fs::relative(value, selection_.project / "."));
      }
    }
    const std::optional<double> before = parser_.limit(setting.key);
    parser_.set(setting.key, seen_from(selection_.project, option, setting.value));
    if (untrusted_ && parser_.limit(setting.key) > before) refuse("raise a limit above its default");
  }

  void add_targets(const Setting& setting) {
    if (setting.key == kCommandsKey) {
      if (untrusted_) throw InputError("under --untrusted the file can name no command; --no-commands ignores them");
      selection_.targets.push_back(runner::command_target(setting.command));
      return;
    }
    if (untrusted_) require_inside_project(setting.value);
    for (const std::string& path : paths_matching(setting.value)) {
      if (untrusted_) require_inside_project(path);
      selection_.paths.push_back(path);
      for (runner::Target& target : runner::find_targets({path})) {
        if (untrusted_) runner::check_trust(target, {.limits = {.untrusted = true}});
        if (!target.problem.empty()) target.problem = fmt::format("{}: {}", setting.place, target.problem);
        selection_.targets.push_back(std::move(target));
      }
    }
  }

  Parser& parser_;
  std::vector<Option> options_;
  CommandLine line_;
  std::vector<Setting> settings_;  // those that the command line leaves in force
  bool untrusted_ = false;
  fs::path way_back_;  // from the working folder to the one in which samebits was started
  Selection selection_;
};

}  // namespace

void add_configuration_options(Parser& parser) {
  const auto read_earlier = [](const std::string&) {};
  parser
      .option("config", "FILE", "Read [tool.samebits] from this file. Default: the nearest pyproject.toml that has it.",
              read_earlier)
      .in_file(InFile::never);
  parser
      .flag("no-config", "Ignore pyproject.toml. To ignore one of its keys, give --no-KEY, such as --no-max-steps.",
            read_earlier)
      .in_file(InFile::never);
}

Selection parse_configured(Parser& parser, const Arguments& arguments, const std::vector<Option>& keys) {
  Names ignorable{std::string(kTargetsKey), std::string(kCommandsKey)};
  for (const Option& option : parser.options()) {
    if (option.in_file != InFile::never) ignorable.push_back(option.name());
  }
  return Configured(parser, parser.read(arguments, ignorable)).select(keys);
}

}  // namespace samebits::cli
