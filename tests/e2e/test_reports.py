"""SARIF, JUnit, Markdown and HTML, each read by a real parser of its format, and the page by Chromium."""

import json
import re
import subprocess
import zlib
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from markup import Page, having, markdown_tree, program, tags_of, text_of

SHARED_KEY = """
    for step in sb.steps(2) do
      local key = sb.key(1):fold(step)
      local x = sb.random.uniform({ 256 }, { key = key })
      local noise = sb.random.normal({ 32 }, { key = key })
      sb.metric("total", sb.sum(x) + sb.sum(noise))
    end
"""

# The count is planted outside the checkpoint. The resumed run loses it, which shows three steps after the restore.
DRIFTS = """
    local params = sb.scenario { params = { steps = 12, name = "w" } }
    local w = sb.variable("kept", sb.tensor(1.0))
    local count = sb.variable(params.name, sb.tensor(0.0))
    local checkpoint = sb.checkpoint("state", { w })
    checkpoint:restore()
    local half = params.steps // 2
    for step in sb.steps(params.steps) do
      count:assign(count + 1)
      if step >= half + 2 then w:assign(w + count) end
      sb.metric(params.name, w)
      sb.metric("spike", step == 7 and 100 or 1)
      if step == half - 1 then checkpoint:save() end
    end
"""

MARKUP = "<img src=x onerror=a()>]]>&amp;\"'`|*b*_i_[l](0){0}$m$ www.a.bc a@b.cd é"
HOSTILE = MARKUP + "</svg><script>a()</script>http://x.yz\x1b[2J\n# h\r\x07\u202e\uffff\udcff"
SHOWN = MARKUP + r"</svg><script>a()</script>http://x.yz\x1b[2J\x0a# h\x0d\x07\u202e\uffff\xff"
HOSTILE_FILE = MARKUP + "\x1b\n\udcff%41.lua"
SHOWN_FILE = MARKUP + r"\x1b\x0a\xff%41.lua"


@pytest.fixture
def report(samebits, tmp_path):
    """Audits, and gives the report, which must be valid UTF-8."""

    def audit(form, *arguments, vary="none", status=1):
        result = samebits("audit", "--format", form, "--output", "report", "--vary", vary, *arguments, status=status)
        assert not re.search(r"[\x00-\x08\x0b-\x1f]", result.stderr)
        return (tmp_path / "report").read_bytes().decode()

    return audit


@pytest.fixture
def hostile(report, scenario):
    """The report on a script whose own name, source, variable and metric are hostile."""
    scenario(DRIFTS.replace("save() end", f"save() end -- ``` {MARKUP}\x1b"), HOSTILE_FILE)
    return lambda form: report(form, HOSTILE_FILE, "--param", f"name={HOSTILE}", vary="resume")


