"""The failures that users are told about in one message."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(Exception):
    """The user's input is wrong. Nothing was started or changed."""


class RunError(Exception):
    """Work that had started could not go on."""


class DivergedError(RunError):
    """The loss or the score stopped being a number."""


class DamagedError(RunError):
    """A file that this program wrote is missing, or no longer matches its checksum."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def counted(count: int, noun: str) -> str:
    """Such as `1 pair` or `2,000 pairs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """A sentence on a name that is not valid, with the nearest that is."""
    names, section = list(valid), str(name).rpartition(".")[0]
    nearest = _nearest(str(name), names)
    siblings = [each for each in names if section and each.startswith(f"{section}.")]
    advice = f"Did you mean {nearest}?" if nearest else f"Choose from {', '.join(siblings or names)}."
    return f"unknown {what} {name!r}. {advice}"


def _nearest(typed: str, names: list[str]) -> str | None:
    """A section that two dotted names share does not make them alike, so their keys must be."""

    def likeness(first: str, second: str) -> float:
        return difflib.SequenceMatcher(None, first.lower(), second.lower()).ratio()

    def of_keys(name: str) -> float:
        return likeness(typed.rpartition(".")[2], name.rpartition(".")[2])

    close = [name for name in names if of_keys(name) > 0.65 or ("." not in typed and likeness(typed, name) > 0.8)]
    return max(close, key=lambda name: of_keys(name) * ("." in typed) + likeness(typed, name), default=None)


def cannot(verb: str, noun: str, problems: Sequence[str]) -> str:
    """A heading such as "Cannot read 2 files:", and a line for each problem."""
    return "\n  ".join([f"Cannot {verb} {counted(len(problems), noun)}:", *problems])


def described(error: OSError) -> str:
    """An error of the operating system as a sentence."""
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
