import shutil

import pytest

from tests.support import cli, cli_json, faulty, frame, save
from tuner.data.dataset import load_dataset

SPLITS = ["train"] * 6 + ["validation"] * 2 + ["test"] * 2
PAIRS = [
    (fault, split, 10 * index + n) for index, fault in enumerate(("over", "under")) for n, split in enumerate(SPLITS)
]
LONG = {"train": "training", "validation": "validation", "test": "testing"}


def build(root, place):
    """`place` gives the paths of a pair's input and target."""
    for fault, split, n in PAIRS:
        source, target = place(fault, split, n)
        save(root / source, faulty(frame(n), fault))
        save(root / target, frame(n))
    return root


def endo4ie(fault, split, n):
    base = f"Real-{fault.title()}exp/{split}"
    return f"{base}/{fault.title()}exposed/{n}.jpg", f"{base}/Normal_frames/{n}.jpg"


def untidy(fault, split, n):
    base = f"copy/real_{fault}exposed/{split.replace('validation', 'val' if fault == 'over' else 'Valid').upper()}"
    return f"{base}/{fault}exposed/Frame {n}.PNG", f"{base}/normal_frames/frame {n}.jpg"


def msec(fault, split, n):
    suffix = "P1.5" if fault == "over" else "N1"
    return f"{LONG[split]}/INPUT_IMAGES/a{n}-x_1_{suffix}.JPG", f"{LONG[split]}/GT_IMAGES/a{n}-x_1.jpg"


def authors(fault, split, n):
    return f"{LONG[split]}/exp_images/{n}.png", f"{LONG[split]}/gt_images/{n}.png"


def with_suffixes(fault, split, n):
    return f"{split}_set/input/{n}.png", f"{split}_set/gt/{n}.png"


def cec(fault, split, n):
    return f"{split}/corrupted/{n}.png", f"{split}/clean/{n}.png"


@pytest.fixture
def clean(tmp_path):
    return build(tmp_path / "clean", endo4ie)


@pytest.mark.parametrize("layout", [untidy, msec, authors, cec, with_suffixes])
def test_every_layout_gives_the_pairs_of_the_clean_one(layout, clean, tmp_path):
    root = build(tmp_path / "other", layout)
    for folder in {path.parent for path in root.rglob("*")}:
        for litter in (".DS_Store", "._0.jpg", "Thumbs.db"):
            (folder / litter).write_bytes(b"junk")
    (root / "loop").symlink_to(root)
    dataset = load_dataset(root)
    assert dataset.fingerprint == load_dataset(clean).fingerprint
    assert not any("left out" in note for note in dataset.notes)


def test_lol_is_underexposed_and_keeps_its_test_split(tmp_path):
    root = build(
        tmp_path,
        lambda f, s, n: [f"{'eval15' if s == 'test' else 'our485'}/{side}/{n}.png" for side in ("low", "high")],
    )
    counts = cli_json("data", "check", root, "--json")
    assert list(counts) == ["under"]
    assert [counts["under"][split] for split in ("train", "validation", "test")] == [14, 2, 4]


def test_a_flat_folder_gets_splits_that_keep_a_shared_target_on_one_side(tmp_path):
    for n in range(30):
        save(tmp_path / "Normal" / f"{n}.png", frame(n))
        for fault in ("over", "under"):
            save(tmp_path / f"{fault.title()}exposed" / f"{n}.png", faulty(frame(n), fault))
    dataset = load_dataset(tmp_path)
    assert len({(pair.target, pair.split) for pair in dataset.pairs}) == 30
    assert [len(dataset.select("under", split)) for split in ("train", "validation", "test")] == [23, 3, 4]
    assert dataset.pairs == load_dataset(tmp_path).pairs
    assert "No validation split" in cli("data", "check", tmp_path).stderr


def test_pairs_are_matched_by_name_and_odd_files_are_named(clean):
    (clean / endo4ie("over", "train", 1)[1]).unlink()
    (clean / endo4ie("under", "train", 12)[0]).unlink()
    notes = cli("data", "check", clean).stderr
    assert "with no target: 1.jpg" in notes
    assert "with no input: 12.jpg" in notes
    pairs = load_dataset(clean).pairs
    assert len(pairs) == 18
    assert all(pair.input.rpartition("/")[2] == pair.target.rpartition("/")[2] for pair in pairs)


