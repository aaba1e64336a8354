"""Learning curves from the YAHPO Gym surrogate of LCBench (Pfisterer et al., 2022; Zimmer et al., 2021)."""

import json
import zlib
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from optuna.distributions import FloatDistribution, IntDistribution

from tuner.search.problem import Problem, Stage, Timeline, default_rungs

EPOCHS = 52
TUNING_TASKS = ["3945", "7593", "126026", "167104", "167168", "167200", "168330", "168868", "189873", "189906"]
DIMENSIONS = {  # In the order of the surrogate's inputs.
    "batch_size": IntDistribution(16, 512, log=True),
    "learning_rate": FloatDistribution(1e-4, 0.1, log=True),
    "momentum": FloatDistribution(0.1, 0.99),
    "weight_decay": FloatDistribution(1e-5, 0.1),
    "num_layers": IntDistribution(1, 5),
    "max_units": IntDistribution(64, 1024, log=True),
    "max_dropout": FloatDistribution(0.0, 1.0),
}


def at_fraction(fractions):
    """The parameters that lie the given fraction of the way along each dimension."""
    params = {}
    for (name, d), fraction in zip(DIMENSIONS.items(), fractions):
        value = d.low * (d.high / d.low) ** fraction if d.log else d.low + fraction * (d.high - d.low)
        params[name] = round(value) if isinstance(d, IntDistribution) else float(value)
    return params


def problem(seed):
    """The middle of the space is the reference. Rungs are the product's defaults, and there are no finals."""
    return Problem(
        timeline=lambda params: Timeline((Stage(0, tuple(params.items())),), EPOCHS),
        reference=at_fraction([0.5] * len(DIMENSIONS)),
        dimensions=DIMENSIONS,
        rungs=(*default_rungs(EPOCHS), EPOCHS),
        seed=seed,
    )


def task_ids(folder):
    """Each task's code. The encoding has a few more codes than the benchmark has tasks."""
    codes, space = (json.loads((folder / name).read_text()) for name in ("encoding.json", "config_space.json"))
    return {name: codes["OpenML_task_id"][name] for name in space["hyperparameters"][0]["choices"]}


@cache
def _surrogate(folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "model.onnx", options)


class Task:
    """Regret is 0 at the best of 2,000 random full trainings, and 1 at their median."""

    def __init__(self, folder: Path, name: str):
        self._folder, self._code, self._curves = folder, task_ids(folder)[name], {}
        draws = np.random.default_rng(0).random((2000, len(DIMENSIONS)))
        finals = self._accuracies([[EPOCHS, *at_fraction(draw).values()] for draw in draws])
        self._best, self._scale = finals.max(), finals.max() - np.median(finals)

    def _accuracies(self, rows):
        inputs = {"x_cat": np.full((len(rows), 1), self._code, np.int32), "x_cont": np.array(rows, np.float32)}
        return _surrogate(self._folder).run(None, inputs)[0][:, 1]

    def true_score(self, params, epoch):
        point = tuple(params[name] for name in DIMENSIONS)
        if point not in self._curves:
            self._curves[point] = self._accuracies([[number, *point] for number in range(1, EPOCHS + 1)]).tolist()
        return self._curves[point][epoch - 1]

    def observed_score(self, params, epoch, noise):
        """With an error for the epoch and an equal one for the whole training, together `noise` units of regret."""
        if not noise:
            return self.true_score(params, epoch)
        errors = np.random.default_rng(zlib.crc32(repr([params[name] for name in DIMENSIONS]).encode()))
        lasting, *passing = errors.standard_normal(EPOCHS + 1) * noise * float(self._scale) / 2**0.5
        return self.true_score(params, epoch) + lasting + passing[epoch - 1]

    def regret_of_pick(self, seen, noise):
        """The true regret of the (params, epoch) that looked best."""
        pick = max(seen, key=lambda point: self.observed_score(*point, noise))
        return float((self._best - self.true_score(*pick)) / self._scale)
