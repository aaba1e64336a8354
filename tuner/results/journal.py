"""Opening a sweep's Optuna journal, to read beside a running driver or to write as the driver."""

from pathlib import Path
from typing import Any

import optuna
from optuna.storages import BaseStorage, InMemoryStorage, JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.storages.journal._file import BaseJournalFileLock

from tuner.errors import InputError, RunError
from tuner.lease import Lease
from tuner.results.folder import SweepFolder
from tuner.results.problems import problems_of
from tuner.search.ledger import Ledger
from tuner.search.state import State


class _LeaseLock(BaseJournalFileLock):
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


def read_only_storage(folder: SweepFolder) -> BaseStorage:
    return _storage(folder.journal, None) if folder.journal.exists() else InMemoryStorage()


def read_state(folder: SweepFolder) -> State:
    return _ledger(folder, read_only_storage(folder)).state


def open_ledger(folder: SweepFolder, lease: Lease) -> Ledger:
    # Optuna glues the next record onto a torn line, which later makes the whole journal unreadable.
    with folder.journal.open("a+b") as file:
        file.seek(0)
        file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
    return _ledger(folder, _storage(folder.journal, lease))


def _storage(path: Path, lease: Lease | None) -> BaseStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return JournalStorage(_Backend(str(path), _LeaseLock(lease)))
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} is damaged before its last line ({error}). Restore it from a copy.") from None


def _ledger(folder: SweepFolder, storage: BaseStorage) -> Ledger:
    return Ledger(storage, problems_of(folder.space, folder.manifest.data.sizes))
