"""Ray Tune runs the pool. One Tune trial is one task, and nothing of Tune's own state is ever restored."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow.fs
import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tuner.sweep.driver import Task
from tuner.system.errors import InputError, RunError
from tuner.system.files import remove
from tuner.workers import node_check, ray_internals
from tuner.workers.messages import Began, Fatal, Launch, Message, Ready, Runner
from tuner.workers.pool import Pool, Slot


class _Worker(tune.Trainable):
    """Each step passes on one report."""

    _runner: Runner

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        # Tune reuses a worker for a trial that asks for the same resources, so a token of memory names the slot.
        share = config["launch"].gpu_share
        return tune.PlacementGroupFactory([{"GPU" if share else "CPU": share or 1, "memory": 1 + config["slot"]}])

    def setup(self, config: dict[str, Any]) -> None:
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        task = new_config["task"]
        self._reports = self._do(task) if task else self._start(new_config["launch"])
        return True

    def step(self) -> dict[str, Any]:
        report = next(self._reports, None)
        return {"report": report, "done": report is None}

    def _start(self, launch: Launch) -> Iterator[Message]:
        try:
            if problem := node_check.node_problem(*launch.node_check):
                raise InputError(problem)
            if launch.gpu_share:
                from tuner.model.gpus import require_reserved_gpu

                require_reserved_gpu()
            self._runner = launch.runner(launch.setup, launch.threads)
        except InputError as error:
            yield Fatal(str(error) if problem else f"On {node_check.node_name()}: {error}")
        else:
            gpu = _own_gpu() if launch.gpu_share else None
            yield Ready(node_check.node_name(), os.getpid(), gpu, self._runner.uses_gpu)

    def _do(self, task: Task) -> Iterator[Message]:
        if not hasattr(self, "_runner"):
            raise RunError("This worker replaces one that died, and has not been started.")
        yield Began()
        yield from self._runner.run(task)


def _own_gpu() -> str:
    """Only Ray knows which environment variable names the GPUs of this vendor."""
    context = ray.get_runtime_context()
    return f"{context.get_node_id()[:4]}:{','.join(context.get_accelerator_ids()['GPU'])}"


class _Leave(BaseException):
    """Ends `Tuner.fit` at once. Tune's own way out waits for workers and writes state that nobody reads."""


@contextmanager
def _leaving_on_error() -> Iterator[None]:
    """Tune would take our exceptions for a trial's, and carry on."""
    try:
        yield
    except Exception as error:
        raise _Leave from error


class _Tasks(Searcher):
    def __init__(self, pool: Pool, launch: Launch, tick: Callable[[], bool]) -> None:
        super().__init__()
        self._pool, self._launch, self._tick = pool, launch, tick
        self._filled: list[Slot] = []

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        with _leaving_on_error():
            if not self._filled and not self._tick():
                raise _Leave from None
            self._filled = self._filled or self._pool.fill()
        if not self._filled:
            return None
        slot = self._filled.pop(0)
        return {"slot": slot.number, "task": slot.task, "launch": self._launch}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """`_Reports` hears of it."""


class _Reports(tune.Callback):
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        # Tune would keep every finished trial in memory, and look through them at each step.
        trials[:] = [trial for trial in trials if not trial.is_finished()]

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        slot = self._pool.slots[trial.config["slot"]]
        with _leaving_on_error():
            if result["report"]:
                self._pool.report(slot, result["report"])
            if result["done"]:
                self._pool.vacate(slot)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        with _leaving_on_error():
            self._pool.vacate(self._pool.slots[trial.config["slot"]], _last_error(trial))


def _last_error(trial: Trial) -> str:
    """`Trial.get_error` looks only where Tune would later copy the file to."""
    text = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
    return text.rpartition("Failure #")[2].partition("\n")[2].strip() or "no reason was given"


class _NoPreference(FIFOScheduler):
    def choose_trial_to_run(self, tune_controller: Any) -> None:
        """The stock choice cancels workers that are still starting."""


def run_pool(pool: Pool, launch: Launch, tick: Callable[[], bool]) -> None:
    """Run tasks for as long as `tick`, which is called many times a second, returns True."""
    ray_internals.tame_tune()
    scratch = Path(ray.get_runtime_context().get_temp_dir(), f"tune-{secrets.token_hex(4)}")
    try:
        tune.Tuner(
            _Worker,
            tune_config=tune.TuneConfig(
                search_alg=_Tasks(pool, launch, tick),
                scheduler=_NoPreference(),  # type: ignore[no-untyped-call]
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: f"slot{trial.config['slot']}",
            ),
            run_config=tune.RunConfig(
                name=secrets.token_hex(4),
                storage_path=str(scratch),
                storage_filesystem=pyarrow.fs.LocalFileSystem(),
                callbacks=[_Reports(pool)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        ).fit()
    except _Leave as leave:
        if leave.__cause__:
            raise leave.__cause__ from None
    finally:
        remove(scratch)
