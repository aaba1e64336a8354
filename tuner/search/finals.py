"""Distrusting the winner: who trains again on fresh seeds, who is champion, and who is scored on the test split."""

import statistics

from tuner.search.events import Birth
from tuner.search.state import State, Study, Trial


def finalists(study: Study, *, controls: bool = True) -> list[Trial]:
    """The best challengers of the reference. A fork whose best weights are another trial's is not a new one."""
    distinct: dict[object, Trial] = {}
    for trial in study.searched:
        if trial.complete and trial.best and (controls or trial.birth.role != "control"):
            distinct.setdefault((trial.best.epoch, trial.best.score, trial.best.loss), trial)
    challengers = sorted((trial for trial in distinct.values() if trial.number), key=lambda trial: -trial.score)
    return challengers[: study.problem.finalists]


def reruns(study: Study, original: Trial) -> list[Trial]:
    return [trial for trial in study.having("final") if trial.birth.origin == original.number]


def entrants(study: Study) -> list[Trial]:
    """The trials whose recipes train on fresh seeds: none, if there is nothing to compare."""
    field = [trial for trial in study.trials[:1] if trial.complete] + finalists(study)
    return field if study.problem.final_seeds and len(field) > 1 else []


def next_rerun(study: Study) -> Birth | None:
    for round_ in range(study.problem.final_seeds):
        for original in entrants(study):
            if len(reruns(study, original)) <= round_:
                seed = (study.problem.seed + 1 + round_) % 2**32
                return Birth("final", {**original.params, "seed": seed}, original.birth.name, original.number)
    return None


def runs_of(study: Study, original: Trial) -> list[Trial]:
    """The trainings by which a recipe is judged: its fresh seeds if they all finished, or else the trial itself."""
    fresh = reruns(study, original)
    return fresh if fresh and all(trial.complete for trial in fresh) else [original]


def winner(study: Study) -> Trial | None:
    """The trial whose recipe wins, once the finals are over. The reference wins a tie."""
    # A challenger that failed on a fresh seed is out. The reference stays in, on the seeds that it finished.
    if proven := [trial for trial in entrants(study) if not trial.number or trial not in runs_of(study, trial)]:
        return max(
            proven, key=lambda t: statistics.fmean([r.score for r in reruns(study, t) if r.complete] or [t.score])
        )
    return max((trial for trial in study.searched if trial.complete), key=lambda trial: trial.score, default=None)


def unscored(study: Study) -> list[tuple[Trial, bool]]:
    """The trials that still need test scores, and whether each is the champion."""
    if (best := winner(study)) is None:
        return []
    champion, *others = runs_of(study, best)
    others += [*runs_of(study, study.trials[0]), *study.having("fixed")]
    due = [] if champion.test and champion.test.as_champion else [(champion, True)]
    return due + [(t, False) for t in dict.fromkeys(others) if t.complete and not t.test and t is not champion]


def is_finished(state: State, study: Study) -> bool:
    if not state.is_closed(study) or study.busy:
        return False
    return next_rerun(study) is None and not unscored(study)


def champion(state: State, study: Study) -> Trial | None:
    """The trial whose weights are promoted. Until the study has finished: its last champion, or else its leader."""
    if is_finished(state, study) and (best := winner(study)):
        return runs_of(study, best)[0]
    return next((trial for trial in reversed(study.champions) if trial.complete), None) or leader(study)


def leader(study: Study) -> Trial | None:
    return max((t for t in study.searched if t.best and not t.failure), key=lambda trial: trial.score, default=None)
