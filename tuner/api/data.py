"""Checking pairs, and making them."""

from pathlib import Path
from typing import Any

from tuner.api.notes import OnNote


def check_data(path: Path, on_note: OnNote) -> tuple[dict[str, dict[str, Any]], Path]:
    """Each fault's counts, sizes and uncorrected scores, and the place of the decoded frames."""
    from tuner.data.dataset import load_dataset

    dataset = load_dataset(path)
    for note in dataset.notes:
        on_note(note)
    from tuner.inference.overview import overview

    return overview(dataset), dataset.store.path


def make_pairs(frames: Path, out: Path, seed: int, both: float, on_note: OnNote) -> dict[str, int]:
    """Simulate faults on good frames, and return the number of pairs a fault in each split."""
    from tuner.data.synthesis import synthesise

    return synthesise(frames, out, seed, both, on_note)
