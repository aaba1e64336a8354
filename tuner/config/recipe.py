"""Every setting of one two-phase training."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from pydantic import Field, model_validator

from tuner.config.schema import Number, Schema, Whole
from tuner.config.yaml_text import dump_yaml
from tuner.system.errors import InputError, unknown

Settings = Mapping[str, Any]
"""Values by dotted name, such as `{"loss.alpha": 0.2}`."""

MAX_LONGER = 1000
_IN_EPOCHS = (
    "phase1.epochs",
    "phase1.halve_every",
    "phase2.epochs",
    "phase2.halve_every",
    "discriminator.start_epoch",
    "early_stopping.patience",
)
RIVALS = {
    f"{phase}.{name}": f"{phase}.{rival}"
    for phase in ("phase1", "phase2")
    for name, rival in (("patches", "patches_per_image"), ("patches_per_image", "patches"))
}
"""For a setting, the one that it replaces, since both say the same thing."""


class Network(Schema):
    """Which generator, and how it starts."""

    name: Literal["lmspec", "compact"]
    identity_start: bool = False


class Optimisation(Schema):
    """How the generator's weights are updated. The discriminator always has a plain Adam."""

    name: Literal["adam", "muon"] = "adam"
    weight_decay: Number = Field(0, ge=0)
    clip: Number | None = Field(None, gt=0)


class Loss(Schema):
    """The weight of each term of the loss."""

    alpha: Number = Field(ge=0)
    beta: Number = Field(ge=0)
    gamma: Number = Field(ge=0)
    delta: Number = Field(ge=0)
    colour: Number = Field(0, ge=0)

    @model_validator(mode="after")
    def _something_to_learn(self) -> Self:
        if not (self.alpha or self.beta or self.gamma):
            raise ValueError("alpha, beta and gamma are all 0, but at least one must be above 0")
        return self

    def weights(self) -> dict[str, float]:
        """Each term's weight, by its name."""
        return self.model_dump()


class Phase(Schema):
    """One of the two stretches of a training."""

    patch: Whole = Field(ge=16, le=2048, multiple_of=8)
    patches_per_image: Whole | None = Field(None, ge=1, le=1000)
    patches: Whole | None = Field(None, ge=1, le=10_000_000)
    epochs: Whole = Field(ge=0, le=10_000)
    batch_size: Whole = Field(ge=1, le=4096)
    lr: Number = Field(gt=0)
    halve_every: Whole = Field(ge=1)

    @model_validator(mode="after")
    def _one_epoch_size(self) -> Self:
        if (self.patches is None) == (self.patches_per_image is None):
            raise ValueError("one of patches and patches_per_image should be a number, and the other null")
        return self

    def patches_an_epoch(self, pairs: int) -> int:
        """The size of an epoch on this many training pairs."""
        return self.patches or pairs * (self.patches_per_image or 0)


class Adversary(Schema):
    """When the discriminator joins, and how fast it learns."""

    start_epoch: Whole = Field(ge=0)
    lr: Number = Field(gt=0)


class Schedule(Schema):
    """How the learning rates and the average of the weights run within a phase."""

    decay: Literal["halving", "cosine"] = "halving"
    warmup: Number = Field(0, ge=0, lt=1)
    average: Number = Field(0, ge=0, lt=1)


class DataUse(Schema):
    """How the training split is used."""

    identity_share: Number = Field(0, ge=0, lt=1)
    extra_validation: Number = Field(0, ge=0, le=0.5)


class EarlyStopping(Schema):
    """When a phase ends for want of progress."""

    patience: Whole = Field(8, ge=1)
    min_delta: Number = Field(0.0005, ge=0)


