"""A base recipe, the settings to search, and a budget."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_serializer, model_validator

from tuner.config.duration import parse_duration
from tuner.config.recipe import MAPPINGS, Recipe, value_types
from tuner.config.run_options import MAX_TRIALS
from tuner.config.schema import Number, Schema, Subset, Variants, Whole

MAX_BY_HAND = 100


class Dimension(Schema):
    """The values that one setting may take: a list of choices, or a range."""

    choices: tuple[Any, ...] = ()
    low: Number = 0
    high: Number = 0
    log: bool = False
    step: Number | None = Field(None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _list_or_range(cls, content: Any) -> Any:
        if isinstance(content, list) and content:
            return {"choices": content}
        if not isinstance(content, dict):
            raise ValueError(f"expected a list of values or {{low: …, high: …}}, but it is {content!r:.60}")
        return content

    @model_validator(mode="after")
    def _sound_range(self) -> Self:
        if self.choices:
            return self
        if missing := {"low", "high"} - self.model_fields_set:
            raise ValueError(f"a range needs {' and '.join(sorted(missing, reverse=True))}")
        if self.low >= self.high:
            raise ValueError(f"a range needs low < high, but low is {self.low:g} and high is {self.high:g}")
        if self.log and self.low <= 0:
            raise ValueError(f"a log range needs low > 0, but low is {self.low:g}")
        if self.step and self.log:
            raise ValueError(f"a log range cannot have a step, but step is {self.step:g}")
        if self.step and abs((steps := (self.high - self.low) / self.step) - round(steps)) > 1e-9:
            raise ValueError(f"steps of {self.step:g} do not lead from {self.low:g} to {self.high:g}")
        return self

    @model_serializer
    def _as_typed(self) -> Any:
        return list(self.choices) or {name: getattr(self, name) for name in sorted(self.model_fields_set, reverse=True)}

    def __str__(self) -> str:
        if self.choices:
            return ", ".join(map(str, self.choices))
        spacing = f", step {self.step:g}" if self.step else ", log" if self.log else ""
        return f"{self.low:g} to {self.high:g}{spacing}"

    def is_whole(self, setting: str, base: Recipe) -> bool:
        """Whether this range of a setting has whole numbers only. For an argument, its ends tell."""
        if not setting.startswith("model.args."):
            return int in value_types(setting)
        if self.choices:
            return all(type(choice) is int for choice in self.choices)
        is_a_share = self.high <= 1
        has_fractions = any(number != int(number) for number in self.landmarks)
        return not (is_a_share or has_fractions or isinstance(base.settings().get(setting), float))

    def examples(self, setting: str, base: Recipe) -> tuple[Any, ...]:
        """The `landmarks`, as a trial would have them."""
        if self.choices or not setting.startswith("model.args.") or not self.is_whole(setting, base):
            return self.landmarks
        return tuple(map(int, self.landmarks))

    @property
    def landmarks(self) -> tuple[Any, ...]:
        """Values that are all valid only if the whole dimension is."""
        return self.choices or (self.low, *([self.low + self.step] if self.step else []), self.high)


class Rungs(Schema):
    """The epochs of each phase at which trials are compared."""

    phase1: tuple[Annotated[Whole, Field(ge=1)], ...] = ()
    phase2: tuple[Annotated[Whole, Field(ge=1)], ...] = ()


class Finals(Schema):
    """How many challengers train again, and on how many fresh seeds."""

    candidates: Whole = Field(2, ge=1, le=100)
    seeds: Whole = Field(2, ge=2, le=100)


class Options(Schema):
    """What a space says about the sweep as a whole."""

    search: dict[str, Dimension] = Field(default_factory=dict)
    trials: Whole | None = Field(None, ge=1, le=MAX_TRIALS)
    rungs: Rungs | None = None
    finals: Finals | None = None
    checkpoint_cap_gb: Number = Field(20, gt=0)


class SpaceFile(Options, Variants):
    """A space as it is typed. docs/recipes.md describes the keys."""

    recipe: Annotated[dict[str, Any], BeforeValidator(lambda v: {"base": v} if isinstance(v, str) else v)] = Field(
        default_factory=dict
    )
    recipes: dict[Annotated[str, BeforeValidator(str)], dict[str, Any]] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)
    by_hand: list[dict[str, Any]] = Field(default_factory=list, alias="try", max_length=MAX_BY_HAND)
    budget: Annotated[float, BeforeValidator(lambda value: parse_duration(str(value)))] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        kinds = [kind for kind in ("search", "recipes", "grid") if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError(f"a space needs one of search, recipes and grid, but has {' and '.join(kinds) or 'none'}")
        if self.by_hand and not self.search:
            raise ValueError("try: this is for a search. To add a recipe to fixed ones, list it under recipes")
        return self


class Finding(Schema):
    """How well an earlier sweep did with some values of the searched settings."""

    settings: dict[str, Any]
    standing: float
    """Among that sweep's trials, in standard deviations."""


class StudySpace(Schema):
    """The part of a space for one subset."""

    base: Recipe
    fixed: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """For a space of fixed recipes: how each differs from `base`, which is the first of them."""
    findings: tuple[Finding, ...] = ()


class Space(Options):
    """A resolved space: it names no other file, so a sweep folder can keep it."""

    name: str
    studies: dict[Subset, StudySpace]
    budget: float | None = None
    by_hand: tuple[dict[str, Any], ...] = ()
    """The settings of each entry of `try`."""
    overrides: dict[str, Any] = Field(default_factory=dict)
    """What `--set` gave. The bases have it already."""
    has_default_limits: bool = False
    """`trials` and `budget` are a built-in space's, so any limit of the user's replaces both."""
    revision: int = 0
    """How often `resume --space` has changed it."""

    @property
    def is_fixed(self) -> bool:
        """Whether it lists recipes, and searches nothing."""
        return any(study.fixed for study in self.studies.values())

    def distinct_recipes(self) -> list[Recipe]:
        """A recipe for each network, start and set of extra terms: those listed, and the searched ones' examples."""
        found = {}
        for study in self.studies.values():
            own = {key: d for key, d in self.search.items() if key.startswith(("model.name", *MAPPINGS))}
            examples = [{key: value} for key, d in own.items() for value in d.examples(key, study.base)]
            for recipe in map(study.base.changed, [{}, *study.fixed.values(), *self.by_hand, *examples]):
                found[recipe.model.architecture, recipe.model.start, *recipe.user_names] = recipe
        return list(found.values())

    def as_typed(self, trials: int | None, budget: float | None) -> dict[str, Any]:
        """The content of a space file that runs this sweep again, with these limits."""
        bases = {subset: study.base.model_dump() for subset, study in self.studies.items()}
        common = next(iter(bases.values()))
        content: dict[str, Any] = {"recipe": common, "per_subset": {k: v for k, v in bases.items() if v != common}}
        if self.is_fixed:
            names = next(iter(self.studies.values())).fixed
            content["recipes"] = {n: {"per_subset": {k: s.fixed[n] for k, s in self.studies.items()}} for n in names}
        content |= self.model_dump(mode="json", include=set(Options.model_fields))
        content |= {"try": list(self.by_hand), "trials": trials, "budget": budget and f"{budget:.0f}s"}
        return {key: value for key, value in content.items() if value}