@pytest.fixture
def chromium(tmp_path):
    def load(page, *options):
        (tmp_path / "page.html").write_text(page, encoding="utf-8")
        offline = [
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        command = [program("chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]
        command += [f"--user-data-dir={tmp_path / 'profile'}", *offline, *options, (tmp_path / "page.html").as_uri()]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=True).stdout

    return load


def sarif_run(text):
    log = json.loads(text)
    assert log["version"] == "2.1.0"
    (run,) = log["runs"]
    return run


def test_sarif_has_the_finding_and_the_manual_of_its_rule(samebits, report, scenario):
    path = scenario(SHARED_KEY, "a b/train.lua")
    (finding,) = samebits.audit(path, "--vary", "none")["findings"]
    run = sarif_run(report("sarif", path))
    (result,) = run["results"]
    assert (result["ruleId"], result["level"]) == ("seed-reuse", "error")
    assert result["message"]["text"].startswith(finding["message"])
    assert finding["fix"] in result["message"]["text"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b/train.lua", "uriBaseId": "SRCROOT"},
        "region": {"startLine": 4},
    }
    assert result["relatedLocations"][0]["physicalLocation"]["region"] == {"startLine": 3}
    rules = run["tool"]["driver"]["rules"]
    assert rules[result["ruleIndex"]]["id"] == "seed-reuse"
    assert [rule["id"] for rule in rules] == [rule["rule"] for rule in samebits.json("explain")["rules"]]
    without_examples = {rule["id"] for rule in rules if "**Repaired:**\n\n```" not in rule["help"]["markdown"]}
    assert without_examples == {"changed-bits", "not-locked", "unstable-digests"}
    assert not any("{{" in rule["help"]["markdown"] for rule in rules)
    assert run["invocations"][0]["executionSuccessful"] is True


def test_fingerprints_survive_moved_lines_and_comments_but_not_other_code(report, scenario):
    def fingerprints(source, spelling="scenario.lua"):
        scenario(source)
        results = sarif_run(report("sarif", spelling))["results"]
        return [result["partialFingerprints"]["samebits/v1"] for result in results]

    (first,) = fingerprints(SHARED_KEY)
    moved = "-- a new line\n" + SHARED_KEY.replace("{ 32 }, { key = key })", "{32}, {key = key}) -- noise")
    assert fingerprints(moved, "./scenario.lua") == [first]
    assert fingerprints(SHARED_KEY.replace("{ 32 }", "{ 16 }")) != [first]
    twice = fingerprints(SHARED_KEY + SHARED_KEY)
    assert len(set(twice)) == 2
    assert first in twice


def test_an_allowed_finding_is_suppressed_and_fails_no_case(report, scenario):
    path = scenario(
        SHARED_KEY.replace("{ 32 }, { key = key })", "{ 32 }, { key = key }) -- samebits: allow seed-reuse")
    )
    (result,) = sarif_run(report("sarif", path, status=0))["results"]
    assert (result["level"], result["suppressions"]) == ("note", [{"kind": "inSource"}])
    assert ElementTree.fromstring(report("junit", path, status=0)).get("failures") == "0"
    assert ElementTree.fromstring(report("junit", path, "--fail-on", "note")).get("failures") == "1"


def test_every_format_tells_clean_from_findings_from_bad_input(report, scenario):
    scenario('sb.metric("x", 1)', "all/a.lua")
    scenario(SHARED_KEY, "all/b.lua")
    scenario("\nlocal x = 1\nerror('planted')", "all/c.lua")

    suites = ElementTree.fromstring(report("junit", "all", status=2))
    counts = [[suite.get(name) for name in ("name", "failures", "errors")] for suite in suites]
    assert counts == [["all/a.lua", "0", "0"], ["all/b.lua", "1", "0"], ["all/c.lua", "0", "1"]]
    assert suites.get("tests") == str(len(suites.findall("*/testcase")))
    assert suites.find(".//testcase[failure]").get("line") == "4"
    assert "local noise" in suites.find(".//failure").text
    assert suites.find(".//error").get("message") == "all/c.lua:2: planted"
    assert suites[0].find(".//skipped").get("message") == "left out by --vary"

    (invocation,) = sarif_run(report("sarif", "all", status=2))["invocations"]
    assert invocation["executionSuccessful"] is False
    assert {note["level"] for note in invocation["toolExecutionNotifications"]} >= {"error", "note"}

    summary = markdown_tree(report("markdown", "all", status=2))
    assert [text_of(title) for title in summary.iter("h2")] == [
        "all/b.lua: 1 error",
        "all/c.lua: incomplete",
        "all/a.lua: clean",
    ]
    page = Page(report("html", "all", status=2)).root
    for tree in (summary, page):
        assert "Bad input" in text_of(tree.find(".//h1"))
        assert "3 targets: 1 clean, 1 with findings, 1 incomplete" in text_of(tree)
        assert "all/c.lua:2: planted" in text_of(tree)
    assert [link.get("href") for link in page.iter("a")] == ["#" + part.get("id") for part in page.iter("section")]


def test_a_run_that_timed_out_is_never_shown_as_passed(report, scenario):
    arguments = (scenario("while true do end"), "--timeout", "0.1")
    assert ElementTree.fromstring(report("junit", *arguments, status=3)).find(".//error").get("type") == "incomplete"
    assert report("markdown", *arguments, status=3).startswith("# samebits: Incomplete")
    assert "<h1>Incomplete</h1>" in report("html", *arguments, status=3)


def test_a_job_summary_stays_within_a_mebibyte(report, scenario):
    for number in range(40):  # a message is cut at 16 kB, and escaping doubles it
        scenario("error(('_'):rep(200000))", f"all/{number}.lua")
    summary = report("markdown", "all", status=2)
    assert 1 << 19 < len(summary.encode()) < 1 << 20
    assert "No room for " in summary


def test_only_reports_of_audits_take_these_formats(samebits):
    assert "format" in samebits("explain", "--format", "sarif", status=2).stderr


def test_the_page_has_the_verdict_then_the_runs_then_the_finding_with_its_ranges(report, scenario):
    page = Page(report("html", scenario(SHARED_KEY), vary="rerun")).root
    parts = [having(page, name)[0] for name in ("verdict", "runs", "finding", "metric")]
    assert parts == [element for element in page.iter() if element in parts]
    assert text_of(page.find(".//h1")) == "Failed"
    assert text_of(having(page, "here")[0]) == "4  local noise = sb.random.normal({ 32 }, { key = key })"
    (overlap,) = having(page, "overlap")
    assert text_of(overlap.find("figcaption")) == "Both draws read blocks [0, 8) of one stream"
    first, second = (float(bar.get("width")) for bar in having(overlap, "read"))
    assert first == 8 * second
    assert text_of(having(page, "legend")[0]) == "runs 0 (baseline), 1 (rerun), with the same bits"
    assert not having(page, "parting") + having(page, "distance")


def heights(path):
    return [float(y) for y in re.findall(r"[ V]([-\d.]+)", path.get("d"))]


def test_ten_thousand_steps_in_chromium_light_and_dark(report, scenario, chromium, tmp_path):
    markup = report("html", scenario(DRIFTS), "--param", "steps=10000", vary="resume")
    assert len(markup) < 100_000
    assert not re.search(r"<script|<link|\bsrc=|url\(|@import|https?:", markup)

    def brightness(scheme):
        shot = tmp_path / f"{scheme}.png"
        options = (f"--blink-settings=preferredColorScheme={scheme}", f"--screenshot={shot}", "--dump-dom")
        page = Page(chromium(markup, *options)).root
        png = shot.read_bytes()
        corner = zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :], 4)[1:]
        return sum(corner) / 3, page

    (dark, _), (light, page) = brightness(0), brightness(1)
    assert dark < 40
    assert light > 215

    drifting, spike = having(page, "metric")
    assert "parts from run 0 at step 5002" in text_of(having(drifting, "legend")[0])
    assert len(having(having(drifting, "curves")[0], "curve")) == 2
    (growth,) = having(having(drifting, "distance")[0], "curve")
    assert heights(growth) == sorted(heights(growth), reverse=True)
    assert heights(growth)[0] - heights(growth)[-1] > 100
    (curve,) = having(spike, "curve")
    assert max(heights(curve)) - min(heights(curve)) > 100, "thinning lost the one step that stands out"


