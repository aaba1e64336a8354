"""Keeping the frames that a model has seen out of its tests."""

from collections.abc import Sequence
from dataclasses import replace

from tuner.data.dataset import Dataset
from tuner.data.likeness import look_like_any
from tuner.system.errors import InputError, counted


def without_seen_tests(dataset: Dataset, seen: Sequence[str], by: str) -> Dataset:
    """The data less the test pairs whose targets are among the lines of a `seen.txt`. `by` says whose that is."""
    if not seen:
        return dataset
    words = [line.split() for line in seen]
    digests, looks = {digest for digest, *_ in words}, [look for _, *known in words for look in known]
    tests = [pair for pair in dataset.pairs if pair.split == "test"]
    is_familiar = look_like_any([pair.look for pair in tests], looks)
    left_out = {pair for pair, familiar in zip(tests, is_familiar) if familiar or pair.target_digest in digests}
    if not left_out:
        return dataset
    note = f"Left out {counted(len(left_out), 'pair')} that {by} saw in training."
    return replace(dataset, pairs=tuple(p for p in dataset.pairs if p not in left_out), notes=(*dataset.notes, note))


def for_fine_tuning(dataset: Dataset, seen: Sequence[str]) -> Dataset:
    """The data with a test split that the starting model has not seen either."""
    fresh = without_seen_tests(dataset, seen, "the starting model")
    for fault in dataset.faults:
        if not fresh.select(fault, "test"):
            raise InputError(f"The starting model saw every {fault} test frame of {dataset.source} in training.")
    return fresh
