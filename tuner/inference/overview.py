"""What a data set holds, and how its frames score with no model at all."""

import statistics
from collections import Counter
from typing import Any

from tuner.config.measures import MEASURES
from tuner.data.dataset import Dataset
from tuner.data.pair import SPLITS
from tuner.model.hardware import Hardware
from tuner.model.measures import score_images


def overview(dataset: Dataset) -> dict[str, dict[str, Any]]:
    """For each fault: the pairs in each split, their sizes, and the uncorrected test scores."""
    found: dict[str, dict[str, Any]] = {}
    hardware = Hardware.detect()
    for fault in dataset.faults:
        sizes = Counter(dataset.store.size(row) for split in SPLITS for row in dataset.rows(fault, split)[:, 0])
        scores = score_images(dataset.images(fault, "test"), MEASURES, hardware)
        found[str(fault)] = {
            **{str(split): len(dataset.select(fault, split)) for split in SPLITS},
            "sizes": {f"{width}x{height}": count for (height, width), count in sizes.most_common()},
            "input": {measure: statistics.fmean(values) for measure, values in scores.items()},
        }
    return found
