"""A sweep's workers, on a private Ray or on the user's cluster."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property

from tuner import __version__
from tuner.config.run_options import RunOptions
from tuner.sweep.driver import Driver
from tuner.sweep.status import Activity
from tuner.sweep.workers import Setup
from tuner.system.errors import InputError
from tuner.system.stopping import Stop
from tuner.workers import node_check
from tuner.workers.capacity import Demand
from tuner.workers.connection import Connection, connected, local_capacity
from tuner.workers.messages import Launch, Runner, RunnerFactory
from tuner.workers.pool import Pool


def _training_worker(setup: Setup, threads: int) -> Runner:
    from tuner.workers.worker import Worker

    return Worker(setup, threads)


class RayWorkers:
    """Serves one session. A private Ray is started only if there turns out to be work."""

    def __init__(
        self, options: RunOptions, stop: Stop, on_note: Callable[[str], None], runner: RunnerFactory = _training_worker
    ) -> None:
        self._address, self._demand = options.address, Demand(options.workers, options.gpus_per_worker)
        self._stop, self._on_note, self._runner = stop, on_note, runner
        self._exits = ExitStack()
        self._pool: Pool | None = None

    @contextmanager
    def session(self, setup: Setup) -> Iterator[None]:
        """Check every node of a cluster, or else that this machine has what was asked for."""
        self._setup = setup
        with self._exits:
            if self._address:
                _check_nodes(self._launch)
            else:
                local_capacity(self._demand)
            yield

    def run(self, driver: Driver, tick: Callable[[], bool]) -> None:
        """Do the driver's tasks, until `tick` returns False."""
        launch = self._launch
        from tuner.workers.tune_adapter import run_pool  # Ray may be imported only once it has been prepared.

        self._pool = Pool(driver, self._connection.capacity, self._stop.check, self._on_note)
        run_pool(self._pool, launch, tick)

    def activity(self) -> Activity:
        """What each worker is doing."""
        return self._pool.activity() if self._pool else []

    @cached_property
    def _connection(self) -> Connection:
        return self._exits.enter_context(connected(self._address, self._demand))

    @cached_property
    def _launch(self) -> Launch:
        for stale in self._setup.folder.glob(".shared-" + "[0-9a-f]" * 8):
            stale.unlink()
        marker = self._setup.folder / f".shared-{secrets.token_hex(4)}"
        marker.touch()
        self._exits.callback(marker.unlink, missing_ok=True)
        threads, gpu_share = self._connection.threads, self._connection.capacity().share
        return Launch(self._setup, self._runner, threads, gpu_share, __version__, marker)


def _check_nodes(launch: Launch) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ray.cloudpickle.register_pickle_by_value(node_check)
    check = ray.remote(num_cpus=0, max_calls=1)(node_check.node_problem)
    wanted = "GPU" if launch.gpu_share else "CPU"
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get(wanted)]
    pinned = (check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(n["NodeID"], soft=True)) for n in nodes)
    problems = ray.get([each.remote(*launch.node_check) for each in pinned])
    found = [f"{problem} Its address is {n['NodeManagerAddress']}." for n, problem in zip(nodes, problems) if problem]
    if found:
        raise InputError("\n".join(found))
