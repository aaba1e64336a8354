"""One order for a study's trials, though they trained for different lengths."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import NormalDist, fmean

from tuner.search.state import Study, Trial


def standings(study: Study, trials: Sequence[Trial] | None = None) -> dict[Trial, float]:
    """Each trial's place, as a normal score. By default these are all the search's trials that can be compared.

    The first rung orders them. Those that reached a later one then exchange their places by their scores there.
    """
    trials = study.searched if trials is None else trials
    scores = {t: {0: t.score} if t.complete and study.problem.fixed else t.at_rung for t in trials if not t.diverged}
    return _normal_scores(scores, [trial for trial in trials if trial.diverged])


def late_standings(study: Study) -> dict[Trial, float]:
    """The same for what the trials gained after the point at which the late settings begin."""
    points = study.problem.usual_timeline.fork_points
    return _normal_scores(late_gains(study, points[0]), []) if points else {}


def late_gains(study: Study, parting: int) -> dict[Trial, dict[int, float]]:
    """What each trial had gained at each rung after `parting`."""
    trials = (trial for trial in study.searched if trial.birth.role != "control" and not trial.failure)
    return {t: {r: s - t.best_score_until(parting) for r, s in t.at_rung.items() if r > parting} for t in trials}


def _worst_first(scores: Mapping[Trial, Mapping[int, float]]) -> list[Trial]:
    """A fork may have no score at the first rung, but it comes from a leader."""
    order = [trial for trial, own in scores.items() if own]
    for index, rung in enumerate(sorted({rung for own in scores.values() for rung in own})):
        places = [place for place, trial in enumerate(order) if index == 0 or rung in scores[trial]]
        rivals = sorted((order[place] for place in places), key=lambda trial: scores[trial].get(rung, math.inf))
        for place, trial in zip(places, rivals):
            order[place] = trial
    return order


def _normal_scores(scores: Mapping[Trial, Mapping[int, float]], diverged: list[Trial]) -> dict[Trial, float]:
    """Trials whose latest scores are equal share their places."""
    order, places = [*diverged, *_worst_first(scores)], defaultdict(list)
    latest = {trial: next(reversed(list(scores.get(trial, {}).values())), None) for trial in order}
    for place, trial in enumerate(order):
        places[latest[trial]].append(place + 0.5)
    shared = {score: NormalDist().inv_cdf(fmean(own) / len(order)) for score, own in places.items()}
    return {trial: shared[latest[trial]] for trial in order}
