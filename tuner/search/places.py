"""How the limit on trials is shared among proposals, forks and controls."""

import math

from tuner.search import sampler
from tuner.search.dimensions import size
from tuner.search.events import Params
from tuner.search.problem import Problem
from tuner.search.state import Study, SweepState


def trial_limit(state: SweepState, study: Study) -> float:
    """A limit that covers every point of a finite space tries them all, beside the reference and the controls."""
    limit = state.limits.trials
    return math.inf if limit is None or size(study.problem.dimensions.values()) <= limit else limit


def waiting_by_hand(study: Study) -> list[Params]:
    """The entries of `try` that have no trial yet."""
    started = [trial.params for trial in study.having("by hand")]
    return [params for params in study.problem.by_hand if params not in started]


def has_tried_every_point(study: Study) -> bool:
    """Whether more trials could find nothing new."""
    if not study.trials or study.problem.fixed:
        return False
    return not sampler.untried(study.problem.dimensions, study.searched)


def fork_rung(study: Study) -> int | None:
    """The rung at which forks part from their parent, if the space searches any late setting."""
    points = study.reference.timeline.fork_points
    return points[0] if study.problem.late and points else None


def fork_share(problem: Problem) -> float:
    """Half of the late settings' share of the space, and at most a quarter."""
    return min(1 / 4, len(problem.late) / len(problem.dimensions) / 2)


def free_places(state: SweepState, study: Study) -> float:
    """How many more proposals and forks may start. Each finalist's control keeps a place, if there are enough."""
    problem, limit = study.problem, trial_limit(state, study)
    controls = problem.finalists if problem.without_adversary and limit > 2 * problem.finalists else 0
    return limit - len(study.searched) - max(0, controls - len(study.having("control")))


def proposals_left(study: Study, free: float) -> float:
    """How many of the `free` places are for proposals."""
    problem = study.problem
    left = min(free, sampler.untried(problem.dimensions, study.searched))
    if fork_rung(study) is None:
        return left
    if problem.late == problem.dimensions.keys():  # Forks can try everything, once they have one parent.
        return min(left, 1) if all(trial.failure for trial in study.trials) else 0
    if free == math.inf:
        return left
    all_places = free + len(study.having("proposal", "fork"))
    forks = min(round(fork_share(problem) * all_places), size(problem.late_dimensions.values()) - 1)
    return min(left, free - max(0, forks - len(study.having("fork"))))


def early_forks_due(study: Study, free: float, parents: int) -> int:
    """How many forks should start while proposals still do. Under a limit on trials, half wait for the last leader."""
    if parents <= 2:
        return 0
    share = fork_share(study.problem) / (1 if free == math.inf else 2)
    return int(share * len(study.searched)) - len(study.having("fork"))
