"""The failures that users are told about in one message."""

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
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cannot(verb: str, noun: str, problems: Sequence[str]) -> str:
    """A heading such as "Cannot read 2 files:", and a line for each problem."""
    return "\n  ".join([f"Cannot {verb} {counted(len(problems), noun)}:", *problems])


def described(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
