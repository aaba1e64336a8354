"""Data as people really assemble it: each mistake is refused or left out by name."""

import shutil
import struct
import zipfile
import zlib
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.support import cli, cli_json, faulty, frame, save
from tuner.data.dataset import load_dataset
from tuner.data.demo import demo_tiles, write_demo_data

SPLITS = ["train"] * 12 + ["validation"] * 4 + ["test"] * 4


def pairs(root, sides=("Underexposed", "Normal"), splits=SPLITS, target=frame, fault="under"):
    for n, split in enumerate(splits):
        save(root / split / sides[0] / f"{n:02}.png", faulty(frame(n), fault))
        save(root / split / sides[1] / f"{n:02}.png", target(n))
    return root


def manifest(root, cells, columns="group"):
    pairs(root, splits=[""] * 20)
    rows = [f"Underexposed/{n:02}.png,Normal/{n:02}.png,{cells(n)}" for n in range(20)]
    (root / "pairs.csv").write_text("\n".join([f"input,target,{columns}", *rows]))
    return root / "pairs.csv"


def refusal(data):
    return cli("data", "check", data, code=2).stderr


def sizes(dataset):
    counts = Counter(pair.split for pair in dataset.pairs)
    return counts["train"], counts["validation"], counts["test"]


def number(pair):
    return int(pair.input.rpartition("/")[2][:-4])


def shot(scene, shift):
    return np.roll(frame(scene, 96, 128), shift, 1)


@pytest.mark.parametrize("quoted", [[7], [7, 12], [19]])
def test_a_stray_quote_is_refused_with_its_line(quoted, tmp_path):
    path = manifest(tmp_path, lambda n: '"' * (n in quoted) + f"patient {n // 5}")
    assert f"line {quoted[0] + 2}: a quote" in refusal(path)


def test_a_comment_may_span_lines_but_a_comma_outside_quotes_is_refused(tmp_path):
    assert len(load_dataset(manifest(tmp_path, lambda n: '"blurred, see 03.png\nchecked"', "comment")).pairs) == 20
    assert "line 2: it has more cells" in refusal(manifest(tmp_path, lambda n: f"Smith, {n // 5}"))


@pytest.mark.parametrize(("column", "value"), [("group", lambda n: f"p{n}"), ("split", SPLITS.__getitem__)])
def test_merged_cells_are_refused(column, value, tmp_path):
    path = manifest(tmp_path, lambda n: value(n) if n % 4 == 0 else "", column)
    assert f"some rows have a {column} and some have none: line 3, 4, 5, 7" in refusal(path)


