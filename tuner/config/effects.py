"""Settings that other settings leave without any effect."""

import itertools
from collections.abc import Mapping

from tuner.config.recipe import BUILTIN_NETWORKS, Recipe, Settings
from tuner.config.space import Dimension
from tuner.config.timeline import Onset, first_effect

_SWITCHES = ("loss.delta", "schedule.decay", "model.name")


def why_idle(key: str, settings: Settings) -> str | None:
    """Why the setting does nothing in a recipe with these settings, or None if it does something."""
    if first_effect(key) > Onset.PHASE1 and not settings["phase2.epochs"]:
        return "phase2.epochs is 0"
    if key.startswith("discriminator.") and not settings["loss.delta"]:
        return "loss.delta is 0, so no discriminator is trained"
    if key == "model.identity_start" and (settings["model.start"] or settings["model.name"] not in BUILTIN_NETWORKS):
        return "the first weights come from model.start, or from a plug-in's constructor"
    phase, _, name = key.partition(".")
    if name == "halve_every" and settings["schedule.decay"] != "halving":
        return f"schedule.decay is {settings['schedule.decay']}"
    if name == "halve_every" and settings[key] >= settings[f"{phase}.epochs"]:
        return f"the phase ends after {settings[f'{phase}.epochs']} epochs, before the first halving"
    return None


def idle_dimensions(search: Mapping[str, Dimension], base: Recipe) -> dict[str, str]:
    """The searched settings that do nothing in any trial, each with the cause."""
    found, settings = {}, base.settings()
    for key in search:
        varied = {name: search[name].landmarks for name in (*_SWITCHES, key) if name in search}
        causes = [why_idle(key, settings | dict(zip(varied, point))) for point in itertools.product(*varied.values())]
        if all(causes):
            found[key] = str(causes[0])
    return found


def idle_differences(ours: Recipe, theirs: Recipe) -> dict[str, str]:
    """If two recipes differ only in settings that do nothing: those, each with the cause."""
    first, second, different = ours.settings(), theirs.settings(), ours.differences(theirs)
    if all(why_idle(key, first) and why_idle(key, second) for key in different):
        return {key: str(why_idle(key, first)) for key in different}
    return {}
