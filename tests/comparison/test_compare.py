import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy import stats
from skimage.color import deltaE_ciede2000, rgb2lab
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import tuner
from tests.support import TINY, cli, cli_json, frame, save
from tuner.data.images import read_image, upright_size
from tuner.search.intervals import between_runs

SHORT = [f"--set={key}={value}" for key, value in (TINY | {"phase2.epochs": 0}).items()]


@pytest.fixture
def outputs(dataset, tmp_path):
    """Another method's: the targets with some noise, in the inputs' folders."""
    random = np.random.default_rng(0)
    for pair in dataset.select("combined", "test"):
        noisy = read_image(dataset.folder / pair.target) + random.normal(0, 6, (48, 64, 3))
        save(tmp_path / "theirs" / pair.input, noisy.clip(0, 255).astype(np.uint8))
    return tmp_path / "theirs"


def by_scikit_image(folder, dataset, fault):
    def scores(pair):
        output, target = read_image(folder / pair.input), read_image(dataset.folder / pair.target)
        ssim = structural_similarity(target, output, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
        return peak_signal_noise_ratio(target, output), ssim, deltaE_ciede2000(rgb2lab(target), rgb2lab(output)).mean()

    return np.array([scores(pair) for pair in dataset.select(fault, "test")])


def test_scores_equal_scikit_images_on_saved_frames_and_the_interval_is_students(
    model, outputs, dataset, data, tmp_path
):
    cli("enhance", model, data, tmp_path / "ours")
    found = cli_json("compare", f"ours={model}", outputs, "--data", data, "--json")
    assert list(found) == ["input", "ours", "theirs"]
    for fault in ("over", "under"):
        folders = {"input": data, "ours": tmp_path / "ours", "theirs": outputs}
        expected = {name: by_scikit_image(folder, dataset, fault) for name, folder in folders.items()}
        for name, table in expected.items():
            scores = [found[name][fault][measure] for measure in ("psnr", "ssim", "delta_e")]
            assert scores == pytest.approx(table.mean(0), abs=2e-6, rel=1e-4)
        gain = found["theirs"][fault]["gain"]["ssim"]
        paired = stats.ttest_rel(expected["theirs"][:, 1], expected["ours"][:, 1]).confidence_interval()
        assert (gain["low"], gain["high"]) == pytest.approx(paired, abs=1e-5)
    ours = found["ours"]["over"]
    assert (
        "gain" not in ours and 4e5 < ours["parameters"] < 6e5 and ours["flops"] > 1e6 and ours["frames_per_second"] > 0
    )
    assert tuner.evaluate(model, data)["over"]["ssim"] == pytest.approx(ours["ssim"])


def test_baselines_are_fitted_on_the_training_split_alone(tmp_path):
    for number in range(12):
        split, exponent = ("train", 2) if number < 6 else ("validation", 3) if number < 9 else ("test", 3)
        save(tmp_path / split / "Normal" / f"{number}.png", frame(number))
        dark = (255 * (frame(number) / 255) ** exponent).round().astype(np.uint8)
        save(tmp_path / split / "Underexposed" / f"{number}.png", dark)
    found = tuner.compare(["gamma", "clahe"], tmp_path)
    assert float(found["gamma"]["under"]["fitted"].split()[-1]) == pytest.approx(0.5, abs=0.01)
    assert min(found[name]["under"]["psnr"] for name in ("gamma", "clahe")) > found["input"]["under"]["psnr"]


def test_missing_wrongly_sized_and_broken_outputs_are_all_named(outputs, dataset, data):
    gone, small, broken = (outputs / pair.input for pair in dataset.select("under", "test")[:3])
    gone.unlink()
    save(small, frame(0, 40, 64))
    broken.write_text("text")
    message = cli("compare", outputs, "--data", data, code=2).stderr
    assert f"{gone.name}: there is no file" in message and f"{broken.name}: not an image" in message
    assert f"{small.name}: it is 64 × 40, but its target is 64 × 48" in message


def test_outputs_may_have_other_extensions_and_folders_but_never_stand_for_two_inputs(outputs, dataset, data, tmp_path):
    for pair in dataset.select("combined", "test"):
        for folder in (f"by fault/{pair.fault}", *["flat"] * (pair.fault == "under")):
            path = tmp_path / folder / (outputs / pair.input).with_suffix(".BMP").name
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.open(outputs / pair.input).save(path)
    found = tuner.compare([outputs, tmp_path / "by fault", tmp_path / "flat"], data, subsets="under")
    assert len({found[name]["under"]["psnr"] for name in ("theirs", "by fault", "flat")}) == 1
    assert "could be the output of" in cli("compare", tmp_path / "flat", "--data", data, code=2).stderr


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
def test_a_turned_files_size_is_that_of_its_pixels(suffix, tmp_path):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(frame(0)).save(path := tmp_path / f"turned{suffix}", exif=exif)
    assert upright_size(path) == read_image(path).shape[:2] == (64, 48)


def test_names_stay_text_in_every_format(outputs, data, tmp_path):
    name = r"@a_b & 5% |\input{x} <i>"
    for suffix in ("md", "tex", "csv"):
        files = ["-o", tmp_path / f"t.{suffix}", "--per-image", tmp_path / "each.csv", "--figure", tmp_path / "f.png"]
        cli("compare", "gamma", f"{name}={outputs}", "--data", data, "--subsets", "under,combined", *files)
    assert (
        r"@a\_b \& 5\% \textbar{}\textbackslash{}input\{x\} \textless{}i\textgreater{} & "
        in (tmp_path / "t.tex").read_text()
    )
    assert r"| @a\_b \& 5% \|\\input{x} \<i\> |" in (tmp_path / "t.md").read_text()
    means, each = (list(csv.DictReader((tmp_path / file).read_text().splitlines())) for file in ("t.csv", "each.csv"))
    assert means[-1]["method"] == each[-1]["method"] == f"'{name}" and len(each) == 3 * (4 + 8)
    assert float(means[-1]["ssim"]) == pytest.approx(np.mean([float(row["ssim"]) for row in each[-8:]]))
    assert ".md, .tex, .csv" in cli("compare", "gamma", "--data", data, "-o", tmp_path / "t.pdf", code=2).stderr


def test_the_figure_keeps_every_pixel_and_never_replaces_a_frame(outputs, dataset, data, tmp_path):
    for _ in range(2):
        cli("compare", outputs, "--data", data, "--subsets", "under", "--figure", tmp_path / "f.png")
    sheet = read_image(tmp_path / "f.png")
    windows = np.lib.stride_tricks.sliding_window_view(sheet, (48, 64, 3))[:, :, 0]
    frames = [read_image(outputs / pair.input) for pair in dataset.select("under", "test")]
    found = [(windows[(windows[:, :, 0] == each[0]).all((2, 3))] == each).all((1, 2, 3)).any() for each in frames]
    assert sum(found) == 2
    taken = outputs / dataset.pairs[-1].input
    save(taken, frame(0))
    assert "not replaced" in cli("compare", "gamma", "--data", data, "--figure", taken, code=2).stderr


def test_a_sweep_gives_each_fault_its_own_champion_as_two_entries_of_one_name_do(small, data):
    parts = [f"both={small / 'champions' / fault}" for fault in ("over", "under")]
    found = cli_json("compare", small, *parts, small / "champions" / "over", "--data", data, "--json")
    for fault, champion in cli_json("best", small, "--json").items():
        assert (
            found["both"][fault]["ssim"]
            == found["sweep"][fault]["ssim"]
            == pytest.approx(champion["scores"][fault]["ssim"])
        )
    assert list(found["sweep/over"]) == ["over"]
    assert "Two entries are called sweep" in cli("compare", small, small, "--data", data, code=2).stderr


def test_frames_that_one_model_has_seen_are_left_out_for_every_entry(model, data, tmp_path):
    shutil.copytree(data / "Real-Underexp", copy := tmp_path / "data")
    for side in (copy / "train").iterdir():
        shutil.move(min(side.iterdir()), copy / "test" / side.name)
    result = cli("compare", model, "gamma", "--data", copy, "--json")
    assert "Left out 1 pair" in result.stderr
    assert {row["under"]["images"] for row in json.loads(result.stdout).values()} == {4}


def test_seeds_are_one_entry_and_their_folder_can_be_read_like_a_sweep(data, tmp_path):
    train = ["train", "compact", "--data", data, "--subset", "under", *SHORT, "--out", out := tmp_path / "seeds"]
    first = cli_json(*train, "--seeds", 2, "--json")["seeds"]
    seeds = cli_json(*train, "--seeds", 3, "--json")["seeds"]
    values = [seed["scores"]["under"]["ssim"] for seed in seeds]
    assert seeds[:2] == first and len(set(values)) == 3
    found = cli_json("compare", out, "--data", data, "--json")["seeds"]["under"]
    assert (found["seeds"], found["ssim"], found["sd"]["ssim"]) == pytest.approx(
        (3, np.mean(values), np.std(values, ddof=1))
    )
    assert "differs in loss.beta" in cli(*train, "--seeds", 4, "--set", "loss.beta=9", code=2).stderr
    assert "already holds files" in cli(*train, code=2).stderr
    assert "seed-0" in cli("evaluate", out, "--data", data, code=2).stderr

    assert [(row["seed"], row["epoch"]) for row in cli_json("trials", out, "--epochs", "--format", "json")][2:4] == [
        (0, 3),
        (1, 1),
    ]
    assert cli_json("status", out, "--json")["state"] == "finished"
    assert "--data" in cli("report", out).stderr and (out / "report.html").read_text().count("<polyline") == 6
    cli("report", out / "seed-1", "--data", data)
    assert len(list((out / "seed-1" / "report-frames").iterdir())) == 12
    for name in ("model.json", "model.safetensors"):
        (out / "seed-2" / name).unlink()
    assert "Interrupted" in cli("status", out).stdout
    assert "seed-2" in cli("compare", out, "--data", data, code=2).stderr


@pytest.mark.parametrize("seeds", [(3, 3), (2, 5), (4, 2)])
def test_the_interval_holds_its_level_whatever_the_numbers_of_seeds(seeds):
    random, groups = np.random.default_rng(0), {"over": range(20)}

    def runs(count):
        return {"over": random.normal(size=(count, 1)) + 2 * random.normal(size=20)}

    gains = [between_runs(*map(runs, seeds), groups, 0.95) for _ in range(600)]
    assert np.mean([gain.low <= 0 <= gain.high for gain in gains]) >= 0.93


def test_another_patients_output_never_stands_in_for_a_missing_one(tmp_path):
    rows = ["input,target,subset,split"]
    for number, split in enumerate(["train", "train", "validation", "test", "test"]):
        save(tmp_path / f"p{number}" / "dark" / "1.png", frame(number) // 2)
        save(tmp_path / f"p{number}" / "good" / "1.png", frame(number))
        rows.append(f"p{number}/dark/1.png,p{number}/good/1.png,under,{split}")
    (manifest := tmp_path / "pairs.csv").write_text("\n".join(rows[:-1]))
    save(tmp_path / "theirs" / "p0" / "1.png", frame(0))
    assert "it has no output" in cli("compare", tmp_path / "theirs", "--data", manifest, code=2).stderr
    manifest.write_text("\n".join(rows))
    for number in (3, 4):
        save(tmp_path / "theirs" / f"p{number}" / "1.png", frame(number))
    assert cli_json("compare", tmp_path / "theirs", "--data", manifest, "--json")["theirs"]["under"]["psnr"] == 100
