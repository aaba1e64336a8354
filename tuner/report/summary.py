"""What to tell a user when a sweep ends."""

import shlex
from dataclasses import dataclass

from tuner.config.duration import format_duration
from tuner.config.plugins import Plugins
from tuner.model.folder import SavedModel
from tuner.report.comparison import Comparison, compare
from tuner.search.state import SweepState
from tuner.sweep.advice import budget_to_search, doubled, is_exhausted, search_notes
from tuner.sweep.champions import read_champions
from tuner.sweep.edges import widening
from tuner.sweep.folder import SweepFolder
from tuner.sweep.journal import read_state
from tuner.system.shell import command, shown


@dataclass(frozen=True)
class Summary:
    """How a sweep ended, what it found, and what the user may do next."""

    ending: str
    comparison: Comparison | None
    """For a space of fixed recipes."""
    champions: dict[str, SavedModel]
    next_steps: list[str]


def summarise(folder: SweepFolder, plugins: Plugins) -> Summary:
    """The summary of a sweep that has no work left. If it advises a wider space, that file is written."""
    state, champions = read_state(folder), read_champions(folder)
    spent, enough = format_duration(state.seconds), budget_to_search(state)
    is_unfinished = len(champions) < len(state.studies) or any(c.card.provisional for c in champions.values())
    if state.out_of_budget and is_unfinished:
        ending = f"The budget of {format_duration(state.limits.seconds or 0)} ran out before every study had finished."
        steps = [command("resume", folder.path, "--budget", enough or format_duration(2 * state.seconds))]
    elif enough:
        ending, steps = f"Stopped after {spent} of worker time.", [command("resume", folder.path, "--budget", enough)]
    else:
        ending, steps = f"Finished after {spent} of worker time.", _steps_after_finishing(folder, state, champions)
    notes = search_notes(state)
    if not is_unfinished and (wider := widening(folder, state)):
        wider.write()
        notes += wider.notes
        steps.append(command("resume", folder.path, "--space", wider.path, *doubled(state.limits)))
    own_code = "".join(f" --plugin {shlex.quote(plugin.name)}" for plugin in plugins.located)
    steps = [step + own_code if step.startswith(("tuner resume", "tuner enhance")) else step for step in steps]
    return Summary(
        ending="\n".join([ending, *notes]),
        comparison=compare(state) if folder.space.is_fixed else None,
        champions=champions,
        next_steps=[f"open {shown(folder.report)}", *steps],
    )


def _steps_after_finishing(folder: SweepFolder, state: SweepState, champions: dict[str, SavedModel]) -> list[str]:
    if folder.space.name == "demo":  # Its models know only two photographs, and would discolour real tissue.
        return [f"{command('sweep', 'quick', '--data', 'YOUR_PAIRS')}    # the demo's models are unfit for real frames"]
    steps = []
    for subset, champion in list(champions.items())[-1:]:
        steps.append(command("enhance", champion.model, "FRAMES", "CORRECTED"))
        steps.append(command("export", folder.path, "--subset", subset, "-o", f"{subset}.yaml"))
    if folder.space.search and not is_exhausted(state):
        steps.append(command("resume", folder.path, *doubled(state.limits)))
    return steps
