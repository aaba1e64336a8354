"""The sweep folder: where things are, and what was settled when the sweep began."""

import itertools
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic import Field

from tuner.config.recipe import Recipe, Settings
from tuner.config.schema import FileText, Schema, Subset
from tuner.config.space import Space
from tuner.config.yaml_text import dump_yaml, parse_yaml, read_yaml, values_digest
from tuner.data.pair import fingerprint
from tuner.system.errors import InputError
from tuner.system.files import write_file
from tuner.system.formats import require_known_format
from tuner.system.shell import command

if TYPE_CHECKING:
    from tuner.data.record import Record

MANIFEST, PAIRS, JOURNAL, REPORT = "sweep.yaml", "pairs.json", "journal.log", "report.html"
RESERVED = ".reserved"
"""Marks a folder in which a sweep is about to start."""
_FORMAT_WITH_CHECKSUM = 3


def is_waiting(path: Path) -> bool:
    """Whether a sweep is about to start in the folder, as it is while its job is queued."""
    return (path / RESERVED).exists() and not (path / MANIFEST).exists()


class DataRecord(Schema):
    """What a sweep knows of its data, apart from the pairs."""

    path: FileText
    """Relative if it is inside the sweep folder."""
    fingerprint: str
    sizes: dict[str, dict[str, float]]
    notes: tuple[FileText, ...]
    rules: int = 1
    """The version of the rules that found its pairs and took its splits."""


class Manifest(Schema):
    """The content of `sweep.yaml`."""

    format: int
    created: str
    versions: dict[str, str]
    data: DataRecord
    space: Space
    plugins: dict[str, dict[str, str]] = Field(default_factory=dict)
    """For each name that a plug-in defines, that plug-in's file and checksum."""
    checksum: str | None = None


def _checksum(content: dict[str, Any]) -> str:
    """It leaves out what changes no result, and so may be edited: the data's place and the cap on checkpoints."""
    data = {key: value for key, value in content["data"].items() if key not in ("path", "notes")}
    space = {key: value for key, value in content["space"].items() if key != "checkpoint_cap_gb"}
    return values_digest([data, space, content.get("plugins")])


def _restoring(path: Path) -> str:
    original = path / "logs" / MANIFEST
    return f"Copy {original} over it, which is the original." if original.is_file() else "Restore it as it was."


def edit_remedy(path: Path) -> str:
    """What to do about an edited manifest, and how to change a sweep instead."""
    return (
        f"{_restoring(path)} For more trials or budget, use --trials or --budget with "
        f"{command('resume', path)}. For other settings, start a new sweep."
    )


@dataclass(frozen=True)
class SweepFolder:
    """A sweep's folder, with its manifest."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the manifest. One that is damaged, edited or too new is refused."""
        if is_waiting(path):
            raise InputError(f"The sweep in {path} has not started. If it was launched, see squeue and {path}/slurm.")
        if not (path / MANIFEST).is_file():
            advice = f" {_restoring(path)}" if (path / JOURNAL).exists() else ""
            raise InputError(f"{path} is not a sweep folder: it has no {MANIFEST}.{advice}")
        try:
            content = read_yaml(path / MANIFEST)
        except InputError as error:
            raise InputError(f"{error} {_restoring(path)}") from None
        require_known_format(content.get("format"), path / MANIFEST)
        try:
            manifest = Manifest.checked(content, path / MANIFEST)
        except InputError as error:
            raise InputError(f"{error} {edit_remedy(path)}") from None
        has_checksum = manifest.checksum is not None or manifest.format >= _FORMAT_WITH_CHECKSUM
        if has_checksum and manifest.checksum != _checksum(content):
            raise InputError(
                f"{path / MANIFEST} was edited or damaged, and no longer says what was trained. {edit_remedy(path)}"
            )
        return cls(path.absolute(), manifest)

    def write_manifest(self) -> None:
        """Write the manifest with its checksum, and a copy to restore it from."""
        content = self.manifest.model_dump()
        content["space"] = self.space.model_dump(mode="json")
        content["checksum"] = _checksum(parse_yaml(dump_yaml(content), MANIFEST))
        for path in (self.logs / MANIFEST, self.path / MANIFEST):
            write_file(path, dump_yaml(content))

    def read_record(self) -> "Record":
        """The sweep's pairs and their splits."""
        from tuner.data.record import Record

        with suppress(OSError, ValueError, TypeError, KeyError):
            record = Record.from_json(self.pairs.read_bytes())
            if fingerprint(record.pairs) == self.manifest.data.fingerprint:
                return record
        raise InputError(
            f"{self.pairs} is {'damaged' if self.pairs.exists() else 'missing'}. "
            f"To restore it from the data: {command('resume', self.path)}"
        )

    @property
    def space(self) -> Space:
        """What the sweep searches."""
        return self.manifest.space

    @property
    def data(self) -> Path:
        """Where its data was last found."""
        return self.path / str(self.manifest.data.path)

    @property
    def pairs(self) -> Path:
        """The file of its pairs and splits."""
        return self.path / PAIRS

    @property
    def journal(self) -> Path:
        """The record of all that has happened."""
        return self.path / JOURNAL

    @property
    def checkpoints(self) -> Path:
        """The folder of the trials' files."""
        return self.path / "checkpoints"

    @property
    def logs(self) -> Path:
        """The folder of the logs."""
        return self.path / "logs"

    @property
    def report(self) -> Path:
        """Its own report."""
        return self.path / REPORT

    @property
    def replaced(self) -> Path:
        """Where former champions and journals are kept."""
        return self.path / "replaced"

    @property
    def starts(self) -> Path:
        """Where it keeps copies of the weights that its recipes start from."""
        return self.path / "starts"

    def unused_place_aside(self, name: str) -> Path:
        """A new place in `replaced`."""
        places = (self.replaced / f"{name}-{number}" for number in itertools.count(1))
        return next(place for place in places if not place.exists())

    def champion(self, subset: str) -> Path:
        """The folder of a subset's champion."""
        return self.path / "champions" / subset

    def recipe(self, subset: str, params: Settings) -> Recipe:
        """The recipe of a trial with these parameters."""
        return self.space.studies[cast(Subset, subset)].base.changed(params)
