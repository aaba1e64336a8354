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
from tuner.report.page import report_page
from tuner.results import creation
from tuner.results.folder import SweepFolder
from tuner.results.journal import open_ledger
from tuner.results.status import Status, failure_of, status_of
from tuner.runtime.capacity import Demand
from tuner.runtime.connection import local_capacity
from tuner.runtime.crew import Crew, mustered
from tuner.runtime.driver import Driver
from tuner.runtime.logs import Streams, logging_to
from tuner.runtime.pool import Pool
from tuner.runtime.tasks import Runner, Setup
from tuner.search.events import Limited, Limits, Revived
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


def resume_sweep(path: Path, data: Path | None, run: Run) -> None:
    folder = SweepFolder.open(path)
    creation.limits_for(folder.space, Limits(), run.limits)
    with Lease(folder.path) as lease:
        folder, dataset = creation.same_data(folder, data)
        _drive(folder, dataset, lease, run)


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
                    _work(driver, crew or ray_session.enter_context(muster), folder, lease, run, streams)
            except OSError as error:
                raise RunError(described(error)) from None
            finally:
                ray_session.close()
                with suppress(OSError):  # A full disk has been reported already.
                    lease.confirm()
                    driver.sweep_up()
                    if driver.try_to_finish() or driver.state.halted:
                        write_file(folder.report, report_page(folder, ended=driver.state))
    if reason := failure_of(driver.state):
        raise RunError(reason)


def _driver(folder: SweepFolder, lease: Lease, run: Run) -> Driver:
    ledger = open_ledger(folder, lease)
    state, space = ledger.state, folder.space
    limits = creation.limits_for(space, state.limits, run.limits)
    if limits != state.limits:
        if limits.seconds is not None and limits.seconds <= state.seconds:
            spent = format_duration(state.seconds)
            raise InputError(
                f"The budget is a total over the sweep's life, and {spent} is spent. Give a larger --budget."
            )
        ledger.record_for_sweep(Limited(limits))
    if failure_of(state):
        for name in state.studies:
            ledger.record(name, Revived())
    return Driver(folder, ledger)


def _work(driver: Driver, crew: Crew, folder: SweepFolder, lease: Lease, run: Run, streams: Streams) -> None:
    from tuner.runtime.tune_adapter import run_pool

    pool, next_status = Pool(driver, crew.capacity, run.stop.check, run.on_note), 0.0

    def tick() -> bool:
        nonlocal next_status
        run.stop.check()
        driver.tick()
        if (now := time.monotonic()) >= next_status:
            lease.activity = pool.activity()
            with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
                run.on_status(status_of(driver.state, lease.activity))
            next_status = now + max(1, 30 * (time.monotonic() - now))
        return not driver.try_to_finish()

    run_pool(pool, crew.launch, folder.logs, tick)
