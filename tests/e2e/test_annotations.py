"""install/sb.lua names what `sb` really has: no more and no less."""

import re
from pathlib import Path

import pytest

TEXT = (Path(__file__).resolve().parents[2] / "install/sb.lua").read_text()
ALIASES = dict(re.findall(r"^---@alias (\S+) (.*)", TEXT, re.M))
CLASSES = {
    name: (re.findall(r"[\w.]+", parents), dict(re.findall(r"^---@field (\w+)\?? (.*)", body, re.M)))
    for name, parents, body in re.findall(r"^---@class ([\w.]+)(.*)\n((?:---.*\n)*)", TEXT, re.M)
}

# Something of each type, in Lua.
SAMPLES = {
    "sb.Tensor": "sb.ones { 2, 2 }",
    "sb.Variable": "variable",
    "sb.Key": "sb.key(1)",
    "sb.Checkpoint": "sb.checkpoint('c', {})",
    "sb.Layer": "sb.layers.flatten()",
    "sb.Optimizer": "sb.optim.adam { variable }",
    "sb.LossScaler": "sb.optim.loss_scale(sb.optim.sgd { variable })",
    "sb.Dataset": "sb.data.dataset(variable)",
    "sb.Loader": "sb.data.dataset(variable):loader()",
}
OTHER_ARGUMENTS = {"sb.Shape": "{ 2 }", "sb.Data": "1", "string": "'x'", "integer": "1", "number": "1"}
NAMESPACES = ["sb", *(kind for kind in CLASSES["sb"][1].values() if kind in CLASSES)]


def fields(name):
    parents, own = CLASSES[name]
    return {field: kind for parent in parents for field, kind in fields(parent).items()} | own


@pytest.fixture
def printed(samebits, scenario):
    """Runs Lua that prints a name and a value on each line."""

    def run(lines):
        script = scenario("local variable = sb.variable('v', sb.ones { 2, 2 })\n" + "\n".join(lines))
        return dict(line.split("\t") for line in samebits("run", script, status=0).stdout.splitlines() if "\t" in line)

    return run


def test_functions_and_methods(printed):
    lister = """
        local function list(name, value)
          if type(value) == "userdata" then -- its metatable is hidden, but a wrong name gets the right ones listed
            local _, message = pcall(function() return value.qqqqqqqqqqqq end)
            return print(name, (message:match("choices are (.*)"):gsub(",", "")))
          end
          local members = {}
          for _, part in ipairs { value, getmetatable(value).__index } do
            for member in pairs(type(part) == "table" and part or {}) do
              members[#members + 1] = member:match("^%a.*")
            end
          end
          print(name, table.concat(members, " "))
        end"""
    values = {name: name for name in NAMESPACES} | SAMPLES
    real = printed([lister, *(f"list('{name}', {value})" for name, value in values.items())])
    annotated = {name: set(fields(name)) for name in values}
    annotated["sb.LossScaler"].remove("iterations")  # optional, and its inner optimizer's
    assert {name: set(members.split()) for name, members in real.items()} == annotated


def sample(kind):
    if kind.endswith("[]"):
        return f"{{ {sample(kind[:-2])} }}"
    kind = kind.split("|")[0]
    return (SAMPLES | OTHER_ARGUMENTS).get(kind) or sample(ALIASES[kind])


def test_options(printed):
    """A function that is given an unknown option lists the ones that it has."""
    lines, annotated = [], {}
    for owner in [*NAMESPACES, *SAMPLES]:
        for name, kind in CLASSES[owner][1].items():
            if signature := re.match(r"fun\((.*)\boptions\??: ([\w.]+)\)", ALIASES.get(kind, kind)):
                arguments = [*map(sample, re.findall(r": ([^,]+),", signature[1])), "{ qqqqqqqqqqqq = 1 }"]
                function = f"({SAMPLES.get(owner, owner)}).{name}"
                lines.append(f"print('{owner}.{name}', (select(2, pcall({function}, {', '.join(arguments)}))))")
                annotated[f"{owner}.{name}"] = set(fields(signature[2]))
    assert len(annotated) > 60
    real = {name: set(error.split("the choices are ")[-1].split(", ")) for name, error in printed(lines).items()}
    assert real == annotated
