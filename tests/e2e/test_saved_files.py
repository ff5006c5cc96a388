"""Files as people save them, under the names they give them, in any locale."""

import os
import subprocess

import pytest

# name: (encoding, byte-order mark, line end)
FORMS = {
    "plain": ("utf-8", "", "\n"),
    "Notepad": ("utf-8", "\ufeff", "\r\n"),
    "old Mac": ("utf-8", "", "\r"),
    "PowerShell": ("utf-16-le", "\ufeff", "\r\n"),
    "big-endian": ("utf-16-be", "\ufeff", "\n"),
    "no mark": ("utf-16-le", "", "\n"),
}
REUSE = """#!/usr/bin/env samebits
local key = sb.key(7)
local x = sb.random.uniform({ 32 }, { key = key })
local größe_ = sb.random.normal({ 32 }, { key = key })%s
sb.metric("größe\u00a0%%", x + größe_)
""".replace("größe_", "y")
TRAINING = """local p = sb.scenario { numerics = "reproducible", params = { rate = 0.5 } }
local x = sb.data.csv("Données/MESURES É.CSV", { column = "größe" })
for _ in sb.steps(2) do
  print(0.25, ("%.2f"):format(p.rate), tonumber("1.5"), "a" < "B", ("é"):upper())
  sb.metric("größe", require("modèle").scale(x) * p.rate)
end
"""
ONE_RUN = ("--vary", "none")


def save(path, text, form):
    encoding, mark, line_end = FORMS[form]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((mark + text.replace("\n", line_end)).encode(encoding))
    return path


def save_training(folder, form):
    save(folder / "Données" / "MESURES É.CSV", "nr;größe\n1;1,5\n2;2,25\n", form)
    save(folder / "modèle.lua", "-- un modèle\nreturn { scale = function(x) return 2 * x end }\n", form)
    return save(folder / "ENTRAÎNER 1.LUA", TRAINING, form)


@pytest.mark.parametrize("form", FORMS)
def test_a_scenario_with_its_module_and_data(samebits, tmp_path, form):
    assert samebits.metrics(save_training(tmp_path / "mon dossier", form)) == {"größe": [[1.5, 2.25]] * 2}


@pytest.mark.parametrize("form", FORMS)
def test_a_report_quotes_the_line_and_reads_its_comment(samebits, tmp_path, form):
    path = save(tmp_path / "REUSE.LUA", REUSE % "", form)
    assert list(samebits.metrics(path)) == ["größe\u00a0%"]
    assert (
        "4 | local y = sb.random.normal({ 32 }, { key = key })\n" in samebits("audit", path, *ONE_RUN, status=1).stdout
    )
    samebits("audit", save(path, REUSE % " -- samebits: allow seed-reuse", form), *ONE_RUN, status=0)


def test_a_lock_survives_saving_it_and_its_scenario_anew(samebits, tmp_path):
    path, lock = save(tmp_path / "é t.lua", REUSE % "", "plain"), tmp_path / "samebits.lock"
    samebits("gate", "--update", path, *ONE_RUN, status=0)
    text = lock.read_text(encoding="utf-8")
    for form in FORMS:
        save(lock, text, form)
        samebits("gate", save(path, REUSE % "", form), *ONE_RUN, status=0)


def test_merge_reads_a_report_that_powershell_redirected(samebits, tmp_path):
    path = save(tmp_path / "a.lua", REUSE % "", "plain")
    report = samebits("gate", "--update", path, *ONE_RUN, "--format", "json", status=0).stdout
    assert "seed-reuse" in samebits("merge", save(tmp_path / "PART.JSON", report, "PowerShell"), status=0).stdout


def test_extensions_in_upper_case(samebits, tmp_path):
    path = save_training(tmp_path / "all", "plain")
    samebits("run", path, "--trace", "kept", status=0)
    (tmp_path / "kept" / "main.sbtrace").rename(tmp_path / "kept" / "MAIN.SBTRACE")
    assert "größe" in samebits("show", "kept", status=0).stdout
    assert "will not replace" in samebits("audit", "--output", path, path, status=2).stderr


def test_a_name_that_is_not_utf_8(samebits, tmp_path):
    path = save(tmp_path / os.fsdecode(b"entra\xeener.lua"), REUSE % "", "plain")
    assert samebits.audit(path, *ONE_RUN, status=1)["findings"][0]["location"]["line"] == 4
    samebits("gate", "--update", path, *ONE_RUN, status=0)
    samebits("gate", path, *ONE_RUN, status=0)


@pytest.fixture(scope="session")
def comma_locale(tmp_path_factory):
    """An `env` whose decimal mark is a comma, and whose text is not UTF-8."""
    folder = tmp_path_factory.mktemp("locales")
    made = subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", folder / "de_DE"], check=False)
    if made.returncode != 0:
        pytest.skip("the package `locales` is not installed; scripts/test installs it")
    env = {"LOCPATH": str(folder), "LC_ALL": "de_DE", "LANG": "de_DE"}
    assert subprocess.check_output(["locale", "decimal_point"], env={**os.environ, **env}) == b",\n"
    return env


def test_no_locale_changes_a_result_or_a_report(samebits, tmp_path, comma_locale):
    path = save_training(tmp_path / "mon dossier", "plain")
    options = ("--param", "rate=0.75", "--timeout", "99.5")
    outputs = {
        (
            samebits("run", path, *options, env=env, status=0).stdout,
            samebits("audit", path, *options, *ONE_RUN, "--format", "html", env=env, status=0).stdout,
        )
        for env in ({"LC_ALL": "C.UTF-8"}, {"LC_ALL": "C"}, {"LC_ALL": "xx_YY.nonsense", "LANG": "?"}, comma_locale)
    }
    ((printed, _),) = outputs
    assert printed.startswith("0.25\t0.75\t1.5\tfalse\té\n")


def test_a_program_that_sets_its_locale_is_recorded_alike(samebits, tmp_path, comma_locale):
    source = "import locale, samebits\nlocale.setlocale(locale.LC_ALL, '')\nsamebits.metric('x', 1.5)\n"
    path = save(tmp_path / "mon dossier é" / "ENTRAÎNER.PY", source, "Notepad")
    for env in ({"LC_ALL": "C"}, comma_locale):
        assert samebits.metrics(path, env=env)["x"] == [[1.5]]
