"""Distrusting the winner: who trains again on fresh seeds, who is champion, and who is scored on the test split."""

import statistics

from tuner.search.events import Birth
from tuner.search.state import Study, SweepState, Trial


def finalists(study: Study, *, controls: bool = True) -> list[Trial]:
    """The best challengers of the reference. A fork whose best weights are another trial's is not a new one."""
    distinct: dict[object, Trial] = {}
    for trial in study.searched:
        if trial.complete and trial.best and (controls or trial.birth.role != "control"):
            distinct.setdefault((trial.best.epoch, trial.best.score, trial.best.loss), trial)
    challengers = sorted(
        (trial for trial in distinct.values() if not trial.is_reference), key=lambda trial: -trial.score
    )
    return challengers[: study.problem.finalists]


def reruns(study: Study, original: Trial) -> list[Trial]:
    """A recipe's trainings on fresh seeds, in the order of the seeds."""
    return [trial for trial in study.reruns if trial.birth.origin == original.number]


def entrants(study: Study) -> list[Trial]:
    """The trials whose recipes train on fresh seeds: none, if there is nothing to compare."""
    field = [trial for trial in study.trials[:1] if trial.complete] + finalists(study)
    return field if study.problem.final_seeds and len(field) > 1 else []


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
    done = {original: len(reruns(study, original)) for original in originals}
    return [
        Birth("final", {**t.params, "seed": (study.problem.seed + 1 + done[t]) % 2**32}, t.birth.name, t.number)
        for t in sorted(originals, key=done.__getitem__)
        if done[t] < study.problem.final_seeds
    ]


def blocking_failure(state: SweepState, study: Study) -> Trial | None:
    """A rerun that keeps failing through no fault of its recipe. The finals cannot be decided without it."""
    if not state.is_closed(study) or study.busy or due_reruns(study):
        return None
    return next((run for original in entrants(study) for run in reruns(study, original) if run.can_be_revived), None)


def runs_of(study: Study, original: Trial) -> list[Trial]:
    """The trainings by which a recipe is judged: its fresh seeds if they all finished, or else the trial itself."""
    fresh = reruns(study, original)
    return fresh if fresh and all(trial.complete for trial in fresh) else [original]


def winner(study: Study) -> Trial | None:
    """The trial whose recipe wins, once the finals are over. The reference wins a tie."""

    def mean_score(trial: Trial) -> float:
        return statistics.fmean([run.score for run in reruns(study, trial) if run.complete] or [trial.score])

    # A challenger that diverged on a fresh seed is out. The reference stays in, on the seeds that it finished.
    if proven := [trial for trial in entrants(study) if trial.is_reference or runs_of(study, trial) != [trial]]:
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


def leader(study: Study) -> Trial | None:
    """The trial with the best score so far."""
    return max((t for t in study.searched if t.best and not t.failure), key=lambda trial: trial.score, default=None)
