"""Whether the champion really beats the reference, judged on the test split."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tuner.config.measures import MEASURES
from tuner.search import finals
from tuner.search.intervals import Interval, over_seeds, over_seeds_and_groups
from tuner.search.state import Study, Trial
from tuner.system.errors import counted, listing

CONFIDENCE = 0.95
LEAST_GROUPS = 3
_FEW_GROUPS = 10

Outcome = Literal["better", "worse", "no detectable difference", "reference wins", "unconfirmed", "no comparison"]
Groups = Mapping[str, Sequence[str]]
"""For each fault, the group of each test image."""


@dataclass(frozen=True)
class Verdict:
    """What a finished study shows about its champion."""

    outcome: Outcome
    text: str
    looks: int = 0
    seeds: int = 0
    groups: int = 0
    confidence: float | None = None
    ssim: Interval | None = None
    """The champion's gain over the reference."""
    psnr: Interval | None = None
    discriminator: str | None = None
    over_seeds: str | None = None
    """The mean scores of the champion's recipe, of whose trainings the delivered model is one."""

    def to_json(self) -> dict[str, Any]:
        """As a champion's card stores it."""
        return dict(json.loads(json.dumps(asdict(self))))


def judge(study: Study, groups: Groups) -> Verdict:
    """The verdict on a finished study."""
    verdict = _compared(study, groups)
    text = " ".join([verdict.text, *_caveats(study)])
    return replace(verdict, text=text, looks=study.looks, discriminator=_discriminator(study), over_seeds=_means(study))


def _compared(study: Study, groups: Groups) -> Verdict:
    winner, reference = finals.winner(study), study.reference
    assert winner is not None
    if winner is reference:
        rivals = any(trial.complete for trial in study.challengers)
        text = "No trial beat the reference on validation" if rivals else "No other trial was trained to its end"
        return Verdict("reference wins", f"{text}, so the reference's recipe is the champion.")
    ours, theirs = finals.runs_of(study, winner), finals.runs_of(study, reference)
    if not reference.failure and not theirs[0].complete and not finals.reruns(study, reference):
        text = (
            "The budget went on the search, so the reference was not trained to its end. More --budget compares them."
        )
        return Verdict("no comparison", text)
    if len(ours) != len(theirs) or not theirs[0].test:
        return Verdict("no comparison", "The reference failed, so there is nothing to compare with.")

    # The same seeds chose the champion, so the risk is shared among the finalists that could have won.
    challengers = max(1, len(finals.entrants(study)) - 1)
    confidence = 1 - (1 - CONFIDENCE) / challengers
    ssim_gains, psnr_gains = (_gains(ours, theirs, measure) for measure in ("ssim", "psnr"))
    ssim, psnr = (over_seeds_and_groups(gains, groups, confidence) for gains in (ssim_gains, psnr_gains))
    seeds, units = len(ours), len({group for fault in ssim_gains for group in groups[fault]})
    is_grouped = any(len(set(groups[fault])) < len(groups[fault]) for fault in ssim_gains)
    sample = f"{counted(units, 'group')} of test frames" if is_grouped else counted(units, "test frame")
    gain = f"{ssim.mean:+z.4f} SSIM and {psnr.mean:+z.2f} dB on the test split"
    if seeds < 2 or units < LEAST_GROUPS:
        remedy = "More --budget would pay for the finals" if study.problem.final_seeds else "Add `finals` to the space"
        cause = f"one seed. {remedy} to test it"
        if units < LEAST_GROUPS:
            cause = f"{sample}. That is too few: an interval needs {LEAST_GROUPS}"
        text = f"Unconfirmed: the champion differs from the reference by {gain}, but with {cause}."
        return Verdict("unconfirmed", text, seeds=seeds, groups=units)

    deciding = {"ssim": ssim, "psnr": psnr}[study.problem.objective]
    outcome = _outcome(deciding)
    relation = "from" if outcome == "no detectable difference" else "than"
    spread = f"{100 * confidence:.4g}% interval {_ends(study, deciding)} {MEASURES[study.problem.objective].label}"
    widened = f", at that level because {challengers} finalists could have won" if challengers > 1 else ""
    text = f"{outcome.capitalize()} {relation} the reference: {gain} ({spread}{widened}; {seeds} seeds, {sample})."
    if outcome == "no detectable difference" and units < _FEW_GROUPS:
        text += f" {sample} are too few to show a small gain."
    return Verdict(outcome, text, seeds=seeds, groups=units, confidence=confidence, ssim=ssim, psnr=psnr)


def _means(study: Study) -> str | None:
    winner = finals.winner(study)
    tests = [run.test.scores for run in finals.runs_of(study, winner) if run.test] if winner else []
    if len(tests) < 2:
        return None
    means = {fault: [np.mean([test[fault][name] for test in tests]) for name in ("psnr", "ssim")] for fault in tests[0]}
    scores = ", and ".join(f"{psnr:.2f} dB and {ssim:.4f} SSIM on {fault}" for fault, (psnr, ssim) in means.items())
    return f"As a mean over {len(tests)} fresh seeds, its recipe scores {scores} test frames."


def _outcome(gain: Interval) -> Outcome:
    if gain.low > 0:
        return "better"
    return "worse" if gain.high < 0 else "no detectable difference"


def _ends(study: Study, gain: Interval) -> str:
    digits = MEASURES[study.problem.objective].digits
    return f"{gain.low:+z.{digits}f} to {gain.high:+z.{digits}f}"


def _gains(ours: list[Trial], theirs: list[Trial], measure: str) -> dict[str, NDArray[np.float64]]:
    mine, other = ([run.test.scores for run in runs if run.test] for runs in (ours, theirs))
    return {f: np.array([s[f][measure] for s in mine]) - [s[f][measure] for s in other] for f in mine[0]}


def _caveats(study: Study) -> list[str]:
    caveats = []
    if study.looks > 1:
        caveats.append(f"The test split has been looked at {study.looks} times.")
    if diverged := [t.number for t in finals.entrants(study) if any(run.failure for run in finals.reruns(study, t))]:
        caveats.append(f"A fresh seed diverged for trial {listing(diverged)}.")
    if dropped := [trial.number for trial in finals.dropped(study)]:
        caveats.append(f"Trial {listing(dropped)} left the finals early, clearly beaten.")
    if unlucky := [trial.number for trial in study.searched if trial.can_be_revived]:
        caveats.append(f"Trial {listing(unlucky)} failed for a cause outside the recipe, and `resume` tries again.")
    return caveats


def _discriminator(study: Study) -> str | None:
    """The finalist's own score is the best of many, so only fresh seeds compare it fairly with its control."""
    if not (pair := finals.discriminator_pair(study)):
        return None
    runs = list(zip(*(finals.reruns(study, trial) for trial in pair)))
    if len(runs) < 2:
        return "Whether the discriminator helps is not known, since it was not compared on fresh seeds."
    if not all(ours.complete and control.complete for ours, control in runs):
        return "Whether the discriminator helps is not known, since a fresh seed failed."
    measure = MEASURES[study.problem.objective]
    gain = over_seeds([ours.score - control.score for ours, control in runs], CONFIDENCE)
    return (
        f"The discriminator changed validation {measure.label} by {gain.mean:+z.{measure.digits}f} "
        f"in trial {pair[0].number} "
        f"({CONFIDENCE:.0%} interval {_ends(study, gain)}, {len(runs)} fresh seeds with and without it)."
    )
