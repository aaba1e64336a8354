"""Writing a command's output, never over a file of a sweep, a model or a data set."""

from collections.abc import Sequence
from pathlib import Path

from tuner.data.kinds import is_data_file
from tuner.model.folder import CARD, HISTORY, MODEL_FILES, WEIGHTS
from tuner.sweep.folder import JOURNAL, MANIFEST, PAIRS, REPORT
from tuner.system.errors import InputError, listing
from tuner.system.files import SLURM_FOLDER, is_sealed, write_file

_SWEEP_FILES = {MANIFEST, PAIRS, JOURNAL, REPORT, "logs/sweep.log", "logs/ray.log", f"logs/{MANIFEST}"}
_SYNONYMS = {"htm": "html", "yml": "yaml"}
_PLAIN = ("txt", "out", "tmp", "bak")


def format_of(path: Path, kinds: Sequence[str]) -> str:
    """The kind of file that a name asks for. One without an extension, such as a pipe's, gets the first."""
    kind = path.suffix.lower().removeprefix(".") or kinds[0]
    if kind not in kinds:
        require_replaceable(path)  # That is the graver mistake.
        endings = listing(".txt" if each == "table" else f".{each}" for each in kinds)
        raise InputError(f"Cannot write {path} as .{kind}. Its name should end in {endings}.")
    return kind


def require_no_other_format(path: Path, *kinds: str) -> None:
    """For an output that has one format: refuse a name that promises another."""
    kind = path.suffix.lower().removeprefix(".")
    if kind.isalpha() and _SYNONYMS.get(kind, kind) not in (*kinds, *_PLAIN):
        format_of(path, kinds)


def write_output(path: Path, content: bytes | str, *, is_report: bool = False) -> None:
    """Write the file that a user named. It may be a device or a pipe."""
    require_replaceable(path, is_report=is_report)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content.encode(errors="surrogateescape") if isinstance(content, str) else content)
        else:
            write_file(path, content)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def require_replaceable(path: Path, *, is_report: bool = False) -> None:
    """Refuse an output that would take the place of a file which a sweep, a model or a data set needs."""
    for place in (path.resolve(), path.parent.resolve() / path.name):
        if owner := _owner(place, is_report):
            raise InputError(f"{path} is a file of {owner}, so it is not replaced. Choose another name.")


def _owner(path: Path, is_report: bool) -> str | None:
    is_model = any((path.parent / name).exists() for name in (CARD, HISTORY, WEIGHTS))
    if is_model and path.name in (*MODEL_FILES, HISTORY):
        return f"the model in {path.parent}"
    if is_sealed(path):
        return "a training"
    for folder in path.parents[:3]:
        if any((folder / name).exists() for name in (MANIFEST, JOURNAL)):
            inside = path.relative_to(folder)
            is_kept = inside.parts[0] in ("champions", "replaced") and path.name in (*MODEL_FILES, JOURNAL)
            is_job = inside.parts[0] == SLURM_FOLDER and path.exists()
            if (
                is_kept
                or is_job
                or inside.parts[0] == "starts"
                or str(inside) in _SWEEP_FILES - ({REPORT} if is_report else set())
            ):
                return f"the sweep in {folder}"
    return "a data set" if is_data_file(path) else None
