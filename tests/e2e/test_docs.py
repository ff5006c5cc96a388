"""Keeps the README and docs/ true: their links, options, names, examples and quoted reports."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from transcript import check_transcript

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(PAGES[ROOT / page]) if kind == language]


def anchors(text):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_and_paths_lead_somewhere():
    broken = []
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", BLOCK.sub("", text)):
            name, _, anchor = link.partition("#")
            file = (page.parent / name).resolve() if name else page
            if not file.exists() or (anchor and anchor not in anchors(file.read_text())):
                broken.append((page.name, link))
        folders = "audit|benchmarks|examples|integrations|ops|python|rng|scripts|src|tests"
        folders += "|scenarios/(?:examples|field|models)"
        paths = re.findall(rf"`((?:{folders})/[a-z0-9_./-]*)[` ]", text)
        broken += [(page.name, path) for path in paths if not (ROOT / path).exists() and page.name != "CONTRIBUTING.md"]
    assert broken == []
    assert [page.name for page in PAGES if page.name not in PAGES[ROOT / "README.md"] + "README.md"] == []


def test_the_documented_options_are_those_of_the_commands(samebits):
    commands = re.findall(r"^  (\w+) .*  [A-Z]", samebits("--help", status=0).stdout, re.MULTILINE)
    assert "gate" in commands
    for command in commands:
        help_text = samebits(command, "--help", status=0).stdout
        taken = set(re.findall(r"^  (?:-\w(?:,| \[) )?(--[a-z-]+)", help_text, re.MULTILINE))
        lines = re.findall(rf"(?:samebits|scripts/run) {command}\b(.*?)(?: -- |[`'#|\n])", MANUAL)
        assert set(OPTION.findall(" ".join(lines))) - taken == set(), f"{command} has no such option"
        assert taken - set(OPTION.findall(MANUAL)) == set(), f"no page has this option of {command}"


def test_the_documented_names_are_those_of_sb(samebits, scenario):
    path = scenario("""
        for name, member in pairs(sb) do
          print(name)
          for inner in pairs(type(member) == "table" and member or {}) do print(name .. "." .. inner) end
        end
    """)
    names = set(re.findall(r"^[\w.]+$", samebits("run", path, status=0).stdout, re.MULTILINE))
    reference = PAGES[ROOT / "docs/scenarios.md"] + PAGES[ROOT / "docs/training.md"]
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", reference))))
    assert {name for name in names if name.split(".")[-1] not in quoted} == set()
    used = set(re.findall(r"\bsb\.(\w+(?:\.\w+)?)", MANUAL.replace(PAGES.get(ROOT / "CONTRIBUTING.md", "\0"), "")))
    assert used - names == set()


def test_the_first_scenario_learns_and_is_clean(samebits, scenario, no_opencl):
    path = scenario(blocks("docs/scenarios.md", "lua")[0])
    losses = samebits.metrics(path)["loss"]
    assert losses[-1][0] < losses[0][0] / 100
    assert samebits.audit(path, env=no_opencl, status=0)["findings"] == []


def test_the_custom_kernels_build_and_compute(samebits, scenario, oclgrind):
    page = "docs/custom-kernels.md"
    kernels = zip(("sum", "matmul", "scatter_add"), blocks(page, "c"), strict=True)
    path = scenario(
        blocks(page, "lua")[0]
        + "".join(f'sb.kernel {{ op = "{op}", dtype = "float32", source = [==[{code}]==] }}\n' for op, code in kernels)
        + """
        local x = sb.sqrt(sb.tensor({ { 1, 4 }, { 9, 16 } }))
        sb.metric("total", sb.sum(sb.scatter_add(sb.matmul(x, x), { 1, 0 }, x)))
        """
    )
    assert samebits.metrics(path, "--device", "opencl", env=oclgrind) == {"total": [[64]]}


@pytest.mark.skipif(not shutil.which("git"), reason="the page commits the lock with git")
def test_from_nothing_to_a_gated_repository(samebits, tmp_path, no_opencl):
    (tmp_path / "third_party").mkdir()
    (tmp_path / "third_party/samebits").symlink_to(ROOT)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    check_transcript(ROOT / "docs/gate-in-ci.md", samebits, no_opencl)
    assert (tmp_path / ".github/workflows/gate.yml").exists()
