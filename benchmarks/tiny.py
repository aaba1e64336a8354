"""Made-up data and a tiny space, for the benchmarks that measure the machinery and not the training."""

from pathlib import Path

import numpy as np
from PIL import Image

from tuner.config.yaml_text import dump_yaml
from tuner.data.synthesis import write_pairs

RECIPE = {
    "base": "compact",
    "loss": {"delta": 0.01},
    "phase1": {"patch": 32, "patches_per_image": 2, "epochs": 12, "batch_size": 4},
    "phase2": {"patch": 32, "patches_per_image": 2, "epochs": 6, "batch_size": 4},
    "discriminator": {"start_epoch": 2},
}
SEARCH = {key: {"low": 1e-4, "high": 3e-3, "log": True} for key in ("phase1.lr", "phase2.lr", "discriminator.lr")}


def write_data(out, frames=20, side=64):
    def frame(seed):
        coarse = np.random.default_rng(seed).uniform(0.3, 1, (8, 8, 1)) * [200, 130, 100]
        return np.array(Image.fromarray(coarse.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC))

    write_pairs({Path(str(seed)): lambda seed=seed: frame(seed) for seed in range(frames)}, out, 0)
    return out


def write_space(path, recipe=None, **keys):
    path.write_text(dump_yaml({"recipe": RECIPE | (recipe or {}), "search": SEARCH} | keys))
    return path
