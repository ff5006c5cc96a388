"""Each way of installing gives a command that works once its sources and its build are gone."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from tests.installation import call, check_python_script, check_scenarios

ROOT = Path(__file__).resolve().parents[2]
MESON_OPTIONS = os.environ.get("SAMEBITS_MESON_OPTIONS", "").split()
PIP_OPTIONS = ["--no-cache-dir", *(f"--config-settings=setup-args={option}" for option in MESON_OPTIONS)]

PROJECT_TESTS = """\
import random

import pytest
import samebits

samebits.reproducible()  # finds its modules and its library where pip has put them


@pytest.mark.samebits("--vary", "rerun")
@pytest.mark.parametrize("seed", [1, None])
def test_training(seed):
    samebits.metric("noise", random.Random(seed).random())
"""


def with_meson(sources, prefix, env):
    call("meson", "setup", "build", "--prefix", prefix, "-Dtests=false", *MESON_OPTIONS, cwd=sources, env=env)
    call("meson", "install", "-C", "build", cwd=sources, env=env)


def pip(prefix, *arguments, **options):
    if not prefix.exists():
        call(sys.executable, "-m", "venv", prefix)
        if len(MESON_OPTIONS) > 1:
            pip(prefix, "install", "pip>=23.1")  # older ones keep only the last setting
    call(prefix / "bin/python", "-m", "pip", *arguments, **options)


def from_wheel(sources, prefix, env):
    pip(prefix, "wheel", *PIP_OPTIONS, "--wheel-dir", "dist", ".", cwd=sources, env=env)
    (wheel,) = (sources / "dist").iterdir()
    assert "-py3-none-linux_" in wheel.name
    pip(prefix, "install", "--no-index", wheel)


def from_git(sources, prefix, env):
    # pip builds in a clone under TMPDIR.
    pip(prefix, "install", *PIP_OPTIONS, f"git+file://{sources}", env=env | {"TMPDIR": str(sources)})


@pytest.fixture(scope="module")
def installed(tmp_path_factory, copy_sources):
    prefixes = {}

    def install(installer):
        if installer not in prefixes:
            folder = tmp_path_factory.mktemp(installer.__name__)
            sources = copy_sources(folder / "sources")
            installer(sources, folder / "prefix", {"CCACHE_BASEDIR": str(sources)})
            shutil.rmtree(sources)
            prefixes[installer] = folder / "prefix"
        return prefixes[installer]

    return install


@pytest.mark.parametrize("installer", [with_meson, from_wheel, from_git])
def test_command(installed, installer, tmp_path):
    prefix = installed(installer)
    check_scenarios(prefix, tmp_path)
    check_python_script(prefix, tmp_path)
    for name in ("man/man1/samebits.1", "bash-completion/completions/samebits", "samebits/lua/sb.lua"):
        assert (prefix / "share" / name).is_file()

    # Whatever built it, its bits are the locked ones.
    shutil.copy(ROOT / "samebits.lock", tmp_path)
    shutil.copytree(prefix / "share/samebits/scenarios", tmp_path / "scenarios")
    call(prefix / "bin/samebits", "gate", "--vary", "none", "scenarios/examples/clean_mlp.lua", cwd=tmp_path)


@pytest.mark.parametrize("installer", [from_wheel, from_git])
def test_pytest_plugin(installed, installer, tmp_path):
    prefix = installed(installer)
    pip(prefix, "install", "pytest")
    (tmp_path / "test_training.py").write_text(PROJECT_TESTS)
    (tmp_path / "pytest.ini").write_text("[pytest]\nfilterwarnings = error\n")
    report = call(prefix / "bin/pytest", "--strict-markers", "-v", status=1, cwd=tmp_path)
    assert "test_training[1] PASSED" in report
    assert "test_training[None] FAILED" in report
    assert "error: unseeded-rng" in report


LINES = {
    "samebits ga": ["gate"],
    "samebits audit --max-st": ["--max-steps"],
    "samebits audit --format sa": ["sarif"],
    "samebits explain seed": ["seed-reuse"],
    "samebits run tr": ["train.py"],
}


def completed_by_fish(prefix, line, folder):
    script = "source $argv[1]; complete --do-complete $argv[2]"
    offers = call(
        "fish", "-N", "-c", script, prefix / "share/fish/vendor_completions.d/samebits.fish", line, cwd=folder
    )
    return [offer.split("\t")[0] for offer in offers.splitlines()]


def completed_by_zsh(prefix, line, folder):
    # It completes only at a terminal. After the tab, the line is echoed and not run.
    script = r"""
        zmodload zsh/zpty
        zpty shell zsh -f -i
        zpty -w shell "bindkey -e; fpath=(${(q)0} \$fpath); autoload compinit; compinit -u -D"
        zpty -w shell "$1"$'\t\x05 :\x01print -r -- line\\: '
        zpty -r shell output '*line: *:*'
        zpty -d shell
        print -r -- $output
    """
    output = call("zsh", "-f", "-c", script, prefix / "share/zsh/site-functions", line, cwd=folder, timeout=60)
    return [re.findall(r"line: (.*):", output)[-1].split()[-1].rstrip("=")]


@pytest.mark.parametrize("completed", [completed_by_fish, completed_by_zsh])
def test_completion(installed, completed, tmp_path):
    (tmp_path / "train.py").touch()
    assert {line: completed(installed(with_meson), line, tmp_path) for line in LINES} == LINES


@pytest.mark.skipif(not shutil.which("lua-language-server"), reason="lua-language-server is not on PATH")
def test_language_server(installed, tmp_path):
    share = installed(with_meson) / "share/samebits"
    project = shutil.copytree(share / "scenarios", tmp_path / "project")
    (settings,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.DOTALL)
    (project / ".luarc.json").write_text(settings.replace("~/.local/share/samebits", str(share)))
    (project / "slips.lua").write_text('sb.random.nromal({ 2 })\nsb.ones({ 2 }, { dtype = "float" })\n')
    options = ["--check_format=json", f"--logpath={tmp_path}", f"--metapath={tmp_path / 'meta'}"]
    call("lua-language-server", f"--check={project}", *options, status=1)
    problems = json.loads((tmp_path / "check.json").read_text())
    assert {Path(file).name: sorted(problem["code"] for problem in found) for file, found in problems.items()} == {
        "slips.lua": ["assign-type-mismatch", "undefined-field"]
    }
