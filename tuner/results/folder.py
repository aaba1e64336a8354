"""The sweep folder: where things are, and what was settled when the sweep began."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tuner.config.recipe import Recipe, Settings
from tuner.config.schema import Schema
from tuner.config.space import Space
from tuner.config.yaml_text import dump_yaml, read_yaml
from tuner.errors import InputError
from tuner.files import write_file
from tuner.formats import require_known_format

MANIFEST = "sweep.yaml"
RESERVED = ".reserved"
"""Marks a folder in which a sweep is about to start."""


def is_waiting(path: Path) -> bool:
    return (path / RESERVED).exists() and not (path / MANIFEST).exists()


class DataRecord(Schema):
    path: str
    """Relative if it is inside the sweep folder."""
    fingerprint: str
    sizes: dict[str, dict[str, float]]
    notes: tuple[str, ...]


class Manifest(Schema):
    format: int
    created: str
    versions: dict[str, str]
    data: DataRecord
    space: Space


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> Self:
        if is_waiting(path):
            raise InputError(f"The sweep in {path} has not started. If it was launched, see squeue and {path}/slurm.")
        if not (path / MANIFEST).is_file():
            raise InputError(f"{path} is not a sweep folder: it has no {MANIFEST}.")
        content = read_yaml(path / MANIFEST)
        require_known_format(content.get("format"), path / MANIFEST)
        return cls(path.absolute(), Manifest.checked(content, path / MANIFEST))

    def write_manifest(self) -> None:
        write_file(self.path / MANIFEST, dump_yaml(self.manifest.model_dump(mode="json")))

    @property
    def space(self) -> Space:
        return self.manifest.space

    @property
    def data(self) -> Path:
        return self.path / self.manifest.data.path

    @property
    def pairs(self) -> Path:
        return self.path / "pairs.json"

    @property
    def journal(self) -> Path:
        return self.path / "journal.log"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def champion(self, subset: str) -> Path:
        return self.path / "champions" / subset

    def recipe(self, subset: str, params: Settings) -> Recipe:
        return next(study for name, study in self.space.studies.items() if name == subset).base.changed(params)
