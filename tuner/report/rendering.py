"""Filling in a page's template."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from tuner.config.duration import format_duration
from tuner.config.measures import HEADLINES, MEASURES, score_text
from tuner.config.plugins import Plugins
from tuner.config.yaml_text import dump_yaml
from tuner.report.words import WORDS
from tuner.system.errors import listing

if TYPE_CHECKING:
    from tuner.report.gallery import Placer


@dataclass(frozen=True)
class Pictures:
    """How a page gets its test frames."""

    place: "Placer"
    are_embedded: bool
    plugins: Plugins
    data: Path | None
    """Where the user says that the data is."""
    on_note: Callable[[str], None]


def rendered(template: str, pictures: Pictures | None, **values: Any) -> str:
    """Every value is escaped."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tuner.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.filters.update(duration=format_duration, listing=listing, yaml=dump_yaml, score=score_text, cell=_cell)
    templates.globals.update(
        pictures=pictures,
        words=WORDS,
        measures={name: MEASURES[name].label for name in HEADLINES},
        now=f"{datetime.now():%Y-%m-%d %H:%M}",
    )
    return templates.get_template(template).render(values)


def _cell(value: object) -> object:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else value
