"""Running a sweep, new or resumed, from its folder to its champions."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tuner.config.duration import format_duration
from tuner.config.schema import Subset
from tuner.config.space import Space
from tuner.data.dataset import Dataset, load_dataset
from tuner.errors import InputError, RunError, described
from tuner.files import write_file
from tuner.lease import Lease
from tuner.report.writing import refresh_report
from tuner.results import creation
from tuner.results.folder import SweepFolder
from tuner.results.integrity import accounts_for, read_evidence
from tuner.results.journal import open_ledger, read_state, readable_part
from tuner.results.promotion import set_aside
from tuner.results.status import Status, can_be_revived, failure_of, no_room_note, status_of
from tuner.runtime.capacity import Demand
from tuner.runtime.connection import local_capacity
from tuner.runtime.crew import Crew, mustered
from tuner.runtime.driver import Driver
from tuner.runtime.logs import Streams, logging_to
from tuner.runtime.pool import Pool
from tuner.runtime.tasks import Runner, Setup
from tuner.search.events import Limited, Limits, Revived
from tuner.search.state import State
from tuner.stopping import Stop


def _worker(setup: Setup) -> Runner:
    from tuner.runtime.worker import Worker

    return Worker(setup)


@dataclass(frozen=True)
class Run:
    """How to run this one call."""

    limits: Limits = field(default_factory=Limits)
    demand: Demand = field(default_factory=Demand)
    address: str | None = None
    stop: Stop = field(default_factory=Stop)
    on_note: Callable[[str], None] = lambda _: None
    on_status: Callable[[Status], None] = lambda _: None
    runner: Callable[[Setup], Runner] = _worker


def plan_sweep(
    space: Space, data: Path, out: Path, subsets: Sequence[Subset] | None, run: Run
) -> tuple[SweepFolder, Dataset]:
    """Check everything that can be checked, and write nothing."""
    creation.require_no_sweep(out)
    limits = creation.limits_for(space, Limits(), run.limits)
    dataset = load_dataset(data)
    space = creation.with_subsets(space, dataset, subsets)
    creation.check_effects(space, run.on_note)
    for note in dataset.notes:
        run.on_note(note)
    if subsets is None and len(dataset.faults) == 1:
        run.on_note(f"Only the {dataset.faults[0]} study runs: the data has no pairs with the other fault.")
    space = space.model_copy(update={"trials": limits.trials, "budget": limits.seconds})
    return creation.planned_folder(out, space, dataset, data), dataset


def start_sweep(folder: SweepFolder, dataset: Dataset, run: Run) -> None:
    """Create a planned sweep, and run it."""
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


def resume_sweep(path: Path, data: Path | None, run: Run, *, accept_older_journal: bool = False) -> None:
    """Go on with a sweep. Nothing is changed until its journal, its limits and its data have passed their checks."""
    folder = SweepFolder.open(path)
    creation.limits_for(folder.space, Limits(), run.limits)
    with Lease(folder.path) as lease:
        journal, state = readable_part(folder) if accept_older_journal else (None, read_state(folder))
        _checked_limits(folder, state, run)
        folder, dataset = creation.same_data(folder, data)
        if journal is not None:
            _go_back_to(journal, state, folder, run.on_note)
        _drive(folder, dataset, lease, run)


def _go_back_to(journal: bytes, state: State, folder: SweepFolder, on_note: Callable[[str], None]) -> None:
    """Make `journal` the sweep's own, and keep aside all that it does not account for."""
    cards = read_evidence(folder).cards
    unknown = [
        name for name in state.studies if name not in cards or not accounts_for(folder, state, name, cards[name])
    ]
    for name in unknown:
        if place := set_aside(folder, name):
            on_note(f"The {name} champion is kept in {place}.")
    if folder.journal.exists() and (whole := folder.journal.read_bytes()) != journal:
        write_file(place := folder.unused_place_aside("journal") / folder.journal.name, whole)
        write_file(folder.journal, journal)
        on_note(f"The damaged journal is kept as {place}.")


def _checked_limits(folder: SweepFolder, state: State, run: Run) -> Limits:
    limits = creation.limits_for(folder.space, state.limits, run.limits)
    if limits != state.limits and limits.seconds is not None and limits.seconds <= state.seconds:
        spent = format_duration(state.seconds)
        raise InputError(f"The budget is a total over the sweep's life, and {spent} is spent. Give a larger --budget.")
    return limits


def _drive(folder: SweepFolder, dataset: Dataset, lease: Lease, run: Run) -> None:
    with run.stop.on_signals(), ExitStack() as ray_session:
        # A cluster that turns out to be unfit must leave nothing changed, so it is met before anything is written.
        muster = mustered(folder, dataset, run.address, run.demand, run.runner)
        crew = ray_session.enter_context(muster) if run.address else None
        if crew is None and run.demand != Demand():
            local_capacity(run.demand)
        creation.write_folder(folder, dataset)
        driver = _driver(folder, lease, run)
        with logging_to(folder.logs) as streams:
            try:
                if not driver.try_to_finish():
                    run.stop.check()
                    _work(driver, crew or ray_session.enter_context(muster), lease, run, streams)
            except OSError as error:
                raise RunError(described(error)) from None
            finally:
                ray_session.close()
                with suppress(OSError):  # A full disk has been reported already.
                    lease.confirm()
                    driver.sweep_up()
                    if driver.try_to_finish() or driver.state.halted:
                        refresh_report(folder, driver.state)
    if reason := failure_of(driver.state):
        raise RunError(reason)


def _driver(folder: SweepFolder, lease: Lease, run: Run) -> Driver:
    ledger = open_ledger(folder, lease)
    state = ledger.state
    if (limits := _checked_limits(folder, state, run)) != state.limits:
        ledger.record_for_sweep(Limited(limits))
    if can_be_revived(state):
        for name in state.studies:
            ledger.record(name, Revived())
    return Driver(folder, ledger)


def _work(driver: Driver, crew: Crew, lease: Lease, run: Run, streams: Streams) -> None:
    from tuner.runtime.tune_adapter import run_pool

    pool, next_status, has_warned = Pool(driver, crew.capacity, run.stop.check, run.on_note), 0.0, False

    def tick() -> bool:
        nonlocal next_status, has_warned
        run.stop.check()
        driver.tick()
        if (now := time.monotonic()) >= next_status:
            lease.activity = pool.activity()
            with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
                if not has_warned and (note := no_room_note(driver.state)):
                    run.on_note(note)
                    has_warned = True
                run.on_status(status_of(driver.state, lease.activity))
            next_status = now + max(1, 30 * (time.monotonic() - now))
        return not driver.try_to_finish()

    run_pool(pool, crew.launch, tick)
