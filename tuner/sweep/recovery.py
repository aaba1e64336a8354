"""Finding a stored sweep's data again, and going back to what is left of its journal."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tuner.config.plugins import Plugins
from tuner.data.dataset import RULES, Dataset, load_dataset
from tuner.data.record import describe_changes, not_the_same, with_recorded_splits
from tuner.data.seen import for_fine_tuning
from tuner.search.state import SweepState
from tuner.sweep.creation import recorded_place, seen_by_starts
from tuner.sweep.folder import SweepFolder
from tuner.sweep.integrity import accounts_for, read_evidence
from tuner.sweep.promotion import set_aside
from tuner.system.errors import InputError, listing
from tuner.system.files import write_file
from tuner.system.formats import FORMAT


def require_own_plugins(folder: SweepFolder, plugins: Plugins) -> None:
    """Refuse to go on without the very code that the sweep began with."""
    if changed := plugins.changed_since(folder.manifest.plugins):
        raise InputError(
            f"The plug-in {listing(changed)}, or a module that it imports, has changed since this sweep began, so new "
            "trials could not be compared with the old ones. Restore it, or start a new sweep."
        )


def with_own_data(folder: SweepFolder, data: Path | None) -> tuple[SweepFolder, Dataset]:
    """The sweep's data, at its recorded place or a new one, and the folder as it is with that place."""
    if data is None and not folder.data.exists():
        raise InputError(f"The sweep's data is no longer at {folder.data}. Give its new place with --data.")
    dataset = _own_data(folder, data or folder.data)
    record = folder.manifest.data.model_copy(update={"path": recorded_place(data or folder.data, folder.path)})
    manifest = folder.manifest.model_copy(update={"data": record, "format": FORMAT})
    return replace(folder, manifest=manifest), dataset


def _own_data(folder: SweepFolder, data: Path) -> Dataset:
    rules, expected = folder.manifest.data.rules, folder.manifest.data.fingerprint

    def loaded() -> Dataset:
        return for_fine_tuning(replace(load_dataset(data), rules=rules), seen_by_starts(folder.space, folder.starts))

    try:
        record = folder.read_record()
    except InputError:
        with suppress(InputError):
            if (dataset := loaded()).fingerprint == expected:
                return dataset
        raise InputError(
            f"{folder.pairs} is damaged, and {data} no longer gives its splits. Restore it from a copy."
        ) from None
    if rules != RULES:
        return with_recorded_splits(data, record, rules)
    if (dataset := loaded()).fingerprint != expected:
        raise InputError(not_the_same(data, describe_changes(record.pairs, dataset)))
    # A manifest's groups may have been edited, and the sweep keeps those that it began with.
    families = {pair.content: pair.family for pair in record.pairs}
    return replace(dataset, pairs=tuple(replace(pair, family=families[pair.content]) for pair in dataset.pairs))


def go_back_to(journal: bytes, state: SweepState, folder: SweepFolder, on_note: Callable[[str], None]) -> None:
    """Make `journal` the sweep's own, and keep aside all that it does not account for."""
    cards = read_evidence(folder).cards
    for name in state.studies:
        is_known = name in cards and accounts_for(folder, state, name, cards[name])
        if not is_known and (place := set_aside(folder, name)):
            on_note(f"The {name} champion is kept in {place}.")
    if folder.journal.exists() and (whole := folder.journal.read_bytes()) != journal:
        place = folder.unused_place_aside("journal") / folder.journal.name
        write_file(place, whole)
        write_file(folder.journal, journal)
        on_note(f"The damaged journal is kept as {place}.")
