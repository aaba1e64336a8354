"""The base of every validated file, and the wording of what is wrong with one."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SkipValidation, ValidationError, model_validator

from tuner.system.errors import InputError, unknown

Subset = Literal["over", "under", "combined"]
SUBSETS: tuple[Subset, ...] = get_args(Subset)


def _not_a_switch(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, but it is {str(value).lower()}")
    return value


Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Number = Annotated[float, BeforeValidator(_not_a_switch)]
FileText = Annotated[str, SkipValidation]
"""It may hold a file name that is not UTF-8, which pydantic would refuse."""


class Schema(BaseModel):
    """A frozen model that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in content if isinstance(content, dict) else ():
            if key not in known:
                raise ValueError(unknown("key", key, known))
        return content

    @classmethod
    def checked(cls, content: Any, source: object) -> Self:
        """Validate, and word the first fault for the user. `source` is where the content came from."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{source}: {_describe(error)}") from None


class Variants(Schema):
    """Keys that replace a file's others on one subset."""

    per_subset: dict[Subset, dict[str, Any]] = Field(default_factory=dict)


def _describe(error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "value_error":
        rule = str(first["ctx"]["error"])
    elif first["type"] == "missing":
        rule = "this key is required"
    else:
        expected = "should be `key: value` pairs" if first["type"] in ("model_type", "dict_type") else first["msg"]
        rule = f"{expected.removeprefix('Input ')}, but it is {first['input']!r:.60}"
    key = ".".join(str(part) for part in first["loc"] if part != "[key]")
    return (f"{key}: " if key else "") + rule + ("" if rule.endswith((".", "?")) else ".")


def parse_subsets(names: str | Iterable[str] | None) -> tuple[Subset, ...] | None:
    """Read a list such as `over,under`."""
    if names is None:
        return None
    words = [word.strip().lower() for word in (names.split(",") if isinstance(names, str) else names)]
    for word in words or [""]:
        if word not in SUBSETS:
            raise InputError(f"--subsets: {unknown('subset', word, SUBSETS)}")
    return tuple(subset for subset in SUBSETS if subset in words)
