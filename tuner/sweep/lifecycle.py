"""Running a sweep, new or resumed, from its folder to its champions."""

import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.config.duration import format_duration
from tuner.config.plugins import Plugins
from tuner.config.space import Space
from tuner.data.dataset import Dataset
from tuner.search.events import Limited, Limits, Revived
from tuner.search.state import SweepState
from tuner.sweep import creation, recovery
from tuner.sweep.advice import no_room_note, used_up_note
from tuner.sweep.driver import Driver
from tuner.sweep.folder import MANIFEST, SweepFolder
from tuner.sweep.journal import open_ledger, read_state, readable_part
from tuner.sweep.logs import Streams, logging_to
from tuner.sweep.status import Status, can_be_revived, failure_of, status_of
from tuner.sweep.workers import Setup, Workers
from tuner.system.errors import InputError, RunError, described
from tuner.system.lease import Lease
from tuner.system.shell import command
from tuner.system.stopping import Stop, Stopped


@dataclass(frozen=True)
class Run:
    """How to run this one call, and whom to tell."""

    workers: Workers
    limits: Limits
    plugins: Plugins
    stop: Stop
    on_note: Callable[[str], None]
    on_status: Callable[[Status], None]
    on_end: Callable[[SweepFolder, SweepState], None]
    """Called once the sweep has finished or halted, while it still holds its folder."""


def start_sweep(folder: SweepFolder, dataset: Dataset, run: Run) -> None:
    """Create a planned sweep, and run it. If it is refused, the folders that were made for it are removed."""
    made = [path for path in (folder.path, *folder.path.parents) if not path.exists()]
    folder.path.mkdir(parents=True, exist_ok=True)
    try:
        with Lease(folder.path) as lease:
            creation.require_no_sweep(folder.path)
            _drive(folder, dataset, lease, run)
    finally:
        with suppress(OSError):
            for path in made:
                path.rmdir()


def resume_sweep(
    path: Path,
    data: Path | None,
    run: Run,
    *,
    accept_older_journal: bool = False,
    revise: Callable[[Space], Space] | None = None,
) -> None:
    """Go on with a sweep. Nothing is changed until its journal, its limits and its data have passed their checks."""
    with Lease(SweepFolder.open(path).path) as lease:
        folder = SweepFolder.open(path)  # The last driver may have revised it.
        journal, state = readable_part(folder) if accept_older_journal else (None, read_state(folder, to_write=True))
        recovery.require_own_plugins(folder, run.plugins)
        if revise:
            space = revise(folder.space)
            folder = creation.revised_folder(folder, space, run.plugins, run.on_note)
            run = replace(run, limits=_with_raised_limits(run.limits, space, state.limits))
        limits = _checked_limits(folder, state, run.limits)
        if limits.revision != state.limits.revision and (note := used_up_note(state, limits, folder)):
            run.on_note(note)
        folder, dataset = recovery.with_own_data(folder, data)
        if journal is not None:
            recovery.go_back_to(journal, state, folder, run.on_note)
        _drive(folder, dataset, lease, run)


def _with_raised_limits(asked: Limits, space: Space, recorded: Limits) -> Limits:
    """A revised space's own limits count where they are higher than the sweep's."""
    trials = space.trials if (space.trials or 0) > (recorded.trials or 0) else None
    seconds = space.budget if (space.budget or 0) > (recorded.seconds or 0) else None
    return Limits(asked.trials or trials, asked.seconds or seconds)


def open_driver(folder: SweepFolder, lease: Lease, asked: Limits) -> Driver:
    """A driver under the limits that now hold. Trials that failed through no fault of their own get another chance."""
    ledger = open_ledger(folder, lease)
    if (limits := _checked_limits(folder, ledger.state, asked)) != ledger.state.limits:
        ledger.record_for_sweep(Limited(limits))
    if can_be_revived(ledger.state):
        for name in ledger.state.studies:
            ledger.record(name, Revived())
    return Driver(folder, ledger)


def _checked_limits(folder: SweepFolder, state: SweepState, asked: Limits) -> Limits:
    limits = creation.limits_for(folder.space, state.limits, asked)
    if limits != state.limits and limits.seconds is not None and limits.seconds <= state.seconds:
        spent = format_duration(state.seconds)
        raise InputError(f"The budget is a total over the sweep's life, and {spent} is spent. Give a larger --budget.")
    return limits


def _drive(folder: SweepFolder, dataset: Dataset, lease: Lease, run: Run) -> None:
    try:
        with run.stop.on_signals():
            state = _drive_with_workers(folder, dataset, lease, run)
        if reason := failure_of(state):
            raise RunError(reason)
    except (Stopped, RunError, OSError) as ending:
        if (folder.path / MANIFEST).exists():
            ending.add_note(f"Every finished epoch is saved. To go on: {command('resume', folder.path)}")
        raise


def _drive_with_workers(folder: SweepFolder, dataset: Dataset, lease: Lease, run: Run) -> SweepState:
    plugins = tuple(run.plugins.located) if folder.manifest.plugins else ()
    setup = Setup(folder.path, dataset.source, dataset.folder / dataset.pairs[0].input, plugins)
    with ExitStack() as session:
        session.enter_context(run.workers.session(setup))
        creation.write_folder(folder, dataset)
        driver = open_driver(folder, lease, run.limits)
        with logging_to(folder.logs) as streams:
            try:
                if not driver.is_done():
                    run.stop.check()
                    run.workers.run(driver, _Ticker(driver, lease, run, streams))
            except OSError as error:
                raise RunError(described(error)) from None
            finally:
                session.close()
                with suppress(OSError):  # A full disk has been reported already.
                    lease.confirm()
                    driver.clean_up()
                    if driver.is_done() or driver.state.halted:
                        run.on_end(folder, driver.state)
    return driver.state


class _Ticker:
    """Called many times a second: checks for a stop, keeps the champions and the status fresh, and says if to go on."""

    def __init__(self, driver: Driver, lease: Lease, run: Run, streams: Streams) -> None:
        self._driver, self._lease, self._run, self._streams = driver, lease, run, streams
        self._next_status, self._has_warned = 0.0, False

    def __call__(self) -> bool:
        self._run.stop.check()
        self._driver.tick()
        if (start := time.monotonic()) >= self._next_status:
            self._show_status()
            self._next_status = start + max(1, 30 * (time.monotonic() - start))
        return not self._driver.is_done()

    def _show_status(self) -> None:
        state, (stdout, stderr) = self._driver.state, self._streams
        self._lease.activity = self._run.workers.activity()
        with redirect_stdout(stdout), redirect_stderr(stderr):
            if not self._has_warned and (note := no_room_note(state)):
                self._run.on_note(note)
                self._has_warned = True
            self._run.on_status(status_of(state, self._lease.activity))