def test_values_at_the_ends_of_the_range_give_finite_pictures(report, scenario):
    path = scenario("""
        local wild = { 1.7e308, -1.7e308, 0 / 0, math.huge, 5e-324 }
        for step in sb.steps(5) do
          sb.metric("wild", sb.tensor(wild[step + 1], { dtype = "float64" }))
          sb.metric("never finite", 0 / 0)
          sb.metric("zero", sb.zeros({ 3 }))
          sb.metric("empty", sb.zeros({ 0 }))
          for i = 1, 5 do sb.metric("zz" .. step .. i, i) end
        end
    """)
    page = Page(report("html", path, status=0)).root
    for svg in page.iter("svg"):
        assert not re.search(
            "nan|inf", " ".join(value for part in svg for value in part.attrib.values()).replace("finite", "")
        )
    assert all(0 <= y <= 230 for curve in having(page, "curve") for y in heights(curve))
    assert "first not finite at step 2" in text_of(page)
    assert "Not drawn: 4 more metrics" in text_of(page)


def test_hostile_names_stay_text_on_the_terminal(hostile):
    text = hostile("text")
    assert SHOWN in text
    assert text.startswith(SHOWN_FILE + ":")
    assert not re.search(r"[\x00-\x09\x0b-\x1f\u202e]|^\s*# h", text, re.MULTILINE)


def test_a_hostile_file_name_adds_no_line_to_an_error(samebits, scenario):
    scenario("error('planted')", HOSTILE_FILE)
    assert samebits("audit", HOSTILE_FILE, status=2).stderr == f"samebits: error: {SHOWN_FILE}:1: planted\n"


def test_markdown_leaves_plain_names_as_they_are(report, scenario):
    assert "### error: seed-reuse at my_train.lua:4\n" in report("markdown", scenario(SHARED_KEY, "my_train.lua"))


def test_hostile_names_stay_text_in_junit(hostile):
    suites = ElementTree.fromstring(hostile("junit"))
    assert tags_of(suites) == {"testsuites", "testsuite", "testcase", "failure", "skipped", "system-out"}
    assert suites[0].get("name") == SHOWN_FILE
    assert SHOWN in suites.find(".//failure").text


def test_hostile_names_stay_text_in_sarif(hostile):
    (result,) = sarif_run(hostile("sarif"))["results"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert re.fullmatch(r"[\w.%-]+", uri, re.ASCII)
    assert unquote(uri, errors="surrogateescape") == HOSTILE_FILE
    message = result["message"]["text"]
    assert r"\[l\](0){{0}}" in message
    assert SHOWN in re.sub(r"\\(.)", r"\1", message).replace("{{", "{").replace("}}", "}")


def test_hostile_names_stay_text_in_markdown(hostile):
    summary = markdown_tree(hostile("markdown"))
    ours = "root h1 h2 h3 p ul li strong pre code details summary table thead tbody tr th td"
    assert tags_of(summary) == set(ours.split())
    assert [text_of(title) for title in summary.iter("h2")] == [SHOWN_FILE + ": 1 error"]
    assert SHOWN in text_of(summary)
    (source,) = summary.iter("code")
    assert source.text.endswith(f"-- ``` {MARKUP}\\x1b\n")


def test_hostile_names_stay_text_in_chromium(hostile, chromium):
    page = Page(chromium(hostile("html"), "--dump-dom")).root
    assert not tags_of(page) & {"img", "script", "a"}
    assert text_of(page.find(".//h2/span")) == SHOWN_FILE
    assert text_of(having(page, "metric")[0].find("h4")) == SHOWN
    assert SHOWN in text_of(having(page, "finding")[0])
    assert MARKUP in text_of(having(page, "here")[0])
