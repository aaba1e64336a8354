"""Whether the champion really beats the reference, judged on the test split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tuner.errors import counted, listing
from tuner.search import finals
from tuner.search.state import Study, Trial

CONFIDENCE = 0.95

Outcome = Literal["better", "worse", "no detectable difference", "reference wins", "unconfirmed", "no comparison"]


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    text: str
    looks: int
    seeds: int = 0
    ssim: tuple[float, float, float] | None = None
    """The champion's gain over the reference, and the ends of its interval."""
    psnr: tuple[float, float, float] | None = None
    discriminator: str | None = None


def interval(gains: Sequence[NDArray[np.float64]], confidence: float) -> tuple[float, float, float]:
    """The mean gain and its interval, from a seeds × images table for each test set.

    Seeds and images are two sources of luck. Each gets its own Student's t, and the two half-widths add
    in quadrature (Banerjee, 1961), which holds its level even with two seeds.
    """
    from scipy.special import stdtrit

    def squared_half_width(values: NDArray[np.float64]) -> float:
        if len(values) < 2:
            return 0
        return float(stdtrit(len(values) - 1, (1 + confidence) / 2) ** 2 * values.var(ddof=1) / len(values))

    by_seed = np.mean([table.mean(1) for table in gains], 0)
    images = sum(squared_half_width(table.mean(0)) for table in gains) / len(gains) ** 2
    mean, half = float(by_seed.mean()), math.sqrt(squared_half_width(by_seed) + images)
    return mean, mean - half, mean + half


def judge(study: Study) -> Verdict:
    """The verdict on a finished study."""
    winner, reference = finals.winner(study), study.trials[0]
    assert winner is not None
    again = f" The test split has been looked at {study.looks} times." if study.looks > 1 else ""
    if failed := sorted({run.birth.origin or 0 for run in study.having("final") if run.failure}):
        again += f" A fresh seed failed for trial {listing(failed)}."
    rest: dict[str, Any] = {"looks": study.looks, "discriminator": _discriminator(study)}
    if winner is reference:
        rivals = any(trial.complete for trial in study.searched[1:])
        text = "No trial beat the reference on validation" if rivals else "No other trial was trained to its end"
        return Verdict("reference wins", f"{text}, so the reference's recipe is the champion.{again}", **rest)
    ours, theirs = finals.runs_of(study, winner), finals.runs_of(study, reference)
    if len(ours) != len(theirs) or not theirs[0].test:
        return Verdict("no comparison", f"The reference failed, so there is nothing to compare with.{again}", **rest)

    # The same seeds chose the champion, so the level is shared among the finalists that could have won.
    confidence = 1 - (1 - CONFIDENCE) / max(1, len(finals.entrants(study)) - 1)
    ssim, psnr = (interval(_gains(ours, theirs, measure), confidence) for measure in ("ssim", "psnr"))
    images = min(table.shape[1] for table in _gains(ours, theirs, "ssim"))
    gain = f"{ssim[0]:+.4f} SSIM and {psnr[0]:+.2f} dB on the test split"
    if len(ours) < 2 or images < 2:
        cause = "one seed. Add `finals` to the space to test it" if len(ours) < 2 else "one test image"
        text = f"Unconfirmed: the champion differs from the reference by {gain}, but with {cause}."
        return Verdict("unconfirmed", text + again, seeds=len(ours), **rest)
    outcome: Outcome = "better" if ssim[1] > 0 else "worse" if ssim[2] < 0 else "no detectable difference"
    relation = "from" if outcome == "no detectable difference" else "than"
    spread = f"{CONFIDENCE:.0%} interval {ssim[1]:+.4f} to {ssim[2]:+.4f} SSIM, {counted(len(ours), 'seed')}"
    text = f"{outcome.capitalize()} {relation} the reference: {gain} ({spread})."
    return Verdict(outcome, text + again, seeds=len(ours), ssim=ssim, psnr=psnr, **rest)


def _gains(ours: list[Trial], theirs: list[Trial], measure: str) -> list[NDArray[np.float64]]:
    mine, other = ([run.test.scores for run in runs if run.test] for runs in (ours, theirs))
    return [np.array([s[fault][measure] for s in mine]) - [s[fault][measure] for s in other] for fault in mine[0]]


def _discriminator(study: Study) -> str | None:
    pairs = [(study.trials[c.birth.origin or 0], c) for c in study.having("control") if c.complete]
    gains = [f"{trial.score - control.score:+.4f} in trial {trial.number}" for trial, control in pairs]
    return f"The discriminator changed validation SSIM by {', '.join(gains)} (one seed)." if gains else None
