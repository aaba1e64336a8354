"""Distrusting the winner: who trains again on fresh seeds, who is champion, and who is scored on the test split."""

import statistics

from tuner.search.events import Birth
from tuner.search.intervals import over_seeds
from tuner.search.state import Study, SweepState, Trial

_DROPPING_CONFIDENCE = 0.9
"""Only one end of the interval matters, so an equal finalist is dropped by one rival once in twenty looks."""


def finalists(study: Study, *, controls: bool = True, count: int | None = None) -> list[Trial]:
    """The best challengers of the reference. A fork whose best weights are another trial's is not a new one."""
    distinct: dict[object, Trial] = {}
    for trial in study.searched:
        if trial.complete and trial.best and (controls or trial.birth.role != "control"):
            distinct.setdefault((trial.best.epoch, trial.best.score, trial.best.loss), trial)
    challengers = sorted(
        (trial for trial in distinct.values() if not trial.is_reference), key=lambda trial: -trial.score
    )
    return challengers[: count or study.plan.finalists]


def reruns(study: Study, original: Trial) -> list[Trial]:
    """A recipe's trainings on fresh seeds, in the order of the seeds."""
    return [trial for trial in study.reruns if trial.birth.origin == original.number][: study.plan.seeds]


def entrants(study: Study) -> list[Trial]:
    """The trials whose recipes train on fresh seeds: none, if there is nothing to compare."""
    field = [trial for trial in study.trials[:1] if trial.history and not trial.failure] + finalists(study)
    return field if study.plan.seeds and len(field) > 1 else []


def dropped(study: Study) -> list[Trial]:
    """The finalists that get no more seeds, since another entrant has clearly beaten them on those so far.

    The verdict's level stays as it is. It is shared among all entrants, dropped or not, and a winner has every seed.
    """
    scores = {trial: _scores_by_seed(study, trial) for trial in entrants(study)}
    if all(len(each) > study.plan.seeds for each in scores.values()):
        return []
    left = list(scores)
    for seeds in range(1, study.plan.seeds):
        for trial in [trial for trial in left if not trial.is_reference]:
            if any(_clearly_beats(scores[rival], scores[trial], seeds) for rival in left if rival is not trial):
                left.remove(trial)
    return [trial for trial in scores if trial not in left and len(reruns(study, trial)) < study.plan.seeds]


def _scores_by_seed(study: Study, original: Trial) -> list[float | None]:
    """The search's seed comes first. It flatters a finalist, so it never makes one look beaten by the reference."""
    return [run.score if run.complete else None for run in (original, *reruns(study, original))]


def _clearly_beats(ours: list[float | None], theirs: list[float | None], seeds: int) -> bool:
    pairs = list(zip(ours, theirs))[: seeds + 1]
    if len(pairs) <= seeds or any(None in pair for pair in pairs[1:]):
        return False
    gains = [first - second for first, second in pairs if first is not None and second is not None]
    return len(gains) > 1 and over_seeds(gains, _DROPPING_CONFIDENCE).low > 0


def discriminator_pair(study: Study) -> list[Trial]:
    """The best finalist that has a control, and that control. Fresh seeds, which did not choose them, compare them."""
    controls = {trial.birth.origin: trial for trial in study.having("control") if trial.complete}
    controlled = (trial for trial in finalists(study, controls=False) if trial.number in controls)
    return next(([trial, controls[trial.number]] for trial in controlled), [])


def due_reruns(study: Study) -> list[Birth]:
    """The next rerun of each recipe that still needs one, those with the fewest first."""
    originals = entrants(study)
    if originals and (study.finals_version or not study.reruns):  # Earlier versions' finals had no such pair.
        originals = list(dict.fromkeys([*originals, *discriminator_pair(study)]))
    out = dropped(study)
    if out and len(out) == len(finalists(study)):
        return []
    originals = [trial for trial in originals if trial not in out and not _is_control_of(trial, out, study)]
    done = {original: len(reruns(study, original)) for original in originals}
    return [
        Birth("final", {**t.params, "seed": (study.problem.seed + 1 + done[t]) % 2**32}, t.birth.name, t.number)
        for t in sorted(originals, key=done.__getitem__)
        if done[t] < study.plan.seeds
    ]


def _is_control_of(trial: Trial, originals: list[Trial], study: Study) -> bool:
    """A control that is no finalist itself trains only to be compared with its original."""
    is_only_a_control = trial.birth.role == "control" and trial not in finalists(study)
    return is_only_a_control and any(trial.birth.origin == original.number for original in originals)


def blocking_failure(state: SweepState, study: Study) -> Trial | None:
    """A rerun that keeps failing through no fault of its recipe. The finals cannot be decided without it."""
    if not state.is_closed(study) or study.busy or due_reruns(study):
        return None
    return next((run for original in entrants(study) for run in reruns(study, original) if run.can_be_revived), None)


def runs_of(study: Study, original: Trial) -> list[Trial]:
    """The trainings by which a recipe is judged: its fresh seeds if they all finished, or else the trial itself."""
    fresh = reruns(study, original)
    finished = [trial for trial in fresh if trial.complete]
    return finished if finished and (finished == fresh or not original.complete) else [original]


def winner(study: Study) -> Trial | None:
    """The trial whose recipe wins, once the finals are over. The reference wins a tie."""

    def mean_score(trial: Trial) -> float:
        return statistics.fmean([run.score for run in reruns(study, trial) if run.complete] or [trial.score])

    # A challenger that diverged on a fresh seed is out. The reference stays in, on the seeds that it finished.
    out = dropped(study)
    runs = {trial: runs_of(study, trial) for trial in entrants(study) if trial not in out}
    if proven := [trial for trial, own in runs.items() if own != [trial] or (trial.is_reference and trial.complete)]:
        return max(proven, key=mean_score)
    return max((trial for trial in study.searched if trial.complete), key=lambda trial: trial.score, default=None)


def unscored(study: Study) -> list[tuple[Trial, bool]]:
    """The trials that still need test scores, and whether each is the champion."""
    if (best := winner(study)) is None:
        return []
    champion, *others = runs_of(study, best)
    others += [*runs_of(study, study.reference), *study.having("fixed")]
    due = [] if champion.test and champion.test.as_champion else [(champion, True)]
    return due + [(t, False) for t in dict.fromkeys(others) if t.complete and not t.test and t is not champion]


def is_finished(state: SweepState, study: Study) -> bool:
    """Whether the search, the finals and the scoring are all done."""
    if not state.is_closed(study) or study.busy:
        return False
    return not due_reruns(study) and not blocking_failure(state, study) and not unscored(study)


def champion(state: SweepState, study: Study) -> Trial | None:
    """The trial whose weights are promoted. Until the study has finished: its last champion, or else its leader."""
    if is_finished(state, study) and (best := winner(study)):
        return runs_of(study, best)[0]
    return next((trial for trial in reversed(study.champions) if trial.complete), None) or leader(study)


def best_trial(study: Study) -> Trial | None:
    """The trial whose recipe won, or else the one that leads."""
    return (winner(study) if study.champions else None) or leader(study)


def leader(study: Study) -> Trial | None:
    """The trial with the best score so far."""
    return max((t for t in study.searched if t.best and not t.failure), key=lambda trial: trial.score, default=None)