class Recipe(Schema):
    """Every setting of one two-phase training. docs/recipes.md describes the keys."""

    seed: Whole = Field(ge=0, lt=2**32)
    model: Network
    optimiser: Optimisation = Field(default_factory=lambda: Optimisation.model_validate({}))
    loss: Loss
    phase1: Phase
    phase2: Phase
    discriminator: Adversary
    schedule: Schedule = Field(default_factory=lambda: Schedule.model_validate({}))
    data: DataUse = Field(default_factory=lambda: DataUse.model_validate({}))
    early_stopping: EarlyStopping | None = None

    @model_validator(mode="after")
    def _epochs_fit(self) -> Self:
        if not self.phase1.epochs:
            raise ValueError("phase1.epochs: should be at least 1, but it is 0")
        if self.adversarial and self.discriminator.start_epoch >= self.phase2.epochs:
            raise ValueError(
                f"discriminator.start_epoch: should be below phase2.epochs ({self.phase2.epochs}), but it is "
                f"{self.discriminator.start_epoch}, so the discriminator would never start. "
                "Lower it, or set loss.delta to 0."
            )
        return self

    @property
    def adversarial(self) -> bool:
        """Whether a discriminator is trained."""
        return self.loss.delta > 0 and self.phase2.epochs > 0

    @property
    def epochs(self) -> int:
        """Of both phases."""
        return self.phase1.epochs + self.phase2.epochs

    @property
    def discriminator_start(self) -> int:
        """Epochs of both phases that are complete when the discriminator is due to join."""
        return min(self.phase1.epochs + self.discriminator.start_epoch, self.epochs)

    def settings(self) -> dict[str, Any]:
        """Every value, by dotted name."""
        flat = {}
        for section, content in self.model_dump().items():
            is_section = isinstance(content, dict)
            flat.update({f"{section}.{key}": v for key, v in content.items()} if is_section else {section: content})
        return flat

    def changed(self, settings: Settings, source: object = "recipe") -> "Recipe":
        """This recipe with some settings replaced."""
        return Recipe.checked(merged(self.model_dump(), settings, source), source)

    def longer(self, factor: float) -> "Recipe":
        """This recipe with all that it counts in epochs stretched by `factor`, and its average of the weights too."""
        if not 1 <= factor <= MAX_LONGER:
            raise InputError(f"--longer should be from 1 to {MAX_LONGER}, but it is {factor:g}.")
        settings = self.settings()
        changes = {name: math.floor(settings[name] * factor + 0.5) for name in _IN_EPOCHS if name in settings}
        changes["schedule.average"] = self.schedule.average ** (1 / factor)
        return self.changed(changes, f"--longer {factor:g}")

    def to_yaml(self) -> str:
        """A recipe file that names every setting."""
        return dump_yaml(self.model_dump())


_SECTIONS: dict[str, type[Schema]] = {
    "model": Network,
    "optimiser": Optimisation,
    "loss": Loss,
    "phase1": Phase,
    "phase2": Phase,
    "discriminator": Adversary,
    "schedule": Schedule,
    "data": DataUse,
    "early_stopping": EarlyStopping,
}
SETTING_NAMES = ("seed", *(f"{name}.{key}" for name, section in _SECTIONS.items() for key in section.model_fields))


def merged(content: Settings, changes: Settings, source: object) -> dict[str, Any]:
    """`content` with `changes` laid over it. Changes may be nested, dotted or both."""
    result = dict(content)
    given: set[str] = set()
    for key, value in changes.items():
        section, _, name = str(key).partition(".")
        if name:
            if key not in SETTING_NAMES:
                raise InputError(f"{source}: {unknown('setting', key, SETTING_NAMES)}")
            value = {name: value}
        if isinstance(value, dict):
            names = {f"{section}.{inner}" for inner in value}
            if twice := names & given:
                raise InputError(f"{source}: {min(twice)} is given twice.")
            given |= names
            value = _merged_section(section, result.get(section), value)
        result[section] = value
    return result


def _merged_section(section: str, old: object, changes: dict[str, Any]) -> dict[str, Any]:
    result = dict(old) if isinstance(old, dict) else {}
    for name, value in changes.items():
        result[name] = value
        if value is not None and (rival := RIVALS.get(f"{section}.{name}")):
            result[rival.partition(".")[2]] = None
    return result


def value_types(setting: str) -> tuple[Any, ...]:
    """The types that a setting's value may have, such as `(int, NoneType)`."""
    section, _, name = setting.partition(".")
    hint = get_type_hints(_SECTIONS[section])[name]
    return get_args(hint) if get_origin(hint) is Union else (hint,)
