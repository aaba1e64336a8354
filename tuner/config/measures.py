"""The measures of a corrected frame against its target, as people see them. `model/measures.py` computes them."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Measure:
    """How a measure is named and written."""

    label: str
    digits: int
    unit: str = ""
    is_similarity: bool = False
    """Higher is better. Similarities are quick to compute, so every scored model gets them, and not just champions."""
    is_headline: bool = True
    """It appears in the short table of champions too."""

    def text(self, value: float) -> str:
        """A value, with the digits that mean something."""
        return f"{value:.{self.digits}f}{self.unit}"


MEASURES = {
    "psnr": Measure("PSNR", 2, is_similarity=True),
    "ssim": Measure("SSIM", 4, is_similarity=True),
    "delta_e": Measure("CIEDE2000", 2),
    "hue_error": Measure("hue error", 2, "°", is_headline=False),
}
SIMILARITIES = tuple(name for name, measure in MEASURES.items() if measure.is_similarity)
HEADLINES = tuple(name for name, measure in MEASURES.items() if measure.is_headline)


def score_text(scores: Mapping[str, float], name: str) -> str:
    """One of a model's scores. A model from before the measure was added has none."""
    return MEASURES[name].text(scores[name]) if name in scores else "-"