def test_an_unknown_layout_shows_what_was_found_and_what_is_understood(tmp_path):
    save(tmp_path / "before" / "a.png", frame(0))
    save(tmp_path / "after" / "a.png", frame(0))
    message = cli("data", "check", tmp_path, code=2).stderr
    assert all(part in message for part in ("after/", "before/", "Endo4IE", "input,target"))


def test_two_possible_targets_are_not_chosen_between(clean):
    target = clean / endo4ie("over", "train", 1)[1]
    shutil.copy(target, target.with_suffix(".png"))
    target.rename(target.with_suffix(".bmp"))
    assert "2 possible targets" in cli("data", "check", clean, code=2).stderr


def manifest_rows():
    return [["input", "target", "subset", "split"], *([*endo4ie(f, s, n), f, s] for f, s, n in PAIRS)]


def as_text(rows, separator=",", ending="\n"):
    return "".join(separator.join(row) + ending for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        as_text(manifest_rows()).encode(),
        as_text([*manifest_rows(), [""] * 4, []], ";", "\r\n").replace("/", "\\").encode("utf-8-sig"),
        as_text([["My pairs"], [], *manifest_rows()], "\t").encode(),
        as_text([[f'"{cell}"' for cell in row[::-1]] for row in manifest_rows()], ", ")
        .replace("input", "Input")
        .encode(),
        as_text([row[:2] + row[3:] for row in manifest_rows()]).encode(),
    ],
    ids=["clean", "spreadsheet", "title and tabs", "quoted and reordered", "no subset"],
)
def test_a_manifest_as_spreadsheets_save_it_equals_the_folder(content, clean):
    (clean / "pairs.csv").write_bytes(content)
    assert load_dataset(clean / "pairs.csv").fingerprint == load_dataset(clean).fingerprint


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",test\n", ",tset\n", "line 10: unknown split 'tset'. Did you mean test?"),
        ("input,", "source,", "no header row"),
        ("exposed/3.jpg", "exposed/33.jpg", "33.jpg"),
        (",split", ",input", "one column named input"),
    ],
)
def test_a_faulty_manifest_names_the_cause(old, new, message, clean):
    (clean / "pairs.csv").write_text(as_text(manifest_rows()).replace(old, new))
    assert message in cli("data", "check", clean / "pairs.csv", code=2).stderr


def test_a_group_stays_on_one_side_of_any_split_that_is_taken(clean):
    rows = [["input", "target", "group"], *([*endo4ie(f, s, n), f"patient {n % 5}"] for f, s, n in PAIRS)]
    (clean / "pairs.csv").write_text(as_text(rows))
    dataset = load_dataset(clean / "pairs.csv")
    wider = dataset.with_extra_validation(0.3)
    for pairs in (dataset.pairs, wider.pairs):
        assert len({(int(pair.input.rpartition("/")[2][:-4]) % 5, pair.split) for pair in pairs}) == 5
    assert len(wider.select("over", "validation")) > len(dataset.select("over", "validation"))
    assert wider.select("combined", "test") == dataset.select("combined", "test")


def test_a_frame_that_is_held_out_too_leaves_training_and_near_copies_are_reported(clean):
    for n, pixels in ((90, frame(18)), (91, frame(6) + 2)):  # From the other subset's test split, and from validation.
        source, target = endo4ie("over", "train", n)
        save(clean / source, faulty(pixels, "over"))
        save(clean / target, pixels)
    result = cli("data", "check", clean, "--json")
    leak, near = result.stderr.splitlines()
    assert "Left out 1 train pair" in leak and "90.jpg" in leak
    assert "in 1 train pair" in near and "91.jpg ~ Real-Overexp/validation/Normal_frames/6.jpg" in near
    assert '"train": 7' in result.stdout


def test_every_unreadable_file_and_unequal_pair_is_named_at_once(clean, tmp_path):
    for n in (0, 1):
        path = clean / endo4ie("over", "train", n)[0]
        path.write_bytes(path.read_bytes()[: 200 * n])
    save(clean / endo4ie("over", "train", 2)[1], frame(2, 40, 40))
    message = cli("sweep", "quick", "--data", clean, "--out", tmp_path / "out", code=2).stderr
    assert all(part in message for part in ("0.jpg", "1.jpg", "2.jpg: it is 64 × 48, but its target is 40 × 40"))
    assert not (tmp_path / "out").exists()
