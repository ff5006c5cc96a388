"""A script reaches nothing outside, and is deterministic by construction."""

import os

import pytest

SECRET = "314159"
KERNEL = "kernel void f(global const float* a, global float* out, int n) { out[get_global_id(0)] = ANSWER; }"
USE_KERNEL = "sb.kernel { op = 'sqrt', %s }\nsb.metric('x', sb.sqrt(sb.ones({1})))"
READERS = {
    "csv": "sb.metric('x', sb.data.csv('%s'))",
    "npy": "sb.metric('x', sb.data.npy('%s'))",
    "kernel": "sb.kernel { op = 'sqrt', file = '%s' }",
    "include": "sb.kernel { op = 'sqrt', source = '#include \"%s\"' }",
}


def printed(samebits, path, *arguments):
    return samebits("run", path, *arguments, status=0).stdout.splitlines()


def test_the_system_is_out_of_reach(samebits, scenario):
    path = scenario("print(os, io, package, debug, load, loadfile, dofile, string.dump, ('').dump)")
    assert printed(samebits, path)[0].split() == ["nil"] * 9


def test_bytecode_is_refused(samebits, tmp_path):
    (tmp_path / "compiled.lua").write_bytes(b"\x1bLuaT\x00\x19\x93\r\n\x1a\n")
    assert "binary chunk" in samebits("run", "compiled.lua", status=2).stderr


def test_a_link_does_not_lead_out_of_the_folder(samebits, scenario, tmp_path):
    path = scenario("require('model')", "inner/train.lua")
    (path.parent / "model.lua").symlink_to(scenario("return 1", "outer.lua"))
    assert "outside the scenario's folder" in samebits("run", path, status=2).stderr


@pytest.fixture
def secret(tmp_path):
    """A file outside the folder `inner`, which has a link to it and one to its folder."""
    path = tmp_path / "secret.txt"
    path.write_text(f"{SECRET}\n")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "link.txt").symlink_to(path)
    (tmp_path / "inner" / "up").symlink_to(tmp_path)
    return path


def refusal(samebits, *arguments):
    result = samebits(*arguments, status=2)
    assert SECRET not in result.stdout + result.stderr
    return result.stderr


@pytest.mark.parametrize("reader", READERS)
def test_no_reader_leaves_the_folder(samebits, scenario, secret, reader):
    for way in ("../secret.txt", secret, "link.txt", "up/secret.txt", "absent/../../secret.txt", "../absent.txt"):
        path = scenario(READERS[reader] % way, "inner/train.lua")
        error = refusal(samebits, "run", path)
        assert f"{path}:1: " in error
        assert "outside the scenario's folder" in error
    assert "zero byte" in refusal(samebits, "run", scenario(READERS[reader] % r"link.txt\0", "inner/train.lua"))


def test_require_takes_only_text_from_the_folder(samebits, scenario, secret):
    scenario(f"print({SECRET})", "outer.lua")
    (secret.parent / "inner" / "compiled.lua").write_bytes(b"\x1bLuaT\x00\x19\x93\r\n\x1a\n")
    causes = {"../outer": "beside", "..outer": "outside", "up.outer": "outside", "compiled": "binary chunk"}
    for name, cause in causes.items():
        assert cause in refusal(samebits, "run", scenario(f"require('{name}')", "inner/train.lua"))


def test_a_param_opens_the_path_that_it_names_and_no_other(samebits, scenario, secret):
    scenario("1\n", "data/x.csv")
    (secret.parent / "data" / "link.csv").symlink_to(secret)
    source = "local p = sb.scenario { params = { data = '' } }\nsb.metric('x', sb.data.csv(p.data .. '%s'))"
    for named, rest in (("data/x.csv", ""), ("data", "/x.csv")):
        assert samebits.metrics(scenario(source % rest, "inner/a.lua"), "--param", f"data={named}") == {"x": [[1]]}
    absolute = f"data={secret.parent}/data"
    for rest in ("/../secret.txt", "/link.csv"):
        assert "outside" in refusal(samebits, "run", scenario(source % rest, "inner/a.lua"), "--param", absolute)


