"""Checking that a sweep's journal accounts for the models and checkpoints beside it."""

from contextlib import suppress
from dataclasses import dataclass

from tuner.model.folder import RECIPE, WEIGHTS, Card, read_card, read_verified_recipe
from tuner.search import finals
from tuner.search.state import Study, SweepState
from tuner.sweep.folder import MANIFEST, SweepFolder, edit_remedy
from tuner.system.errors import InputError
from tuner.system.files import sealed_files
from tuner.system.shell import command


@dataclass(frozen=True)
class Evidence:
    """What a sweep's folder shows of its work, apart from the journal."""

    cards: dict[str, Card]
    """The champions' cards that can be read."""
    has_trained: bool


def read_evidence(folder: SweepFolder) -> Evidence:
    """Look at the champions and the checkpoints."""
    cards = {}
    for subset in folder.space.studies:
        with suppress(InputError):
            cards[str(subset)] = read_card(folder.champion(subset))
    has_weights = any((folder.champion(subset) / WEIGHTS).exists() for subset in folder.space.studies)
    return Evidence(cards, bool(cards or has_weights or sealed_files(folder.checkpoints)))


def journal_remedy(folder: SweepFolder) -> str:
    """What a user can do about a journal that is not whole."""
    return (
        f"Restore it from a copy. Or go on from what it holds, with the champions kept in {folder.replaced.name}/: "
        f"{command('resume', folder.path, '--accept-older-journal')}"
    )


def require_whole_journal(folder: SweepFolder, state: SweepState, evidence: Evidence) -> None:
    """Refuse a journal that lacks work which the folder shows. The evidence must be older than the state."""
    if not any(study.trials for study in state.studies.values()):
        if evidence.has_trained:
            found = "empty" if folder.journal.exists() else "missing"
            raise InputError(f"{folder.journal} is {found}, though the sweep has trained. {journal_remedy(folder)}")
    elif ahead := [name for name, card in evidence.cards.items() if not accounts_for(folder, state, name, card)]:
        raise InputError(f"{folder.journal} is older than the {ahead[0]} champion. {journal_remedy(folder)}")


def accounts_for(folder: SweepFolder, state: SweepState, subset: str, card: Card) -> bool:
    """Whether the journal tells how this champion came about. It may have lost one last line."""
    study, number = state.studies[subset], card.trial if card.rerun is None else card.rerun
    if number is None:  # The user put this model here.
        return True
    if number >= len(study.trials) or study.trials[number].furthest + 1 < card.best_epoch:
        return False
    return _has_its_recipe(folder, study, number, card) and (card.verdict is None or _has_finished(state, study, card))


def _has_finished(state: SweepState, study: Study, card: Card) -> bool:
    assert card.verdict is not None
    missing_looks: int = card.verdict["looks"] - study.looks
    only_scoring_is_left = state.is_closed(study) and not study.busy and not finals.due_reruns(study)
    return missing_looks <= 0 or (missing_looks == 1 and only_scoring_is_left)


def _has_its_recipe(folder: SweepFolder, study: Study, number: int, card: Card) -> bool:
    model = folder.champion(study.name)
    try:
        recipe = read_verified_recipe(model, card)
    except InputError:
        return True
    if recipe == folder.recipe(study.name, study.trials[number].params):
        return True
    if folder.manifest.checksum is None:  # Before format 3, only this shows an edit.
        raise InputError(
            f"{folder.path / MANIFEST} disagrees with {model / RECIPE}, so one was edited. {edit_remedy(folder.path)}"
        )
    return False
