"""What the name of a folder or a file says about a frame. One vocabulary covers every layout that is understood."""

import re
from collections.abc import Iterable
from typing import Literal

from tuner.data.pair import Fault, Split

Role = Literal["input", "target"]

_SPLITS: dict[Split, str] = {
    "train": "train|training|our485",
    "validation": "val|valid|validation",
    "test": "test|testing",
}
_EVALUATION = "eval|evaluation|eval15"
_SPLIT_ENDING = "(set|data|images|split)?"
_FAULTS: dict[Fault, str] = {
    "over": "(real)?over(exp|exposed|exposure)?",
    "under": "(real)?under(exp|exposed|exposure)?|low",
}
_ROLES: dict[Role, str] = {
    "target": "normal|norm|gt|high|clean|target|groundtruth",
    "input": "overexposed|underexposed|unnorm|exp|input|low|corrupted",
}


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def split_named(name: str, *, beside_test: bool = False) -> Split | None:
    """The split that a name stands for. `eval` is the test split, or validation if another name is the test."""
    if re.fullmatch(f"({_EVALUATION}){_SPLIT_ENDING}", _word(name)):
        return "validation" if beside_test else "test"
    for split, words in _SPLITS.items():
        if re.fullmatch(f"({words}){_SPLIT_ENDING}", _word(name)):
            return split
    return None


def names_a_test(names: Iterable[str]) -> bool:
    """Whether one of the names can only mean the test split."""
    return any(split_named(name, beside_test=True) == "test" for name in names)


def fault_named(name: str) -> Fault | None:
    """The fault that a name stands for."""
    for fault, words in _FAULTS.items():
        if re.fullmatch(f"({words})(frames|images)?", _word(name)):
            return fault
    return None


def role_named(name: str) -> Role | None:
    """Whether a folder of this name holds inputs or targets."""
    for role, words in _ROLES.items():
        if re.fullmatch(f"({words})(s|frames|images)?", _word(name)):
            return role
    return None


def without_role(stem: str, role: Role) -> str:
    """A lower-case file name less a word for its role at either end, as in LOL-v2's `low00001` and `normal00001`."""
    words = _ROLES[role]
    return re.sub(rf"^({words})(?![a-z])[\W_]*|[\W_]*(?<![a-z])({words})$", "", stem)
