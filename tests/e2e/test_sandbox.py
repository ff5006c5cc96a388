"""A script reaches nothing outside, and is deterministic by construction."""

import pytest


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scripts_as_editors_save_them(samebits, tmp_path, encoding):
    (tmp_path / "saved.lua").write_bytes("#!/usr/bin/env samebits\r\nsb.metric('größe', 1)\r\n".encode(encoding))
    assert samebits.metrics("saved.lua") == {"größe": [[1]]}
