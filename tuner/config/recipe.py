"""Every setting of one two-phase training."""

import copy
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

from pydantic import AfterValidator, Field, JsonValue, field_validator, model_validator

from tuner.config.measures import SIMILARITIES
from tuner.config.schema import FileText, Number, Schema, Whole
from tuner.config.yaml_text import dump_yaml
from tuner.system.errors import InputError, unknown

Settings = Mapping[str, Any]
"""Values by dotted name, such as `{"loss.alpha": 0.2}`."""

MAX_LONGER = 1000
BUILTIN_NETWORKS = ("lmspec", "compact")
BUILTIN_EXTRAS = ("charbonnier", "mse")
MAPPINGS = ("model.args", "loss.extra")
"""The settings whose keys the user chooses. Each key is a setting, such as `model.args.width`."""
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


def _an_identifier(name: str) -> str:
    if not name.isidentifier():
        raise ValueError(f"should be a plain name, but it is {name!r}. Give a plug-in's file with --plugin")
    return name


Name = Annotated[str, AfterValidator(_an_identifier)]


class Network(Schema):
    """Which generator, and how it starts."""

    name: Name
    args: dict[Name, JsonValue] = Field(default_factory=dict)
    output: int | str | None = None
    multiple: Whole | None = Field(None, ge=1, le=1024)
    identity_start: bool = False
    start: FileText | None = None
    start_checksum: str | None = None

    @field_validator("args", mode="before")
    @classmethod
    def _as_given(cls, args: Any) -> Any:
        """A null leaves an argument to its default. `settings` gives lists as JSON, which is read back here."""
        if not isinstance(args, dict):
            return {} if args is None else args
        return {name: _from_setting(value) for name, value in args.items() if value is not None}

    @model_validator(mode="after")
    def _suits_a_builtin(self) -> Self:
        if not isinstance(self.start, str | None):
            raise ValueError(f"start should be a path, but it is {self.start!r}")
        if not self.is_builtin:
            return self
        if self.output is not None or self.multiple is not None:
            raise ValueError(f"output and multiple are for a plug-in's network, but the name is {self.name}")
        if surplus := self.args.keys() - ({"width"} if self.name == "compact" else set()):
            raise ValueError(f"{self.name} has no argument {min(surplus)}. Only compact has one, width")
        if type(width := self.args.get("width", 16)) is not int or not 4 <= width <= 256:
            raise ValueError(f"args.width should be a whole number from 4 to 256, but it is {width!r}")
        return self

    @property
    def is_builtin(self) -> bool:
        """Whether it needs no plug-in."""
        return self.name in BUILTIN_NETWORKS

    @property
    def architecture(self) -> str:
        """Equal for networks that differ in their weights at most."""
        return self.model_dump_json(include={"name", "args", "output", "multiple"})

    def arguments(self) -> dict[str, Any]:
        """A copy of `args`, which a constructor may change."""
        return copy.deepcopy(self.args)


def _as_setting(value: Any) -> Any:
    """A setting's value can be compared and put in a table, so a list is its JSON."""
    return json.dumps(value) if isinstance(value, list | dict) else value


