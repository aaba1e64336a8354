"""Sweeps of the built-in spaces on made-up curves, in which one setting matters, or none."""

import zlib
from dataclasses import replace

import numpy as np

from tests.search.made_up import SIZES, swept
from tuner.config.space_file import load_space
from tuner.search.dimensions import Axis
from tuner.search.effects import effects
from tuner.search.events import Limits
from tuner.sweep.problems import problems_of


def found_effects(name, seed, planted=None):
    """The planted setting costs up to 1, each other one up to 0.1, and a training's luck has a deviation of 0.05."""
    space, random = load_space(name), np.random.default_rng(seed)
    problem = replace(problems_of(space, SIZES)["under"], seed=seed, final_seeds=0)
    axes = {key: Axis(dimension) for key, dimension in problem.dimensions.items()}
    peaks, parting = dict(zip(axes, random.random(len(axes)))), problem.usual_timeline.stages[1].start

    def curve(study, trial, epoch):
        acting = [key for key in axes if epoch > parting or key not in problem.late]
        luck = np.random.default_rng(zlib.crc32(repr([seed, *(trial.params[key] for key in acting)]).encode())).normal()
        gaps = {
            key: abs(axes[key].position(trial.params[key]) - peaks[key]) / max(peaks[key], 1 - peaks[key])
            for key in acting
        }
        cost = sum((1 if key == planted else 0.1) * gap**2 for key, gap in gaps.items()) if planted else 0
        return 2 * (epoch > parting) + epoch / 100 + 0.05 * luck - cost

    return effects(swept({"under": problem}, Limits(space.trials), curve).state.studies["under"])


def comes_first(name, seed, planted):
    """Among the settings that begin to act when it does, as the report lists them."""
    found, late = found_effects(name, seed, planted), problems_of(load_space(name), SIZES)["under"].late
    rivals = [each for key, each in found.items() if (key in late) == (planted in late)]
    return bool(rivals) and max(rivals, key=lambda each: (each.is_clear, each.share)).setting == planted