def test_letter_case_and_spacing_make_no_new_group(tmp_path):
    spellings = ["Patient {}", "patient  {}", "PATIENT{}", "patient\u00a0{}", " patient {} "]
    dataset = load_dataset(manifest(tmp_path, lambda n: spellings[n % 5].format(n // 5)))
    assert len({(number(pair) // 5, pair.split) for pair in dataset.pairs}) == 4


@pytest.mark.parametrize("start", range(7))
def test_groups_are_chosen_to_fit_the_shares_and_the_note_gives_the_counts(start, tmp_path):
    dataset = load_dataset(manifest(tmp_path, lambda n: "video" if start <= n < start + 14 else f"p{n}"))
    assert sizes(dataset) == (15, 2, 3)
    assert "took 3 of the 20 training pairs" in dataset.notes[-2]
    assert sizes(dataset.with_extra_validation(0.2)) == (14, 3, 3)


def test_a_group_in_both_validation_and_test_is_reported(tmp_path):
    dataset = load_dataset(manifest(tmp_path, lambda n: f"{SPLITS[n]},p{15 if n == 16 else n}", "split,group"))
    assert "1 validation pair with a group also in test: Underexposed/15.png" in dataset.notes[-1]


def test_a_folder_for_each_patient_is_a_group(tmp_path):
    dataset = load_dataset(pairs(tmp_path, splits=[f"patient{n // 4}" for n in range(20)]))
    assert len({(number(pair) // 4, pair.split) for pair in dataset.pairs}) == 5


def test_near_copies_stay_on_one_side_of_a_split_that_is_taken(tmp_path):
    for n in range(40):
        save(tmp_path / "Underexposed" / f"{n}.png", shot(n // 4, n % 4) // 2)
        save(tmp_path / "Normal" / f"{n}.png", shot(n // 4, n % 4))
    dataset = load_dataset(tmp_path)
    assert len({(number(pair) // 4, pair.split) for pair in dataset.pairs}) == 10 and len(dataset.pairs) == 40


def test_one_long_shot_is_split_into_stretches_without_the_frames_between_them(tmp_path):
    wide = np.hstack([frame(n, 96, 128) for n in range(3)])
    for n in range(200):
        save(tmp_path / "Underexposed" / f"{n}.png", wide[:, n : n + 128] // 2)
        save(tmp_path / "Normal" / f"{n}.png", wide[:, n : n + 128])
    dataset = load_dataset(tmp_path)
    split_of = {number(pair): pair.split for pair in dataset.pairs}
    assert all(split_of.get(n + 1, split) == split for n, split in split_of.items())
    assert sizes(dataset)[0] > 120 and sizes(dataset)[2] == 30


def test_pairs_of_different_scenes_are_named_and_left_out(tmp_path):
    dataset = load_dataset(pairs(tmp_path, target=lambda n: frame({3: 4, 4: 3}.get(n, n))))
    assert sizes(dataset) == (10, 4, 4)
    assert "different scenes: train/Underexposed/03.png, train/Underexposed/04.png" in dataset.notes[0]


def test_no_pair_of_the_demo_is_left_out(tmp_path):
    write_demo_data(tmp_path)
    dataset = load_dataset(tmp_path)
    assert len(dataset.pairs) == 2 * len(demo_tiles()) and not dataset.notes


@pytest.mark.parametrize(("first", "shift"), [(0, 1), (2, -2), (7, 1)])
def test_names_that_are_shifted_are_refused(first, shift, tmp_path):
    assert "the names seem shifted" in refusal(pairs(tmp_path, target=lambda n: frame(n + shift * (first <= n < 12))))


def test_shifted_names_are_found_among_a_videos_similar_frames(tmp_path):
    for n in range(30):
        save(tmp_path / "Underexposed" / f"{n}.png", shot(0, 2 * n) // 2)
        save(tmp_path / "Normal" / f"{n}.png", shot(0, 2 * n + 2))
    assert "off by one" in refusal(tmp_path)


def test_unrelated_sides_and_equal_sides_are_refused(tmp_path):
    assert "different scenes" in refusal(pairs(tmp_path / "a", target=lambda n: frame(n + 50)))
    assert "equals its target" in refusal(pairs(tmp_path / "b", target=lambda n: faulty(frame(n), "under")))


@pytest.mark.parametrize("fault", ["over", "under"])
def test_swapped_folders_are_refused(fault, tmp_path):
    assert "probably swapped" in refusal(pairs(tmp_path, ("Normal", f"{fault}exposed"), fault=fault))


def test_swapped_columns_are_refused_and_one_swapped_pair_is_left_out(tmp_path):
    path = manifest(tmp_path, lambda n: "")
    save(tmp_path / "Underexposed" / "05.png", frame(5))
    save(tmp_path / "Normal" / "05.png", frame(5) // 2)
    assert "1 pair whose input and target seem swapped: Underexposed/05.png" in "".join(load_dataset(path).notes)
    path.write_text(path.read_text().replace("input,target", "target,input"))
    assert "columns seem swapped" in refusal(path)


def save_16_bit_colour(path, values):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", values.shape[1], values.shape[0], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b""))


@pytest.mark.parametrize("write", [save_16_bit_colour, lambda path, values: save(path, values[..., 0])])
@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_16_bit_files_that_use_only_their_low_bits_are_refused(bits, write, tmp_path):
    for path in list(pairs(tmp_path).rglob("*.png")):
        write(path, np.array(Image.open(path), np.uint16) << (bits - 8))
    result = cli("data", "check", tmp_path, code=0 if bits == 16 else 2)
    assert ("use only their low bits" in result.stderr) == (bits < 16)


def test_two_inputs_for_one_target_are_ambiguous(tmp_path):
    save(pairs(tmp_path) / "test" / "Underexposed" / "16.jpg", frame(40) // 2)
    assert "ambiguous" in refusal(tmp_path) and "16.jpg and test/Underexposed/16.png" in refusal(tmp_path)


def test_the_nearest_folder_names_the_split(tmp_path):
    pairs(tmp_path / "training_data")
    assert sizes(load_dataset(tmp_path)) == (12, 4, 4)


def test_eval_beside_test_is_validation(tmp_path):
    splits = [split.replace("validation", "eval") for split in SPLITS]
    for data in (pairs(tmp_path / "folders", splits=splits), manifest(tmp_path / "csv", splits.__getitem__, "split")):
        assert {number(pair) for pair in load_dataset(data).select("under", "validation")} == {12, 13, 14, 15}


def test_a_split_that_is_a_broken_link_or_an_empty_folder_is_not_taken_anew(tmp_path):
    shutil.rmtree(test := pairs(tmp_path) / "test")
    test.symlink_to("not-mounted")
    assert f"{test} is a link to not-mounted" in refusal(tmp_path)
    test.unlink()
    test.mkdir()
    assert f"{test} holds no files" in refusal(tmp_path)


def test_public_copies_of_endo4ie_and_lol_v2_are_read(tmp_path):
    expected = load_dataset(pairs(tmp_path / "clean")).fingerprint
    assert load_dataset(pairs(tmp_path / "ALL", ("UnNorm", "Norm"))).fingerprint == expected
    for path in list(pairs(tmp_path / "lol", ("Low", "Normal")).rglob("*.png")):
        path.rename(path.with_name(path.parent.name.lower() + path.name))
    assert load_dataset(tmp_path / "lol").fingerprint == expected


def test_archives_and_unknown_image_types_are_named_for_what_they_are(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("a.png", b"\xff\xfe")
    assert "is a zip archive. Unpack it" in refusal(tmp_path / "data.zip")
    assert "1 archive, to be unpacked: data.zip" in refusal(tmp_path)
    (pairs(tmp_path / "d") / "train" / "Normal" / "77.dcm").write_text("DICM")
    assert "1 file of an unknown image type (.dcm)" in cli("data", "check", tmp_path / "d").stderr


@pytest.mark.parametrize(("suffix", "size"), [(".bmp", (64, 48)), (".jpg", (64, 48)), (".png", (128, 96))])
def test_training_frames_that_were_saved_again_are_left_out_of_a_test(suffix, size, model, data, tmp_path):
    for path in data.glob("Real-Underexp/*/*/*.png"):
        (tmp_path / path.parent.name).mkdir(exist_ok=True)
        Image.open(path).resize(size).save(tmp_path / path.parent.name / (path.stem + suffix), quality=95)
    assert "Left out 16 pairs that the model saw" in cli("evaluate", model, "--data", tmp_path).stderr
    assert cli_json("evaluate", model, "--data", tmp_path, "--json")["under"]["images"] == 4


def test_a_folder_that_is_half_swapped_or_a_copy_of_its_targets_is_refused(tmp_path):
    pairs(tmp_path / "a")
    for n in range(6):
        save(tmp_path / "a" / "train" / "Underexposed" / f"{n:02}.png", frame(n))
        save(tmp_path / "a" / "train" / "Normal" / f"{n:02}.png", frame(n) // 2)
    assert "6 of 12 underexposed inputs are brighter" in refusal(tmp_path / "a")
    shutil.copytree(
        pairs(tmp_path / "b") / "test" / "Normal", tmp_path / "b" / "test" / "Underexposed", dirs_exist_ok=True
    )
    assert "test/Underexposed: every input equals its target" in refusal(tmp_path / "b")


def test_eval_is_validation_beside_a_test_of_other_patients(tmp_path):
    splits = [f"{split.replace('validation', 'eval')}/patient {n // 2}" for n, split in enumerate(SPLITS)]
    assert sizes(load_dataset(pairs(tmp_path, splits=splits))) == (12, 4, 4)


def test_a_hot_pixel_does_not_hide_12_bits_and_one_black_frame_does_not_suggest_them(tmp_path):
    for name, shift in (("low", 4), ("full", 8)):
        for path in list(pairs(tmp_path / name).rglob("*.png")):
            values = np.array(Image.open(path), np.uint16)[..., 0] << shift
            values[0, 0] = 65535
            save(path, values * np.uint16(name == "low" or path.stem != "03"))
    assert "use only their low bits" in refusal(tmp_path / "low")
    assert sizes(load_dataset(tmp_path / "full")) == (12, 4, 4)
