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
    names = list(valid)
    by_lower_case = {each.lower(): each for each in names}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    advice = f"Did you mean {by_lower_case[nearest[0]]}?" if nearest else f"Choose from {', '.join(names)}."
    return f"unknown {what} {name!r}. {advice}"


def cannot(verb: str, noun: str, problems: Sequence[str]) -> str:
    """A heading such as "Cannot read 2 files:", and a line for each problem."""
    return "\n  ".join([f"Cannot {verb} {counted(len(problems), noun)}:", *problems])


def described(error: OSError) -> str:
    """An error of the operating system as a sentence."""
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
