"""Opening a sweep's Optuna journal, to read beside a running driver or to write as the driver."""

import bisect
from collections import deque
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import optuna
from optuna.storages import BaseStorage, InMemoryStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend

from tuner.search.ledger import Ledger, replayed
from tuner.search.state import Study, SweepState, Trial
from tuner.sweep.folder import SweepFolder
from tuner.sweep.integrity import journal_remedy, read_evidence, require_whole_journal
from tuner.sweep.journal_lines import is_whole, stored_studies
from tuner.sweep.problems import problems_of
from tuner.system.errors import InputError, RunError
from tuner.system.lease import Lease

_DAMAGE = (ValueError, LookupError, TypeError, AssertionError)
"""What replaying a journal with a bad line can raise."""


class _LeaseLock:
    """The lease keeps other writers out already. Optuna's own lock would only go stale after a kill."""

    def __init__(self, lease: Lease | None) -> None:
        self._lease = lease

    def acquire(self) -> bool:
        if self._lease is None:
            raise PermissionError("Only the sweep's driver writes to its journal.")
        self._lease.confirm()
        return True

    def release(self) -> None:
        pass


class _Backend(JournalFileBackend):
    _torn = False

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        if self._torn:
            raise RunError("An earlier write to the journal failed.")
        self._torn = True
        super().append_logs(logs)
        self._torn = False


def read_state(folder: SweepFolder, *, to_write: bool = False) -> SweepState:
    """The sweep's state. A journal that is damaged, or that lacks work which the folder shows, is refused.

    `to_write` also makes sure that Optuna can read its own part, which takes several times as long.
    """
    evidence = read_evidence(folder)
    try:
        if to_write:
            state = _replayed(folder, folder.journal)
        else:
            state = replayed(problems_of(folder.space, folder.manifest.data.sizes), stored_studies(folder.journal))
    except _DAMAGE as error:
        raise InputError(f"{folder.journal} is damaged ({error}). {journal_remedy(folder)}") from None
    require_whole_journal(folder, state, evidence)
    return state


def numbered_trial(study: Study, number: int) -> Trial:
    """The trial that a user has named."""
    if not 0 <= number < len(study.trials):
        raise InputError(f"The {study.name} study has no trial {number}. It has {len(study.trials)}, counted from 0.")
    return study.trials[number]


def readable_part(folder: SweepFolder) -> tuple[bytes, SweepState]:
    """The longest beginning of the journal that has no fault, and the state that it gives."""
    lines = folder.journal.read_bytes().splitlines(keepends=True) if folder.journal.exists() else []
    with NamedTemporaryFile() as file:

        def state_after(count: int) -> SweepState | None:
            Path(file.name).write_bytes(b"".join(lines[:count]))
            with suppress(*_DAMAGE):
                return _replayed(folder, Path(file.name))
            return None

        count = bisect.bisect_left(range(len(lines) + 1), True, key=lambda count: state_after(count) is None) - 1
        state = state_after(count)
    assert state is not None
    return b"".join(lines[:count]), state


def open_ledger(folder: SweepFolder, lease: Lease) -> Ledger:
    """The journal, to write to as the driver."""
    # Optuna glues the next record onto a torn line, which later makes the whole journal unreadable.
    with folder.journal.open("a+b") as file:
        file.seek(0)
        for line in deque(file, maxlen=1):
            if not is_whole(line):
                file.truncate(file.tell() - len(line))
    return _ledger(folder, _storage(folder.journal, lease))


def _replayed(folder: SweepFolder, journal: Path) -> SweepState:
    return _ledger(folder, _storage(journal, None)).state


def _storage(path: Path, lease: Lease | None) -> BaseStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    lock: Any = _LeaseLock(lease)  # Optuna takes any object with these two methods, but exports no base class.
    return JournalStorage(_Backend(str(path), lock)) if path.exists() else InMemoryStorage()


def _ledger(folder: SweepFolder, storage: BaseStorage) -> Ledger:
    return Ledger(storage, problems_of(folder.space, folder.manifest.data.sizes))
