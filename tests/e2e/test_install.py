"""`meson install` of the build under test, moved to another prefix. `scripts/test --install` has the other ways."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
from tests.installation import call, check_python_script, check_scenarios, findings

ROOT = Path(__file__).resolve().parents[2]
CASES = Path(__file__).parent / "library/cases.cpp"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    build = Path(os.environ.get("SAMEBITS", ROOT / "build/samebits")).resolve().parent
    if not (build / "build.ninja").exists():
        pytest.skip("$SAMEBITS is not in a build folder")
    options = json.loads((build / "meson-info/intro-buildoptions.json").read_text())
    options = {option["name"]: option["value"] for option in options}
    if options["b_sanitize"] not in ("none", []):
        pytest.skip("a sanitized library cannot be loaded by a plain program")
    folder = tmp_path_factory.mktemp("installed")
    call("meson", "install", "-C", build, "--no-rebuild", "--destdir", folder / "staged")
    return (folder / "staged" / options["prefix"].lstrip("/")).rename(folder / "moved préfix")


def test_scenarios(prefix, tmp_path):
    check_scenarios(prefix, tmp_path)


def test_python_script(prefix, tmp_path):
    assert not list(prefix.rglob("__pycache__"))
    check_python_script(prefix, tmp_path)


def test_command_through_a_link(prefix, tmp_path):
    (tmp_path / "link").symlink_to(prefix / "bin/samebits")
    (tmp_path / "train.py").write_text("print(1)")
    assert "digest" in call(tmp_path / "link", "run", "train.py", cwd=tmp_path)


def test_no_absolute_search_path(prefix):
    for binary in (prefix / "bin/samebits", *prefix.rglob("*.so")):
        assert "PATH" not in call("readelf", "--dynamic", binary)
    (package,) = prefix.rglob("samebits.pc")
    assert not re.search(r"=/|-[IL]/", package.read_text())


@pytest.fixture
def options(samebits):
    """The long options of each command, by its own help."""
    listing = samebits("--help").stdout.split("Commands:")[1].split("\n\n")[0]
    commands = [line.split()[0] for line in listing.strip().splitlines()]
    assert "audit" in commands
    return {name: re.findall(r"^  (?:-\w \[ )?(--[\w-]+)", samebits(name, "--help").stdout, re.M) for name in commands}


def test_man_page(prefix, options):
    page = prefix / "share/man/man1/samebits.1"
    assert call("sh", "-c", 'groff -man -ww -z "$0" 2>&1', page) == ""
    text = call("groff", "-man", "-Tascii", "-P-cbou", page)
    sections = dict(re.findall(r"^   (\w+)\n(.*?)(?=^ {0,3}\S)", text, re.M | re.S))
    assert {name: re.findall(r"\n\n {7}(?:-\w, )?(--[\w-]+)", sections[name]) for name in sections} == options
    assert "--max-steps N End each run after N steps." in " ".join(sections["audit"].split())


def test_bash_completion(prefix, options):
    def offered(*words):
        script = """
            source "$0"; COMP_WORDS=(samebits "$@"); COMP_CWORD=$#
            compopt() { echo "$2"; }
            _samebits; echo "${COMPREPLY[@]}"
        """
        return call("bash", "-c", script, prefix / "share/bash-completion/completions/samebits", *words).split()

    assert offered("") == [*options, "--help", "--version"]
    assert {name: offered(name, "--") for name in options} == options
    assert offered("audit", "--format", "j") == offered("audit", "--format", "=", "j") == ["json", "junit"]
    assert offered("gate", "--fail-on", "") == ["note", "warning", "error"]
    assert offered("audit", "--vary", "rerun,th") == ["rerun,threads"]
    assert offered("run", "--device", "") == ["cpu", "opencl"]
    assert offered("explain", "seed") == ["seed-reuse"]
    assert offered("audit", "--seed", "") == []
    assert offered("audit", "-o", "") == offered("gate", "--update", "") == ["default"]
    assert offered("audit", "--capsules", "") == ["dirnames"]
    assert offered("audit", "--", "python3", "--") == ["default"]


def library_flags(prefix):
    (package,) = prefix.rglob("samebits.pc")
    flags = call("pkg-config", "--cflags", "--libs", "samebits", env={"PKG_CONFIG_PATH": "."}, cwd=package.parent)
    return package.parent, [*shlex.split(flags), f"-Wl,-rpath,{package.parent.parent}"]


def compiled(prefix, source, output, *more):
    folder, flags = library_flags(prefix)
    call("c++", "-std=c++20", "-Wall", "-Werror", source, "-o", output, *flags, *more, cwd=folder)
    return output


@pytest.fixture(scope="module")
def cases_object(prefix):
    return compiled(prefix, CASES, prefix.parent / "cases.o", "-c")


@pytest.fixture(scope="module")
def cases(prefix, cases_object):
    return compiled(prefix, cases_object, prefix.parent / "cases")


def marked_line(comment):
    (number,) = (n for n, line in enumerate(CASES.read_text().splitlines(), 1) if line.endswith(f"// {comment}"))
    return number


def test_example_program(prefix, tmp_path):
    example = compiled(prefix, prefix / "share/samebits/example/regression.cpp", tmp_path / "regression")
    cells = {"a": ("cpu", 1), "b": ("cpu", 2), "c": ("opencl", 2)}
    (printed,) = {call(example, *cell, name, cwd=tmp_path) for name, cell in cells.items()}
    assert float(printed.split()[1]) < 1e-4
    assert findings(prefix, *cells, status=0, cwd=tmp_path) == []


def test_library_gives_the_bits_of_a_scenario(cases, samebits, tmp_path):
    assert call(cases, "twin", tmp_path / "trace").strip() == samebits.run(CASES.with_name("twin.lua"))["digest"]


def test_library_words_and_bytes(cases):
    # Philox4x32-10 of the zero counter and key, from the known answers of Random123.
    assert call(cases, "words", "").splitlines()[:5] == ["6627e8d5", "e169c58d", "bc57ac4c", "9b00dbd8", "8 -6"]


def test_findings_name_lines_of_the_program(prefix, cases, tmp_path):
    call(cases, "reuse", tmp_path / "reuse")
    assert findings(prefix, tmp_path / "reuse") == [("seed-reuse", marked_line("reused"))]
    for number in "12":
        call(cases, "own_op", tmp_path / number, input=number)
    assert findings(prefix, tmp_path / "1", tmp_path / "2") == [("nondeterministic-reduction", marked_line("own"))]


def test_library_takes_and_gives_xtensor_arrays(prefix, tmp_path):
    program = compiled(prefix, CASES.with_name("arrays.cpp"), tmp_path / "arrays")
    assert call(program).splitlines() == [
        "product 2 2: 14 32 32 77",
        "column-major 2 3: 1 2 3 4 5 6",
        "expression 2: 5 11",
        "scalar: 2.5",
        "empty 0 3:",
        "mask 2 3: 0 0 1 1 1 1",
        "large 1: 9007199254740993",
        'to_xarray: the tensor\'s dtype is not the element type asked for; apply the op "cast" first',
    ]


def test_library_errors(cases):
    expected = ["matmul: ", "add: expected 2", "no op 'softmax'", "float32 or float64", "-2", "below high", "[3]"]
    expected += ["no device 'abacus'", "rounding mode", "has finished"]
    for message, part in zip(call(cases, "errors", "").splitlines()[:-1], expected, strict=True):
        assert part in message


def test_library_refuses_flushed_subnormals(prefix, cases_object, tmp_path):
    careless = compiled(prefix, cases_object, tmp_path / "careless", "-ffast-math")
    assert "-ffast-math" in call("sh", "-c", '"$0" twin "$1" 2>&1', careless, tmp_path / "trace", status=1)
    assert findings(prefix, tmp_path / "trace", status=3) == []


def test_library_exports_only_its_headers(prefix):
    (library,) = prefix.rglob("libsamebits.so")
    names = set(re.findall(r" [TDB] (?:\w+ for )?samebits::(\w+)", call("nm", "-DC", "--defined-only", library)))
    assert names == {"Run", "Stream", "Tensor"}