def _from_setting(value: Any) -> Any:
    with suppress(ValueError):
        if isinstance(value, str) and value.startswith(("[", "{")):
            return json.loads(value)
    return value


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
    extra: dict[Name, Annotated[Number, Field(ge=0)]] = Field(default_factory=dict)

    @field_validator("extra", mode="before")
    @classmethod
    def _without_nulls(cls, extra: Any) -> Any:
        return {k: v for k, v in extra.items() if v is not None} if isinstance(extra, dict) else extra or {}

    @model_validator(mode="after")
    def _something_to_learn(self) -> Self:
        if not (self.alpha or self.beta or self.gamma or any(self.extra.values())):
            raise ValueError("alpha, beta and gamma are all 0, but at least one, or an extra term, must be above 0")
        return self

    def weights(self) -> dict[str, float]:
        """Each term's weight, by its name."""
        return self.model_dump(exclude={"extra"}) | {f"extra.{name}": weight for name, weight in self.extra.items()}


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
    validation_frames: Whole | None = Field(None, ge=1)
    quarter_turns: bool = False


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
    objective: str = "ssim"
    early_stopping: EarlyStopping | None = None

    @model_validator(mode="after")
    def _epochs_fit(self) -> Self:
        if self.objective not in SIMILARITIES:
            raise ValueError(f"objective: {unknown('measure', self.objective, SIMILARITIES)}")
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

    @property
    def user_terms(self) -> list[str]:
        """The loss terms that a plug-in has to define."""
        return [name for name, weight in self.loss.extra.items() if weight and name not in BUILTIN_EXTRAS]

    @property
    def user_names(self) -> list[str]:
        """Those, and the network if it is not built in."""
        return self.user_terms if self.model.is_builtin else [self.model.name, *self.user_terms]

    def settings(self) -> dict[str, Any]:
        """Every value, by dotted name."""
        flat = {}
        for section, content in self.model_dump().items():
            is_section = isinstance(content, dict)
            flat.update({f"{section}.{key}": v for key, v in content.items()} if is_section else {section: content})
        for mapping in MAPPINGS:
            flat.update({f"{mapping}.{key}": _as_setting(value) for key, value in flat.pop(mapping).items()})
        return flat

    def differences(self, other: "Recipe") -> list[str]:
        """The names of the settings in which the two differ."""
        ours, theirs = self.settings(), other.settings()
        return [key for key in ours | theirs if ours.get(key) != theirs.get(key)]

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
SETTING_NAMES = (
    "seed",
    "objective",
    *(f"{name}.{key}" for name, section in _SECTIONS.items() for key in section.model_fields),
)


def is_setting(key: object) -> bool:
    """Whether a dotted name is that of a setting."""
    return key in SETTING_NAMES or str(key).rpartition(".")[0] in MAPPINGS


def merged(content: Settings, changes: Settings, source: object) -> dict[str, Any]:
    """`content` with `changes` laid over it. Changes may be nested, dotted or both."""
    result = dict(content)
    given: set[str] = set()
    for key, value in sorted(changes.items(), key=lambda item: item[0] != "model.start"):
        section, _, name = str(key).partition(".")
        if name:
            if not is_setting(key):
                raise InputError(f"{source}: {unknown('setting', key, SETTING_NAMES)}")
            name, _, entry = name.partition(".")
            value = {name: {entry: value} if entry else value}
        if isinstance(value, dict):
            names = {f"{section}.{inner}" for inner in value} - set(MAPPINGS)
            if twice := names & given:
                raise InputError(f"{source}: {min(twice)} is given twice.")
            given |= names
            value = _merged_section(section, result.get(section), value)
        result[section] = value
    return result


def _merged_section(section: str, old: object, changes: dict[str, Any]) -> dict[str, Any]:
    result = dict(old) if isinstance(old, dict) else {}
    if "start" in changes and changes["start"] != result.get("start", changes["start"]):
        result.pop("start_checksum", None)
    for name, value in changes.items():
        is_mapping = f"{section}.{name}" in MAPPINGS and isinstance(value, dict) and isinstance(result.get(name), dict)
        result[name] = result[name] | value if is_mapping else value
        if value is not None and (rival := RIVALS.get(f"{section}.{name}")):
            result[rival.partition(".")[2]] = None
    return result


def value_types(setting: str) -> tuple[Any, ...]:
    """The types that a setting's value may have, such as `(int, NoneType)`."""
    if (mapping := setting.rpartition(".")[0]) in MAPPINGS:
        return (float,) if mapping == "loss.extra" else (int, float, str)
    section, _, name = setting.partition(".")
    hint = get_type_hints(_SECTIONS[section])[name]
    return get_args(hint) if get_origin(hint) is Union else (hint,)