def test_a_pipe_is_refused_and_not_waited_for(samebits, scenario, tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    assert "not a regular file" in refusal(samebits, "run", scenario(READERS["csv"] % "pipe.csv"))


@pytest.mark.parametrize(
    "making",
    [
        "local c = sb.checkpoint('../out', {})",
        "local c = sb.checkpoint('in', {}); c._name = '../out'",
        "string.find = function() return 1 end; local c = sb.checkpoint('../out', {})",
    ],
)
@pytest.mark.parametrize("use", ["save", "restore"])
def test_a_checkpoint_stays_in_its_folder(samebits, scenario, tmp_path, making, use):
    assert "the name must be" in refusal(samebits, "run", scenario(f"{making}; c:{use}()"), "--checkpoints", "kept")
    assert not list(tmp_path.rglob("*.sbckpt"))


def test_a_scripts_globals_are_not_the_librarys(samebits, scenario):
    path = scenario("""
        function string.twice(text) return text .. text end
        assert(getmetatable("") == "string" and _G.sb == sb)
        type, pairs, ipairs, table.pack, math.max, string.format = "adam"
        sb.metric(("x"):twice(), sb.graph(sb.transpose)(sb.arange(2)))
    """)
    assert samebits.metrics(path) == {"xx": [[0, 1]]}


def test_a_forged_key_is_refused(samebits, scenario):
    for use in ("key:fold(1)", "sb.random.uniform({1}, {key = key})"):
        path = scenario(f"local key = sb.key(1); key._bits = sb.zeros({{0}}); {use}")
        assert "does not come from sb.key" in refusal(samebits, "run", path)


def test_a_kernel_includes_files_of_its_folder(samebits, scenario, oclgrind):
    scenario('#pragma once\n#include "a.h"\nconstant int half_answer = 21;', "kernels/lib/b.h")
    scenario('#ifndef A\n#define A\n#include "b.h"\n#endif', "kernels/lib/a.h")
    scenario(
        '#define ANSWER 2 * half_answer\n#include "lib/a.h"\n#include "lib/b.h"\n'
        f"// #include <math.h>\n#if 0\n#include <math.h>\n#endif\n{KERNEL}",
        "kernels/k.cl",
    )
    path = scenario(USE_KERNEL % "file = 'kernels/k.cl'")
    assert samebits.metrics(path, "--device", "opencl", env=oclgrind) == {"x": [[42]]}


def test_the_compiler_opens_no_file_for_a_kernel(samebits, scenario, secret, oclgrind):
    spellings = ["#include <%s>", '%%:include "%s"', '#/* */include "%s"', '#inc\\\nlude "%s"', '??=include "%s"']
    spellings += ['#import "%s"', '#include_next "%s"', '#define F "%s"\n#include F', '/* */ # \\\n include "%s"']
    source = "\n".join(spelling % secret for spelling in spellings)
    path = scenario(USE_KERNEL % f"source = [[{source}\n{KERNEL}]]", "inner/train.lua")
    log = samebits("run", path, "--device", "opencl", env=oclgrind, status=2).stderr
    assert SECRET not in log
    assert log.count("error: a kernel can include only files of the scenario") == len(spellings)


@pytest.mark.parametrize("command", [["run"], ["audit"], ["gate", "--update"], ["gate", "--update", "--jobs", "2"]])
def test_untrusted_refuses_a_kernel_even_under_pcall(samebits, scenario, tmp_path, command):
    source = f"\npcall(sb.kernel, {{ op = 'sqrt', source = [[{KERNEL}]] }})\nprint({SECRET})"
    paths = [scenario("", name) for name in (["a.lua", "b.lua"] if "--jobs" in command else ["a.lua"])]
    for path in paths:
        path.write_text(source)
    error = refusal(samebits, *command, "--untrusted", *paths)
    assert f"{paths[0]}:2: kernel: --untrusted refuses custom OpenCL source" in error
    assert not (tmp_path / "samebits.lock").exists()


def test_untrusted_allows_only_scenarios(samebits, scenario, tmp_path):
    program = scenario("open('ran', 'w')", "train.py")
    path = scenario("sb.metric('x', 1)")
    samebits("run", path, "--untrusted", "--trace", "traces", status=0)
    for arguments in (["run", program], ["audit", program], ["audit", "--", "touch", "ran"], ["audit", "traces"]):
        assert "allows only scenarios" in refusal(samebits, arguments[0], "--untrusted", *arguments[1:])
    assert not (tmp_path / "ran").exists()


def test_untrusted_refuses_links_and_hidden_files(samebits, scenario, secret):
    (secret.parent / "inner" / "link.lua").symlink_to(secret)
    assert "follows no link" in refusal(samebits, "audit", "--untrusted", "--format", "html", "inner")
    scenario("local p = sb.scenario { params = { data = '' } }\nsb.metric('x', sb.data.csv(p.data))", "train.lua")
    assert "follows no link" in refusal(samebits, "run", "--untrusted", "train.lua", "--param", "data=inner/link.txt")
    assert "follows no link" in refusal(samebits, "gate", "--untrusted", "train.lua", "--lock", "inner/link.txt")
    scenario(SECRET, ".git/config")
    assert "hidden files" in refusal(samebits, "run", "--untrusted", scenario(READERS["csv"] % ".git/config").name)


@pytest.mark.parametrize("walk", ["pairs(t)", "next, t"])
def test_tables_are_walked_in_order(samebits, scenario, walk):
    path = scenario(f"""
        local t, seen = {{ zeta = 6, alpha = 4, mu = 5, [10] = 3, [-1] = 1, [2.5] = 2, [true] = 8, [false] = 7 }}, {{}}
        for i = 9, 60 do
          t[i % 3 == 0 and {{}} or i % 3 == 1 and sb.variable("v" .. i, 0) or function() return i end] = i
        end
        for key, value in {walk} do
          seen[#seen + 1], t[key] = value, nil
        end
        sb.metric("order", seen)
    """)
    assert samebits.metrics(path)["order"] == [list(range(1, 61))]


def test_sorting_is_stable(samebits, scenario):
    path = scenario("""
        local items = {}
        for i = 1, 1000 do items[i] = i end
        table.sort(items, function(a, b) return a % 3 < b % 3 end)
        sb.metric("sorted", items)
    """)
    assert samebits.metrics(path)["sorted"] == [sorted(range(1, 1001), key=lambda item: item % 3)]


def test_no_address_is_shown(samebits, scenario):
    path = scenario("local t = {}\nprint(t, ('%s'):format(t), print, sb.ones({2}), (pcall(string.format, '%p', t)))")
    assert printed(samebits, path)[0] == "table: #1\ttable: #1\tfunction: #2\tfloat32[2] {1, 1}\tfalse"


def test_host_draws_follow_the_seed_and_cover_their_range(samebits, scenario):
    path = scenario("for _ in sb.steps(200) do sb.metric('r', {math.random(), math.random(3), math.random(-1, 0)}) end")
    draws = samebits.metrics(path)["r"]
    assert draws == samebits.metrics(path, "--mode", "eager")["r"] != samebits.metrics(path, "--seed", "1")["r"]
    units, dice, signs = zip(*draws, strict=True)
    assert len(set(units)) == 200
    assert 0 <= min(units) < 0.1 < 0.9 < max(units) < 1
    assert (set(dice), set(signs)) == ({1, 2, 3}, {-1, 0})


def test_pcall_catches_errors_but_not_the_end_of_the_run(samebits, scenario):
    path = scenario("""
        assert(not pcall(sb.exp, "text"))
        while true do
          pcall(function() for step in sb.steps(5) do sb.metric("step", step) end end)
        end
    """)
    assert samebits.metrics(path, "--max-steps", "2")["step"] == [[0], [1]]
