"""Finding the pairs in a folder."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.data.images import list_files
from tuner.data.kinds import IMAGE_SUFFIXES
from tuner.data.names import Role, fault_named, names_a_test, role_named, split_named, without_role
from tuner.data.pair import SPLITS, Fault, Listed, Split
from tuner.system.errors import InputError, counted, listing

_MSEC = re.compile(r"(?P<stem>.+)_(?P<sign>n|p)\d+(\.\d+)?")
_FOLDERS_FOR_GROUPS = 5
"""Fewer subfolders than this are more likely sources or cameras than patients."""
_ARCHIVES = frozenset({".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar"})
_LITTER = frozenset({"thumbs.db", "desktop.ini"})

LAYOUTS = """These layouts are understood, in any letter case:
  Real-{Overexp,Underexp}/{train,validation,test}/{Overexposed or Underexposed,Normal_frames}/NAME  (Endo4IE)
  {Normal,Overexposed,Underexposed}/NAME
  {train,test}/{UnNorm,Norm}/NAME
  {training,validation}/{exp_images,gt_images}/NAME
  {training,validation,testing}/{INPUT_IMAGES/STEM_N1.jpg,GT_IMAGES/STEM.jpg}  (MSEC)
  {our485,eval15}/{low,high}/NAME, and {Train,Test}/{Low/lowNAME,Normal/normalNAME}  (LOL)
  {train,test}/{corrupted,clean}/NAME  (CEC)
For anything else, pass a CSV file with the columns input,target[,subset][,split][,group]."""


@dataclass(frozen=True)
class _Place:
    """What a folder's path says about the images in it."""

    role: Role
    fault: Fault | None
    split_name: str
    others: tuple[str, ...]
    """The parts of the path that name neither its role nor its split."""
    above_split: tuple[str, ...]
    split: Split | None = None

    @property
    def context(self) -> tuple[object, ...]:
        """What an input's folder and its target's folder agree on."""
        return self.split, *self.others


def find_pairs(root: Path) -> tuple[list[Listed], list[str]]:
    """The pairs below `root`, matched by name, and a note on each kind of file that was left out."""
    files = [file for file in list_files(root) if file.name.lower() not in _LITTER]
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    others = [file for file in files if file.suffix.lower() not in IMAGE_SUFFIXES]
    _refuse_broken_links(root, others)
    places = _places({file.parent for file in files}, root.resolve())
    pairs = _matched(root, images, places)
    unknown_types = _unknown_types(root, others, places)
    if not pairs:
        found = listing(sorted({f"{image.parent}/" for image in images})) or "no images"
        problem = f"{root}: no input has a target of the same name. Found: {found}"
        raise InputError("\n".join([problem, *unknown_types, LAYOUTS]))
    _refuse_shared_stems(root, pairs)
    _refuse_empty_splits(root, places, pairs)
    return _grouped(pairs, places), [*_odd_images(root, images, places, pairs), *unknown_types]


def _places(folders: set[Path], root: Path) -> dict[Path, _Place]:
    """The folders that have a role."""
    places = {folder: place for folder in folders if (place := _place(folder, root))}
    with_a_test = {place.above_split for place in places.values() if names_a_test([place.split_name])}
    return {
        folder: replace(place, split=split_named(place.split_name, beside_test=place.above_split in with_a_test))
        for folder, place in places.items()
    }


def _place(folder: Path, root: Path) -> _Place | None:
    nearest_first = list(reversed(folder.parts))
    role_name = next(filter(role_named, nearest_first), "")
    if (role := role_named(role_name)) is None:
        return None
    nearest_first.remove(role_name)
    fault = next(filter(None, map(fault_named, (role_name, *nearest_first, root.name))), None)
    above_split: list[str] = []
    if split_name := next(filter(split_named, nearest_first), ""):
        above_split = nearest_first[nearest_first.index(split_name) + 1 :]
        nearest_first.remove(split_name)
    return _Place(role, fault, split_name, tuple(part.lower() for part in reversed(nearest_first)), tuple(above_split))


def _stem(path: Path) -> str:
    return unicodedata.normalize("NFC", path.stem).lower()


def _matched(root: Path, images: list[Path], places: dict[Path, _Place]) -> list[Listed]:
    inputs = []
    by_stem: dict[object, list[Path]] = defaultdict(list)
    by_bare_stem: dict[object, list[Path]] = defaultdict(list)
    for image in images:
        place = places.get(image.parent)
        if place and place.role == "target":
            by_stem[place.context, _stem(image)].append(image)
            by_bare_stem[place.context, without_role(_stem(image), "target")].append(image)
        elif place:
            inputs.append((image, place))

    pairs = []
    for image, place in inputs:
        fault, stem = place.fault, _stem(image)
        matches = by_stem.get((place.context, stem))
        if not matches and (msec := _MSEC.fullmatch(stem)):
            fault = "under" if msec["sign"] == "n" else "over"
            matches = by_stem.get((place.context, msec["stem"]))
        if matches := matches or by_bare_stem.get((place.context, without_role(stem, "input"))):
            pairs.append(Listed(str(image), str(_only_target(root, image, matches)), fault, place.split))
    return pairs


