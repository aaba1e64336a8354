"""Another method's outputs, in a folder: finding the file for each test pair."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.data.dataset import Dataset
from tuner.data.images import Pixels, list_files, read_image, upright_size
from tuner.data.kinds import IMAGE_SUFFIXES
from tuner.data.names import fault_named, role_named, split_named
from tuner.data.pair import Pair
from tuner.system.errors import InputError, cannot
from tuner.system.pipeline import threaded_map


class SavedOutputs:
    """An output has its input's name, with any extension. Folders above it tell frames of one name apart."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._by_stem = folder, defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path in list_files(folder):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                self._by_stem[path.stem.lower()].append(path)
                for name in _folders(path):
                    self._by_folder[path.stem.lower(), name].append(path)
        if not self._by_stem:
            raise InputError(f"{folder} holds no model, no sweep and no images.")

    def has_any(self, pairs: Sequence[Pair]) -> bool:
        """Whether it has an output for one of the pairs."""
        return any(map(self._candidates, pairs))

    def require(self, dataset: Dataset, pairs: Sequence[Pair]) -> None:
        """Refuse, by name, each output that is missing, ambiguous or of another size than its target."""
        problems, owners = [], dict[Path, Pair]()
        inputs = defaultdict(list)
        for source in (Path(pair.input) for pair in dataset.pairs):
            inputs[source.stem].append(source)
        for pair in pairs:
            found = self._candidates(pair)
            if len(found) != 1:
                cause = f"it could be {' or '.join(map(str, found[:2]))}" if found else "there is no file of its name"
                problems.append(f"{pair.input}: {cause}")
            elif rightful := _rightful_input(found[0], pair, inputs[Path(pair.input).stem]):
                problems.append(f"{pair.input}: it has no output, since {found[0]} is that of {rightful}")
            elif (other := owners.setdefault(found[0], pair)).input_digest != pair.input_digest:
                problems.append(
                    f"{found[0]}: it could be the output of {other.input} or of {pair.input}. "
                    "Keep the inputs' folders, or choose one fault with --subsets"
                )
            elif problem := self._size_problem(found[0], dataset.store.size(dataset.store.row_of[pair.target_digest])):
                problems.append(problem)
        if problems:
            raise InputError(f"{self._folder}: {cannot('score', 'output', problems)}")

    def outputs(self, dataset: Dataset, pairs: Sequence[Pair]) -> Iterator[Pixels]:
        """The files' pixels."""
        return threaded_map(read_image, (self._folder / self._candidates(pair)[0] for pair in pairs))

    def _size_problem(self, path: Path, wanted: tuple[int, int]) -> str | None:
        try:
            height, width = upright_size(self._folder / path)
        except InputError as error:
            return str(error)
        if (height, width) == wanted:
            return None
        return f"{path}: it is {width} × {height}, but its target is {wanted[1]} × {wanted[0]}"

    def _candidates(self, pair: Pair) -> list[Path]:
        """The files of its name that lie most like its input. Corrected targets and other splits never count."""
        source = Path(pair.input)
        above, stem = _folders(source), source.stem.lower()
        # The folder that fewest files of this name lie in narrows them down, however many share the name.
        nearby = [paths for folder in above if (paths := self._by_folder.get((stem, folder)))]
        for paths in (*sorted(nearby, key=len), self._by_stem.get(stem, [])):
            if own := [path for path in paths if not _is_anothers(path, pair, above)]:
                best = max(len(above & _folders(path)) for path in own)
                return [path for path in own if len(above & _folders(path)) == best]
        return []


def _folders(path: Path) -> set[str]:
    return {part.lower() for part in path.parent.parts}


def _rightful_input(output: Path, pair: Pair, namesakes: Sequence[Path]) -> Path | None:
    """Another input of the data, such as another patient's, whose folders the output has kept better."""
    kept = _folders(output)
    if kept <= (own := _folders(Path(pair.input))):
        return None
    return next((other for other in namesakes if len(kept & _folders(other)) > len(kept & own)), None)


def _is_anothers(path: Path, pair: Pair, above: set[str]) -> bool:
    foreign = [part for part in path.parent.parts if part.lower() not in above]
    return any(
        role_named(part) == "target"
        or fault_named(part) not in (None, pair.fault)
        or split_named(part) not in (None, pair.split)
        for part in foreign
    )
