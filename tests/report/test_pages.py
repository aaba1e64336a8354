import json
import re
import shutil
import stat
import urllib.error
import urllib.request

import pytest

from tests.report.planted import comes_first, found_effects
from tests.support import cli, cli_json, start, without_ray, write_space
from tuner.config.recipe import SETTING_NAMES
from tuner.data.images import read_image
from tuner.report.charts import Axis
from tuner.system.errors import unknown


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
    assert not re.search(r"base64,|\.png", (tmp_path / "r.html").read_text())


def test_the_report_holds_no_frame_and_links_to_whole_ones_that_only_the_owner_can_read(small, data):
    page, folder = (small / "report.html").read_text(), small / "report-frames"
    links = [small / link for link in re.findall(r'<a href="([^"#]+)"', page)]
    assert "base64," not in page and set(links) == set(folder.iterdir()) and len(links) == 24
    assert {stat.S_IMODE(path.stat().st_mode) for path in (folder, *links)} == {0o700, 0o600}
    originals = {read_image(path).tobytes() for path in data.rglob("*.png")}
    assert all(read_image(link).tobytes() in originals for link in links if "output" not in link.name)


def test_frames_are_embedded_only_on_request_and_resume_does_not_bring_them_back(small):
    (small / "report-frames" / "mine.png").write_text("mine")
    cli("report", small, "--images")
    assert (small / "report.html").read_text().count("data:image/webp;") == 24
    cli("resume", small)
    assert "base64," not in (small / "report.html").read_text()
    cli("report", small, "--no-images")
    cli("resume", small)
    assert not re.search(r"base64,|\.png", (small / "report.html").read_text())
    assert [path.name for path in (small / "report-frames").iterdir()] == ["mine.png"]


def test_an_unfinished_sweep_has_a_report_without_a_verdict_or_test_scores(killed):
    cli("report", killed)
    page = (killed / "report.html").read_text()
    assert "<b>interrupted</b>" in page and "<polyline" in page
    assert "Test PSNR" not in page and "base64," not in page


@pytest.mark.parametrize("planted", ["phase1.lr", "phase1.batch_size"])
def test_the_setting_that_matters_comes_first(planted):
    assert sum(comes_first("quick", seed, planted) for seed in range(10)) >= 8


def test_pure_noise_rarely_shows_an_effect():
    assert sum(each.is_clear for seed in range(20) for each in found_effects("quick", seed).values()) <= 3


@pytest.mark.parametrize(("low", "high"), [(2e-3, 2e-2), (4e-3, 9e-3), (1e-6, 1), (0.95, 1.05)])
def test_a_log_axis_has_several_ticks(low, high):
    assert 3 <= len(Axis.around("x", [low, high], log=True).ticks()) <= 7


def test_a_champions_own_scores_and_its_recipes_mean_are_both_named(finished):
    found, page = cli_json("best", finished, "--json")["over"], (finished / "report.html").read_text()
    study = cli_json("status", finished, "--json")["studies"]["over"]
    assert study["champion_score"] == found["validation_ssim"] != study["champion_mean_score"]
    for text in (page, cli("best", finished).stdout):
        assert f"{found['scores']['over']['ssim']:.4f}" in text and "mean over 2 fresh seeds" in text
    card = page.partition('class="card"')[2].partition('class="card"')[0]
    assert f"<td>phase1.lr</td><td>{found['recipe']['phase1']['lr']:.5g}</td><td>0.0015</td>" in card
    assert page.count('<polyline class="champion"') == 3


def test_a_report_says_that_the_data_has_moved_and_takes_its_new_place(data, tmp_path):
    shutil.copytree(data, tmp_path / "old")
    space = write_space(tmp_path / "s.yaml", {"phase2.epochs": 0}, search={"loss.beta": [1]}, trials=1)
    with without_ray():
        cli("sweep", space, "--data", tmp_path / "old", "--out", out := tmp_path / "out", "--subsets", "over")
    (tmp_path / "old").rename(tmp_path / "new")
    assert "with --data" in cli("report", out).stderr
    assert "with --data" not in cli("report", out, "--data", tmp_path / "new").stderr
    assert len(list((out / "report-frames").iterdir())) == 12


def test_an_output_has_the_format_of_its_name_or_is_refused(small, tmp_path):
    for command in (["report"], ["trials"], ["export", "--subset", "over"]):
        assert "should end in" in cli(*command, small, "-o", tmp_path / "fig.pdf", code=2).stderr
    cli("trials", small, "-o", tmp_path / "t.tex")
    assert r"validation\_ssim & " in (tmp_path / "t.tex").read_text() and not (tmp_path / "fig.pdf").exists()


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("phase1.weight_decay", "Did you mean optimiser.weight_decay?"),
        ("phase2.epoch", "Did you mean phase2.epochs?"),
        ("phase1.momentum", "Choose from phase1.patch,"),
    ],
)
def test_only_a_close_name_is_suggested(typed, advice):
    assert advice in unknown("setting", typed, SETTING_NAMES)


def test_enhance_repeats_a_models_warnings(model, shared, tmp_path):
    card = json.loads((shutil.copytree(model, tmp_path / "m") / "model.json").read_text())
    (tmp_path / "m" / "model.json").write_text(json.dumps(card | {"notes": ["This model makes frames worse."]}))
    assert (
        "makes frames worse" in cli("enhance", tmp_path / "m", shared / "frames" / "0.png", tmp_path / "o.png").stderr
    )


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
