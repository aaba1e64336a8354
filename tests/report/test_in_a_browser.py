import json
import re
import unicodedata
import urllib.request
from xml.etree import ElementTree

import pypdf
import pytest

from tests.report.browser import answer, chromium
from tests.support import cli, cli_json, start

USING_THE_PAGE = """
const click = (each) => each.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true}));
const marked = () => all(".selected").map((each) => [each.tagName.toLowerCase(), each.dataset.trial]);
const seen = {};
const heading = all("#trials th").find((each) => each.textContent == "validation_ssim");
click(heading);
seen.sorted = all("#trials tbody tr").map((row) => Number(row.cells[heading.cellIndex].textContent));
click(all("polyline[data-trial=under-0]")[0]);
seen.byCurve = marked();
click(all("tr[data-trial=over-1]")[0]);
seen.byRow = marked();
seen.bar = all("#selection")[0].innerText;
all("#subset")[0].value = "under";
document.dispatchEvent(new Event("input"));
seen.subsets = all("#trials tbody tr").filter((row) => !row.hidden).map((row) => row.cells[0].textContent);
const box = table.parentNode;
box.scrollLeft = 300;
seen.kept = [box.scrollLeft, table.rows[0].cells[0].getBoundingClientRect().left - box.getBoundingClientRect().left];
seen.frames = [];
for (const target of [all(".triple img")[0], all("#viewer img")[0], all("[data-form]")[2]]) {
  click(target);
  const picture = all("#viewer img")[0];
  await new Promise((done) => (picture.complete ? done() : (picture.onload = done)));
  seen.frames.push([picture.src.split("-").pop(), picture.clientWidth, picture.clientHeight]);
}
seen.svg = encodeURIComponent(standalone(all(".chart > svg")[0]));
seen.overflow = document.documentElement.scrollWidth - innerWidth;
return seen;
"""


def test_the_page_fetches_nothing_and_its_table_charts_and_frames_answer_clicks(finished, tmp_path):
    cli("report", finished, "-o", page := tmp_path / "r.html")
    assert {value[:9] for value in re.findall(r'(?:src|href)="([^"#][^"]*)"', page.read_text())} == {
        "data:,",
        "r-frames/",
    }
    seen = answer(page, USING_THE_PAGE)
    assert len(seen["sorted"]) >= 24 and seen["sorted"] == sorted(seen["sorted"], reverse=True)
    for marks, key in ((seen["byCurve"], "under-0"), (seen["byRow"], "over-1")):
        assert {trial for _, trial in marks} == {key} and {"tr", "polyline", "circle"} <= {tag for tag, _ in marks}
    assert "proposal" in seen["bar"] and set(seen["subsets"]) == {"under"}
    assert seen["kept"] == [300, 0] and seen["overflow"] <= 0
    assert seen["frames"] == [[f"{form}.png", 64, 48] for form in ("input", "output", "target")]
    lines = ElementTree.fromstring(urllib.parse.unquote(seen["svg"])).findall(".//{*}polyline")
    assert lines and all(line.get("fill") == "none" and line.get("stroke").startswith("rgb") for line in lines)


def test_the_printed_page_has_every_trial_setting_and_recipe(finished, tmp_path):
    cli("report", finished, "-o", page := tmp_path / "r.html")
    chromium(tmp_path / "profile", f"--print-to-pdf={tmp_path / 'r.pdf'}", page.as_uri())
    text = re.sub(r"\s", "", "".join(each.extract_text() for each in pypdf.PdfReader(tmp_path / "r.pdf").pages))
    text = unicodedata.normalize("NFKC", text)  # The font joins f and i.
    for row in cli_json("trials", finished, "--finals", "--format", "json"):
        assert f"{row['subset']}{row['trial']}{row['role']}" in text and f"{row['loss.delta']:.5g}" in text
    assert text.count("Fromthestart") == 3 and text.count("quarter_turns:false") >= 4


@pytest.mark.parametrize("sweep", ["finished", "killed"])
def test_the_dashboard_agrees_with_trials_and_best(sweep, request, tmp_path):
    folder = request.getfixturevalue(sweep)
    server = start("dashboard", folder, "--port", 0)
    url, token = re.search(r"(http://127\.0\.0\.1:\d+/)(\?token=\w+)", server.stdout.readline()).groups()
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    study = json.load(fetch(f"{url}api/studies/0{token}"))
    rows = cli_json("trials", folder, "--subset", "over", "--format", "json")
    states = {"complete": "Complete", "pruned": "Pruned", "paused": "Waiting"}
    assert [trial["state"] for trial in study["trials"]] == [states[row["state"]] for row in rows]
    for trial, row in zip(study["trials"], rows):
        assert row["state"] == "paused" or trial["values"] == [row["validation_ssim"]]
        assert {p["name"]: float(p["param_external_value"]) for p in trial["params"]}["loss.delta"] == row["loss.delta"]
    if sweep == "finished":
        assert [trial["number"] for trial in study["best_trials"]] == [
            cli_json("best", folder, "--json")["over"]["trial"]
        ]
        page = f"{url}dashboard/studies/0/trials{token}"
        shown = chromium(tmp_path, "--window-size=1400,2000", "--virtual-time-budget=8000", "--dump-dom", page).stdout
        assert shown.count(">Pruned<") >= sum(row["state"] == "pruned" for row in rows) > 0 and ">Running<" not in shown
    server.terminate()
    server.communicate()
