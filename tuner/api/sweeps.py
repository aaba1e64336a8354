"""Running a sweep from Python, and reading one. Reading loads only what it needs, and neither torch nor Ray."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.api.notes import OnNote, log_note
from tuner.config.plugins import NO_PLUGINS, PluginName, Plugins, options_for
from tuner.config.recipe import Settings
from tuner.config.run_options import RunOptions
from tuner.config.schema import Subset
from tuner.model.folder import SavedModel
from tuner.sweep import champions
from tuner.sweep.folder import SweepFolder, is_waiting

if TYPE_CHECKING:
    from tuner.api.requests import OnStatus
    from tuner.report.summary import Summary
    from tuner.sweep.status import Status

_WATCH_SECONDS = 2


@dataclass(frozen=True)
class Sweep:
    """A sweep folder. Every method reads it afresh, so it can follow a sweep that is running."""

    path: Path

    @property
    def data(self) -> Path:
        """Where the sweep last found its data."""
        return self._folder.data

    @property
    def plugin_options(self) -> list[str]:
        """What a command needs to run the sweep's own code, with the files' names in place of their paths."""
        return options_for(self._folder.manifest.plugins)

    def status(self) -> "Status":
        """Where the sweep stands."""
        from tuner.sweep.status import read_status

        return read_status(self._folder)

    def watch(self) -> Iterator["Status"]:
        """The status every few seconds, for as long as the sweep runs."""
        while (status := self.status()).state == "running":
            yield status
            time.sleep(_WATCH_SECONDS)

    def trials(self, subset: str | None = None, *, finals: bool = False) -> list[dict[str, Any]]:
        """A row for each trial, ready for `pandas.DataFrame`."""
        from tuner.report.tables import read_trials

        return read_trials(self._folder, subset, finals=finals)

    def epochs(
        self, subset: str | None = None, *, finals: bool = False, trial: int | None = None
    ) -> list[dict[str, Any]]:
        """A row for each epoch of every trial, or of one."""
        from tuner.report.tables import read_epochs

        return read_epochs(self._folder, subset, trial, finals=finals)

    def champions(self) -> dict[str, SavedModel]:
        """The promoted models, by subset."""
        return champions.read_champions(self._folder)

    def missing_champions(self) -> list[str]:
        """For each study without a champion, why it has none and what to do."""
        return champions.absences(self._folder)

    def export(self, subset: str, trial: int | None = None) -> str:
        """The text of the recipe that trained a champion, or of any trial's."""
        from tuner.sweep.export import champion_recipe, trial_recipe

        return champion_recipe(self._folder, subset) if trial is None else trial_recipe(self._folder, subset, trial)

    def summary(self, plugins: Plugins = NO_PLUGINS) -> "Summary":
        """How the sweep ended, and what to do next."""
        from tuner.report.summary import summarise

        return summarise(self._folder, plugins)

    def report(
        self,
        output: str | Path | None = None,
        *,
        images: bool | None = None,
        data: str | Path | None = None,
        plugins: Iterable[PluginName] = (),
        on_note: OnNote = log_note,
    ) -> Path:
        """Write the HTML report, and return its path. `images` embeds test frames, or with False leaves them out."""
        from tuner.report.page import report_page
        from tuner.report.writing import write_report

        page, path = partial(report_page, self._folder), Path(output or self._folder.report)
        write_report(
            page, path, Plugins.given(plugins), images=images, data=Path(data) if data else None, on_note=on_note
        )
        return path

    def serve_dashboard(self, port: int, on_ready: Callable[[str], None]) -> None:
        """Serve optuna-dashboard until interrupted. `on_ready` gets its address."""
        from tuner.report.dashboard import serve_dashboard

        serve_dashboard(self._folder, port, on_ready)

    def resume(
        self,
        data: str | Path | None = None,
        *,
        space: str | Path | None = None,
        accept_older_journal: bool = False,
        plugins: Iterable[PluginName] = (),
        on_status: "OnStatus" = lambda _: None,
        **options: Any,
    ) -> None:
        """Go on with the sweep, or extend it."""
        from tuner.api.requests import ResumeRequest

        request = ResumeRequest(
            self.path,
            Path(data) if data else None,
            accept_older_journal,
            RunOptions.parsed(options),
            Plugins.given(plugins),
            space,
        )
        request.run(on_status=on_status)

    @property
    def _folder(self) -> SweepFolder:
        return SweepFolder.open(self.path)


def open_sweep(folder: str | Path) -> Sweep:
    """Open a sweep, which may still be running elsewhere."""
    return Sweep(SweepFolder.open(Path(folder)).path)


def wait_for_start(folder: Path, on_note: OnNote) -> None:
    """Wait while a launched sweep is in the queue."""
    if is_waiting(folder):
        on_note("Waiting for the sweep to start…")
    while is_waiting(folder):
        time.sleep(_WATCH_SECONDS)


def run_sweep(
    space: str | Path,
    data: str | Path,
    out: str | Path | None = None,
    *,
    subsets: Iterable[Subset] | None = None,
    settings: Settings | None = None,
    earlier: str | Path | Iterable[str | Path] = (),
    plugins: Iterable[PluginName] = (),
    on_status: "OnStatus" = lambda _: None,
    **options: Any,
) -> Sweep:
    """Run a sweep to its end. A signal or the time limit raises `Stopped`, and the sweep can then be resumed."""
    from tuner.api.requests import SweepRequest

    folder = Path(out) if out else None
    sources = [Path(each) for each in ([earlier] if isinstance(earlier, str | Path) else earlier)]
    request = SweepRequest(
        space, Path(data), folder, subsets, settings or {}, RunOptions.parsed(options), Plugins.given(plugins), sources
    )
    return Sweep(request.run(on_status=on_status))
