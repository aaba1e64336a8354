"""Finding pairs in a folder. One vocabulary of folder names covers every layout that is understood."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tuner.data.images import list_files
from tuner.data.pair import Fault, Listed, Split
from tuner.errors import InputError, counted, listing

_SPLITS: dict[Split, str] = {
    "train": "train|training|our485",
    "validation": "val|valid|validation",
    "test": "test|testing|eval|evaluation|eval15",
}
_FAULTS: dict[Fault, str] = {
    "over": "(real)?over(exp|exposed|exposure)?",
    "under": "(real)?under(exp|exposed|exposure)?|low",
}
_TARGETS = "(normal|gt|high|clean|target|groundtruth)(s|frames|images)?"
_INPUTS = "(over|under)exposed(frames|images)?|(exp|input|low|corrupted)(s|frames|images)?"
_MSEC = re.compile(r"(?P<stem>.+)_(?P<sign>n|p)\d+(\.\d+)?")

LAYOUTS = """These layouts are understood, in any letter case:
  Real-{Overexp,Underexp}/{train,validation,test}/{Overexposed or Underexposed,Normal_frames}/NAME  (Endo4IE)
  {Normal,Overexposed,Underexposed}/NAME
  {training,validation}/{exp_images,gt_images}/NAME
  {training,validation,testing}/{INPUT_IMAGES/STEM_N1.jpg,GT_IMAGES/STEM.jpg}  (MSEC)
  {our485,eval15}/{low,high}/NAME  (LOL)
  {train,test}/{corrupted,clean}/NAME  (CEC)
For anything else, pass a CSV file with the columns input,target[,subset][,split][,group]."""


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def split_named(name: str) -> Split | None:
    return next(
        (split for split, words in _SPLITS.items() if re.fullmatch(f"({words})(set|data|images|split)?", _word(name))),
        None,
    )


def fault_named(name: str) -> Fault | None:
    return next((f for f, words in _FAULTS.items() if re.fullmatch(f"({words})(frames|images)?", _word(name))), None)


@dataclass(frozen=True)
class _Place:
    """What a folder's path says about the images in it."""

    is_target: bool
    fault: Fault | None
    split: Split | None
    context: tuple[str, ...]
    """The rest of the path, on which an input's folder and its target's folder agree."""


def _place(folder: Path, root: Path) -> _Place | None:
    parts = folder.parts
    roles = [index for index, part in enumerate(parts) if re.fullmatch(f"{_TARGETS}|{_INPUTS}", _word(part))]
    if not roles:
        return None
    role = roles[-1]
    rest = parts[:role] + parts[role + 1 :]
    return _Place(
        is_target=bool(re.fullmatch(_TARGETS, _word(parts[role]))),
        fault=next(filter(None, map(fault_named, (parts[role], *reversed(rest), root.name))), None),
        split=next(filter(None, map(split_named, rest)), None),
        context=tuple(split_named(part) or part.lower() for part in rest),
    )


def _stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem).lower()


def find_pairs(root: Path) -> tuple[list[Listed], list[str]]:
    """The pairs below `root`, matched by name, and a note on each kind of file that was left out."""
    images = list_files(root)
    places = {folder: _place(folder, root.resolve()) for folder in {image.parent for image in images}}
    targets: dict[tuple[tuple[str, ...], str], list[Path]] = defaultdict(list)
    for image in images:
        if (place := places[image.parent]) and place.is_target:
            targets[place.context, _stem(image)].append(image)

    pairs = []
    for image in images:
        if (place := places[image.parent]) is None or place.is_target:
            continue
        fault, matches = place.fault, targets.get((place.context, _stem(image)))
        if not matches and (msec := _MSEC.fullmatch(_stem(image))):
            fault = "under" if msec["sign"] == "n" else "over"
            matches = targets.get((place.context, msec["stem"]))
        if matches:
            pairs.append(Listed(str(image), str(_only_target(root, image, matches)), fault, place.split))

    if not pairs:
        found = listing(sorted(f"{folder}/" for folder in places)) if places else "no images"
        raise InputError(f"{root}: no input has a target of the same name. Found: {found}\n{LAYOUTS}")
    return pairs, _odd_files(root, images, places, pairs)


def _only_target(root: Path, image: Path, matches: list[Path]) -> Path:
    exact = [match for match in matches if match.name == image.name]
    if len(best := exact or matches) > 1:
        raise InputError(f"{root / image} has {len(best)} possible targets: {listing(best)}\n{LAYOUTS}")
    return best[0]


def _odd_files(root: Path, images: list[Path], places: dict[Path, _Place | None], pairs: list[Listed]) -> list[str]:
    used = {name for pair in pairs for name in (pair.input, pair.target)}
    odd = defaultdict(list)
    for image in images:
        if str(image) not in used:
            odd[image.parent].append(image.name)
    notes = []
    for folder, names in odd.items():
        place = places[folder]
        why = "in a folder of unknown role" if not place else "with no input" if place.is_target else "with no target"
        if place and all(Path(name).stem.endswith("_0") for name in names):
            why += " (MSEC's _0 frames are neither over- nor underexposed)"
        notes.append(f"{root / folder}: left out {counted(len(names), 'image')} {why}: {listing(names)}")
    return notes
