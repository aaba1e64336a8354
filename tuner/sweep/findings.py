"""What earlier sweeps learned, in a form that a new sweep keeps and its sampler starts from."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tuner.config.schema import Subset
from tuner.config.space import Finding, Space
from tuner.search.standing import standings
from tuner.search.state import SweepState
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state
from tuner.system.errors import InputError, counted, listing

MOST_FINDINGS = 40
_KIN = ("model.name", "optimiser.name")
"""Good values of the other settings depend on these."""


def with_findings(space: Space, sources: Sequence[Path], on_note: Callable[[str], None]) -> Space:
    """Each study learns from the same subset's study of each sweep, or else from all of that sweep's studies."""
    if not sources:
        return space
    if not space.search:
        raise InputError("--from is only for a search: fixed recipes all run to their end.")
    earlier = [_opened(path) for path in dict.fromkeys(path.resolve() for path in sources)]
    studies = {}
    for subset, study in space.studies.items():
        found = [finding for folder, state in earlier for finding in _findings(space, subset, folder, state, on_note)]
        studies[subset] = study.model_copy(update={"findings": _most_telling(found)})
        on_note(f"The {subset} study starts from {counted(len(found), 'earlier trial')}.")
    return space.model_copy(update={"studies": studies})


def _opened(path: Path) -> tuple[SweepFolder, SweepState]:
    state = read_state(folder := SweepFolder.open(path))
    if not any(map(standings, state.studies.values())):
        raise InputError(f"--from: no trial of {path} has got far enough to be compared, so it has nothing to teach.")
    return folder, state


def _findings(
    space: Space, subset: Subset, folder: SweepFolder, state: SweepState, on_note: Callable[[str], None]
) -> list[Finding]:
    ranked = {name: found for name, study in state.studies.items() if (found := standings(study))}
    ours, findings = space.studies[subset].base.settings(), []
    for name in [subset] if subset in ranked else ranked:
        base = folder.recipe(name, {}).settings()
        if unlike := [key for key in _KIN if key not in space.search and base[key] != ours[key]]:
            on_note(f"{folder.path.name} had another {listing(unlike)}, so its best values may not suit this sweep.")
        for trial, standing in ranked[name].items():
            theirs = base | dict(trial.params)
            settings = {key: theirs[key] for key in space.search if theirs.get(key) is not None}
            findings.append(Finding(settings=settings, standing=round(standing, 2)))
    return findings


def _most_telling(found: list[Finding]) -> tuple[Finding, ...]:
    """The best, and an even spread of the rest, so that bad regions stay known. The best comes first."""
    found, half = sorted(found, key=lambda finding: -finding.standing), MOST_FINDINGS // 2
    if len(found) <= MOST_FINDINGS:
        return tuple(found)
    rest = found[half:]
    return (*found[:half], *(rest[(index + 1) * len(rest) // half - 1] for index in range(half)))
