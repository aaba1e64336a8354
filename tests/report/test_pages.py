import json
import os
import re
import shutil
import stat
import subprocess
import urllib.error
import urllib.request

import pytest

from tests.search.made_up import RATE, SHORT, problems, swept
from tests.support import cli, needs, start
from tuner.config.space_file import load_space
from tuner.data.images import read_image
from tuner.report.influence import influences
from tuner.search.events import Limits

CLICK = """<script>
for (const th of document.querySelectorAll('#trials th')) if (th.textContent == 'validation_ssim') th.click()
onload = () => console.log('heard', [...document.images].every(each => each.naturalWidth == 64))
</script>"""


def test_the_report_tells_its_story_in_order_and_users_text_stays_text(finished):
    page = (finished / "report.html").read_text()
    assert re.findall(r'<h2 id="(\w+)"', page) == [
        "verdict",
        "frames",
        "curves",
        "cost",
        "settings",
        "all",
        "reproduce",
    ]
    for part in (
        "uncorrected input",
        "reference, combined",
        "Typical",
        "Worst",
        ">phase 2<",
        "forks here",
        "<b>finished</b>",
    ):
        assert part in page
    assert "$(x) &lt;b&gt;" in page and "$(x) <b>" not in page


def test_a_report_for_sharing_has_no_frames_and_no_file_names(finished, tmp_path):
    cli("report", finished, "--no-images", "-o", tmp_path / "r.html")
    assert not re.search(r"data:image|\.png", (tmp_path / "r.html").read_text())


def test_the_report_holds_no_frame_and_links_to_whole_ones_that_only_the_owner_can_read(small, data):
    page, folder = (small / "report.html").read_text(), small / "report-frames"
    links = [small / link for link in re.findall(r'<a href="([^"#]+)"', page)]
    assert "data:image" not in page and set(links) == set(folder.iterdir()) and len(links) == 24
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *links)} == {0o700, 0o600}
    originals = {read_image(path).tobytes() for path in data.rglob("*.png")}
    assert all(read_image(link).tobytes() in originals for link in links if "output" not in link.name)


def test_frames_are_embedded_only_on_request_and_resume_does_not_bring_them_back(small):
    (small / "report-frames" / "mine.png").write_text("mine")
    cli("report", small, "--images")
    assert (small / "report.html").read_text().count("data:image/jpeg") == 24
    cli("resume", small)
    assert "data:image" not in (small / "report.html").read_text()
    cli("report", small, "--no-images")
    cli("resume", small)
    assert not re.search(r"data:image|\.png", (small / "report.html").read_text())
    assert [path.name for path in (small / "report-frames").iterdir()] == ["mine.png"]


def test_an_unfinished_sweep_has_a_report_without_a_verdict_or_test_scores(killed):
    cli("report", killed)
    page = (killed / "report.html").read_text()
    assert "<b>interrupted</b>" in page and "<polyline" in page
    assert "Test PSNR" not in page and "data:image" not in page


def test_in_a_browser_the_report_fetches_nothing_logs_nothing_and_sorts(finished, tmp_path):
    needs(shutil.which("chromium"), "Chromium")
    cli("report", finished, "-o", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert {value[:9] for value in re.findall(r'(?:src|href)="([^"#][^"]*)"', page)} == {"data:,", "r-frames/"}
    (tmp_path / "r.html").write_text(
        page.replace(
            "</body>",
            CLICK + "</body>",
        )
    )
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    quiet += [
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *["--no-sandbox"] * (not os.geteuid()),
    ]
    command = [
        "chromium",
        "--headless",
        *quiet,
        f"--user-data-dir={tmp_path}/profile",
        "--enable-logging=stderr",
        "--dump-dom",
    ]
    result = subprocess.run([*command, (tmp_path / "r.html").as_uri()], capture_output=True, text=True, timeout=120)
    # The page's policy turns any request into a console error.
    (message,) = re.findall(r"CONSOLE.*", result.stderr)
    assert "heard true" in message
    table = result.stdout.partition('id="trials"')[2].partition("</table>")[0]
    column = re.findall(r"<button>(.*?)<", table).index("validation_ssim")
    scores = [float(re.findall(r"<td>(.*?)</td>", row)[column]) for row in table.split("<tr>")[2:]]
    assert len(scores) >= 24 and scores == sorted(scores, reverse=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_setting_that_matters_comes_first(seed, tmp_path):
    study = swept(problems(tmp_path, recipe=SHORT | {"seed": seed}, search=RATE), Limits(30)).state.studies["over"]
    best = max(study.trials, key=lambda trial: trial.score)
    first, second = influences(study, load_space(tmp_path / "space.yaml").search, best)
    assert first.setting == "phase1.lr" and first.importance > second.importance


def test_the_dashboard_shows_the_sweep_only_to_the_holder_of_its_token_and_cannot_write(finished):
    before = (finished / "journal.log").read_bytes()
    server = start("dashboard", finished, "--port", 0)
    address, url = re.search(r"(http://127\.0\.0\.1:\d+/)\?token=\w{32,}", server.stdout.readline()).group(0, 1)
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()).open
    for stranger in (url, f"{url}api/studies", f"{url}api/studies?token=guess"):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            fetch(stranger)
    fetch(address)
    studies = json.load(fetch(f"{url}api/studies"))["study_summaries"]
    assert [study["study_name"] for study in studies] == ["over", "under", "combined"]
    assert len(json.load(fetch(f"{url}api/studies/0"))["trials"]) >= 8
    for change in ({"method": "DELETE"}, {"headers": {"Host": "elsewhere.invalid"}}):
        with pytest.raises(urllib.error.HTTPError, match="403"):
            fetch(urllib.request.Request(f"{url}api/studies/0", **change))
    server.terminate()
    server.communicate()
    assert (finished / "journal.log").read_bytes() == before
