"""A stock sweep: baseline.py's training under Ray Tune's `OptunaSearch` and `ASHAScheduler`, with warm workers.

Usage: stock_sweep.py SPACE DATA SUBSET WORKERS EPOCHS OUT [KEY=VALUE]...

It prints a JSON line for each of EPOCHS epochs, which names the file in OUT that holds its weights. It has the
product's initial weights, and Ray is started as the product starts it.
"""

import json
import sys
import uuid
from pathlib import Path

import baseline
import safetensors.torch

from tuner.config.recipe_file import parse_assignments
from tuner.config.space_file import load_space
from tuner.data.dataset import list_pairs
from tuner.data.pair import faults_of
from tuner.training.first_weights import initial_weights
from tuner.workers.capacity import Demand
from tuner.workers.connection import connected

GRACE_EPOCHS, REDUCTION = 1, 3


def sweep(space, data, subset, workers, epochs, threads, scratch):
    import ray
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    base = space.studies[subset].base
    pairs = [pair for pair in list_pairs(data)[0] if pair.fault in faults_of(subset)]
    train, validation = (
        [(data / pair.input, data / pair.target) for pair in pairs if pair.split == split]
        for split in ("train", "validation")
    )

    def trial(settings, weights):
        baseline.torch.set_num_threads(threads)
        recipe = base.changed(settings)
        for _, score, trained in baseline.train(recipe, weights, baseline.loaders(recipe, train), validation):
            path = scratch / f"{uuid.uuid4()}.safetensors"
            safetensors.torch.save_file(trained, path)
            tune.report({"ssim": score, "weights": str(path)})

    class Count(tune.Stopper):
        left = epochs

        def __call__(self, trial_id, result):
            if self.left and not result.get("__duplicate__"):
                self.left -= 1
                print(
                    json.dumps({"trial": trial_id, "score": result["ssim"], "weights": result["weights"]}), flush=True
                )
            return False

        def stop_all(self):
            return not self.left

    ray.cloudpickle.register_pickle_by_value(baseline)
    tune.Tuner(
        tune.with_parameters(trial, weights=initial_weights(base)),
        param_space={
            key: tune.choice(d.choices) if d.choices else (tune.loguniform if d.log else tune.uniform)(d.low, d.high)
            for key, d in space.search.items()
        },
        tune_config=tune.TuneConfig(
            mode="max",
            metric="ssim",
            search_alg=OptunaSearch(points_to_evaluate=[{k: base.settings()[k] for k in space.search}], seed=base.seed),
            scheduler=ASHAScheduler(max_t=base.epochs, grace_period=GRACE_EPOCHS, reduction_factor=REDUCTION),
            num_samples=-1,
            max_concurrent_trials=workers,
            reuse_actors=True,
        ),
        run_config=tune.RunConfig(storage_path=str(scratch), stop=Count(), verbose=0),
    ).fit()


def main(space_file, data, subset, workers, epochs, out, *settings):
    space = load_space(Path(space_file), parse_assignments(settings))
    with connected(None, Demand(int(workers), 0)) as connection:
        sweep(space, Path(data).absolute(), subset, int(workers), int(epochs), connection.threads, Path(out))


if __name__ == "__main__":
    main(*sys.argv[1:])
