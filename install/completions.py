"""Renders the completion scripts of bash, fish and zsh."""

from shlex import quote

from description import FILES, FOLDERS, Command, Option, Program

BASH_WORDS = """\
_samebits_words() {
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "$word")
}

_samebits_list() {
  mapfile -t COMPREPLY < <(compgen -P "${word%"${word##*,}"}" -W "$1" -- "${word##*,}")
}

_samebits() {
  local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]}
  COMPREPLY=()
  # Bash splits --option=value into three words.
  if [[ $word == = ]]; then word=; elif [[ $before == = ]]; then before=${COMP_WORDS[COMP_CWORD - 2]}; fi
  # What follows -- is another program's line.
  if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
    compopt -o default
    [[ $before != -- ]] || mapfile -t COMPREPLY < <(compgen -c -- "$word")
    return
  fi"""


def _takes_paths(command: Command) -> bool:
    return bool(command.operands) and not command.choices


def _bash_values(choices: list[str], files: bool, folders: bool = False) -> str:
    if choices:
        return f"_samebits_words {quote(' '.join(choices))}"
    return "compopt -o default" if files else "compopt -o dirnames" if folders else ":"


def _bash_option_values(option: Option) -> str:
    if option.takes_list:
        return f"_samebits_list {quote(' '.join(option.choices))}"
    return _bash_values(option.choices, option.value in FILES, option.value in FOLDERS)


def _bash_cases(command: Command) -> list[str]:
    cases = [
        (
            "|".join(f"{command.name},{name},*" for name in option.names),
            _bash_option_values(option),
        )
        for option in command.options
        if option.value
    ]
    cases.append((f"{command.name},*,-*", _bash_values([option.names[-1] for option in command.options], False)))
    cases.append((f"{command.name},*", _bash_values(command.choices, _takes_paths(command))))
    return [f"    {pattern}) {action} ;;" for pattern, action in cases]


def bash(program: Program) -> list[str]:
    names = [command.name for command in program.commands]
    return [
        "# shellcheck shell=bash",
        BASH_WORDS,
        "  if ((COMP_CWORD == 1)); then",
        "    " + _bash_values([*names, "--help", "--version"], False),
        "    return",
        "  fi",
        '  case "${COMP_WORDS[1]},$before,$word" in',
        *(line for command in program.commands for line in _bash_cases(command)),
        "  esac",
        "}",
        "complete -F _samebits samebits",
    ]


def _fish_option(option: Option) -> str:
    words = [f"-l {name[2:]}" if name.startswith("--") else f"-s {name[1:]}" for name in option.names]
    if option.takes_list:
        # Each choice is offered behind the items that have been typed.
        typed = "(string replace -r -- '^-[^=]*=|[^,]*$' '' (commandline -ct) | string replace -r '[^,]*$' '')"
        words.append(f"-x -a {quote(typed + '{' + ','.join(option.choices) + '}')}")
    elif option.choices:
        words.append(f"-x -a {quote(' '.join(option.choices))}")
    elif option.value in FOLDERS:
        words.append("-x -a '(__fish_complete_directories)'")
    elif option.value:
        words.append("-r -F" if option.value in FILES else "-x")
    return " ".join([*words, "-d", quote(option.help)])


def fish(program: Program) -> list[str]:
    lines = ["-n __fish_use_subcommand -f -l help -l version"]
    for command in program.commands:
        within = f"-n '__fish_seen_subcommand_from {command.name}'"
        lines.append(f"-n __fish_use_subcommand -f -a {command.name} -d {quote(command.summary)}")
        lines += [f"{within} {_fish_option(option)}" for option in command.options]
        if not _takes_paths(command):
            lines.append(f"{within} -f -a {quote(' '.join(command.choices))}")
    return [f"complete -c samebits {line}" for line in lines]


def _zsh_text(text: str) -> str:
    return "".join("\\" + character if character in "[]:\\" else character for character in text)


def _zsh_values(choices: list[str], files: bool, folders: bool = False) -> str:
    return f"({' '.join(choices)})" if choices else "_files" if files else "_files -/" if folders else " "


def _zsh_case(command: Command) -> str:
    specifications = []
    for option in command.options:
        values = _zsh_values(option.choices, option.value in FILES, option.value in FOLDERS)
        if option.takes_list:
            values = f"_sequence compadd - {' '.join(option.choices)}"
        equals, value = ("=", f":{_zsh_text(option.value)}:{values}") if option.value else ("", "")
        specifications.append(f"*{option.names[-1]}{equals}[{_zsh_text(option.help)}]{value}")
        specifications += [f"*{short}[{_zsh_text(option.help)}]{value}" for short in option.names[:-1]]
    if command.operands:
        specifications.append(f"*:{_zsh_text(command.operands)}:{_zsh_values(command.choices, True)}")
    return " \\\n    ".join([f"  {command.name}) _arguments -S", *map(quote, specifications)]) + " ;;"


def zsh(program: Program) -> list[str]:
    return [
        "#compdef samebits",
        "if ((CURRENT == 2)); then",
        "  local -a samebits_commands=(",
        *(f"    {quote(f'{command.name}:{command.summary}')}" for command in program.commands),
        "  )",
        "  _describe command samebits_commands",
        "  return",
        "fi",
        "shift words",
        "((CURRENT--))",
        "case $words[1] in",
        *map(_zsh_case, program.commands),
        "esac",
    ]
