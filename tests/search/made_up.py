"""Sweeps on made-up curves."""

import math

from tuner.config.space_file import load_space
from tuner.config.yaml_text import dump_yaml
from tuner.search.simulation import in_memory, simulate
from tuner.sweep.problems import problems_of

SIZES = {fault: {"train": 100, "test_megapixels": 1} for fault in ("over", "under")}
RATE = {"phase1.lr": {"low": 1e-5, "high": 1e-2, "log": True}, "loss.alpha": {"low": 0.01, "high": 2}}
SHORT = {"phase1.epochs": 9, "phase2.epochs": 6, "discriminator.start_epoch": 2}
SHORT |= {"phase2.patch": 128, "phase2.patches_per_image": 10}  # Every epoch costs the same.


def problems(tmp_path, subsets=("over",), **content):
    (tmp_path / "space.yaml").write_text(dump_yaml(content))
    everything = problems_of(load_space(tmp_path / "space.yaml"), SIZES)
    return {subset: everything[subset] for subset in subsets}


def hill(study, trial, epoch):
    """It rises with the epochs, and is highest where phase1.lr is 1e-3."""
    return 1 - 0.3 / (1 + epoch) - 0.05 * (math.log10(trial.params.get("phase1.lr", 1e-4)) + 3) ** 2


def swept(problems, limits, curve=hill, workers=2):
    ledger = in_memory(problems, limits)
    list(simulate(ledger, workers, curve))
    return ledger