def _only_target(root: Path, image: Path, matches: list[Path]) -> Path:
    exact = [match for match in matches if match.name == image.name]
    if len(best := exact or matches) > 1:
        raise InputError(f"{root / image} has {len(best)} possible targets: {listing(best)}\n{LAYOUTS}")
    return best[0]


def _grouped(pairs: list[Listed], places: dict[Path, _Place]) -> list[Listed]:
    """Where the pairs lie in many subfolders, as they do with one for each patient, those are the groups."""
    groups = {str(folder): "/".join(_without_faults(place.others)) for folder, place in places.items()}
    of_pairs = [groups[pair.input.rpartition("/")[0]] for pair in pairs]
    by_fault = defaultdict(set)
    for pair, group in zip(pairs, of_pairs):
        by_fault[pair.fault].add(group)
    if len(set(of_pairs)) < _FOLDERS_FOR_GROUPS or min(map(len, by_fault.values())) < len(SPLITS):
        return pairs
    return [replace(pair, group=group or None) for pair, group in zip(pairs, of_pairs)]


def _without_faults(parts: tuple[str, ...]) -> list[str]:
    return ["".join(part.split()) for part in parts if not fault_named(part)]


def _refuse_broken_links(root: Path, files: list[Path]) -> None:
    """A link with no file type may stand for a folder of pairs."""
    for link in (root / file for file in files if not file.suffix[1:].isalpha() or split_named(file.stem)):
        if link.is_symlink() and not link.exists():
            raise InputError(f"{link} is a link to {link.readlink()}, which is not there. Mount it or remove the link.")


def _refuse_shared_stems(root: Path, pairs: list[Listed]) -> None:
    rivals = defaultdict(list)
    for pair in pairs:
        rivals[pair.target, pair.input.rpartition(".")[0].lower()].append(pair.input)
    if ambiguous := [" and ".join(inputs) for inputs in rivals.values() if len(inputs) > 1]:
        raise InputError(
            f"{root}: these inputs are ambiguous, since their names give them one target: {listing(ambiguous, 4)}. "
            "Remove or rename one of each."
        )


def _refuse_empty_splits(root: Path, places: dict[Path, _Place], pairs: list[Listed]) -> None:
    """An empty split is often a disk that is not mounted, and must not be replaced by a new one."""
    filled = {parent for folder in places for parent in (folder, *folder.parents)}
    for parent in filled - places.keys():
        for folder in (root / parent).iterdir():
            split, fault = split_named(folder.name), next(filter(None, map(fault_named, parent.parts)), None)
            if not split or not folder.is_dir() or parent / folder.name in filled or list_files(folder):
                continue
            if not any(pair.split == split and fault in (None, pair.fault) for pair in pairs):
                raise InputError(f"{folder} holds no files. Fill it, or remove it to have a {split} split taken.")


def _unknown_types(root: Path, files: list[Path], places: dict[Path, _Place]) -> list[str]:
    notes = []
    if archives := [file for file in files if file.suffix.lower() in _ARCHIVES]:
        notes.append(f"{root}: left out {counted(len(archives), 'archive')}, to be unpacked: {listing(archives)}")
    if unknown := [file for file in files if file.parent in places and file.suffix.lower() not in _ARCHIVES]:
        types = listing(sorted({file.suffix.lower() or "none" for file in unknown}))
        notes.append(
            f"{root}: left out {counted(len(unknown), 'file')} of an unknown image type ({types}), "
            f"to be converted to PNG: {listing(unknown)}"
        )
    return notes


def _odd_images(root: Path, images: list[Path], places: dict[Path, _Place], pairs: list[Listed]) -> list[str]:
    used = {name for pair in pairs for name in (pair.input, pair.target)}
    odd = defaultdict(list)
    for image in images:
        if str(image) not in used:
            odd[image.parent].append(image.name)
    notes = []
    for folder, names in odd.items():
        why = "in a folder of unknown role"
        if place := places.get(folder):
            why = "with no input" if place.role == "target" else "with no target"
            if all(Path(name).stem.endswith("_0") for name in names):
                why += " (MSEC's _0 frames are neither over- nor underexposed)"
        notes.append(f"{root / folder}: left out {counted(len(names), 'image')} {why}: {listing(names)}")
    return notes
