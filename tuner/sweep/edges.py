"""Ranges whose edge holds the search back, and a space in which they are wider."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.config.space import Dimension, Space
from tuner.config.space_file import checked_search
from tuner.config.yaml_text import dump_yaml
from tuner.search import finals
from tuner.search.dimensions import Axis
from tuner.search.effects import effects
from tuner.search.state import Study, SweepState
from tuner.sweep.folder import SweepFolder
from tuner.system.errors import InputError, listing
from tuner.system.files import digest, write_file

_EDGE = 0.15
"""Of a range. Among choices, only the outermost is at the edge."""
_LOG_FACTOR = 4


@dataclass(frozen=True)
class Widening:
    """Advice to widen some ranges, with the space file that does so."""

    notes: list[str]
    path: Path
    content: str

    def write(self) -> None:
        """The file is named for its content, so one that a user has edited is never replaced."""
        if not self.path.exists():
            write_file(self.path, self.content)


def widening(folder: SweepFolder, state: SweepState) -> Widening | None:
    """For each setting that clearly mattered, and whose trend and best trial both end at an edge that can move."""
    space, subsets = folder.space, dict[tuple[str, bool], list[str]]()
    for name, study in state.studies.items():
        for edge in _edges(study, space):
            subsets.setdefault(edge, []).append(name)
    search, notes = dict(space.search), []
    for (key, is_upper), names in subsets.items():
        if wider := _valid_wider(space, key, search[key], is_upper=is_upper):
            search[key] = wider
            notes.append(
                f"The {'upper' if is_upper else 'lower'} edge of {key} holds the search back ({listing(names)}): "
                f"scores rise towards it, and the best trial lies there. Widen it from {space.search[key]} to {wider}."
            )
    content = dump_yaml({"search": {key: dimension.model_dump() for key, dimension in search.items()}})
    return Widening(notes, folder.path / f"wider-{digest(content.encode())[:6]}.yaml", content) if notes else None


def _edges(study: Study, space: Space) -> Iterator[tuple[str, bool]]:
    best = finals.best_trial(study)
    for key, effect in effects(study).items():
        if best is None or not effect.is_clear or effect.peak is None:
            continue
        axis, marks = Axis(study.problem.dimensions[key]), space.search[key].landmarks
        reach = 1e-9 if space.search[key].choices else _EDGE
        for end in (min(marks), max(marks)):
            places = effect.peak, axis.position(best.params[key])
            if all(abs(place - axis.position(end)) <= reach for place in places):
                yield key, end == max(marks)


def _valid_wider(space: Space, key: str, dimension: Dimension, *, is_upper: bool) -> Dimension | None:
    """A setting's own limits may allow only a smaller move, or none."""
    for share in (1, 0.5, 0.2):
        with suppress(InputError, ValueError):
            whole = any(dimension.is_whole(key, study.base) for study in space.studies.values())
            wider = _wider(dimension, share, is_upper=is_upper, is_whole=whole)
            for study in space.studies.values():
                checked_search({key: wider}, study.base, key)
            return wider if wider != dimension else None
    return None


def _wider(dimension: Dimension, share: float, *, is_upper: bool, is_whole: bool) -> Dimension:
    low, high = min(dimension.landmarks), max(dimension.landmarks)
    if dimension.choices or dimension.log:
        factor = (2 if dimension.choices else _LOG_FACTOR) ** share
        end = high * factor if is_upper else low / factor
    else:
        end = _linear_end(dimension, share, is_upper=is_upper)
    digits = 12 if dimension.step else 2
    end = round(end) if is_whole else float(f"{end:.{digits}g}")
    if dimension.choices:
        return Dimension.model_validate(sorted({*dimension.choices, end}))
    moved = {"high": max(end, high)} if is_upper else {"low": min(end, low)}
    return Dimension.model_validate(dimension.model_dump() | moved)


def _linear_end(dimension: Dimension, share: float, *, is_upper: bool) -> float:
    """Up to half the range further, in whole steps. A range that is not negative stays so."""
    low, high = dimension.low, dimension.high
    step = dimension.step or (high - low) / 100
    move = math.ceil(share * (high - low) / 2 / step) * step
    if is_upper:
        return high + move
    if low < 0:
        return max(low - move, 2 * low)
    return max(low - move, low % step if dimension.step else 0)
