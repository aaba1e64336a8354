"""Writing a report, with patients' frames kept out of it unless they are asked for."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from tuner.config.plugins import Plugins
from tuner.report.page import report_page
from tuner.report.rendering import Pictures
from tuner.search.state import SweepState
from tuner.sweep.folder import SweepFolder
from tuner.sweep.outputs import require_no_other_format, require_replaceable, write_output

if TYPE_CHECKING:
    from tuner.data.images import Pixels

_PICTURE = re.compile(r"(over|under|combined)-\d-(input|output|target)\.png")


def write_report(
    page: Callable[[Pictures | None], str],
    path: Path,
    plugins: Plugins,
    *,
    images: bool | None = None,
    data: Path | None = None,
    on_note: Callable[[str], None] = lambda _: None,
) -> None:
    """With `images` the page embeds test frames, and with False it has none. By default it links to private files."""
    require_no_other_format(path, "html")
    require_replaceable(path, is_report=True)
    beside, written = path.with_name(f"{path.name.removesuffix('.html')}-frames"), set[Path]()
    if images is None and path.exists() and not path.is_file():  # Nothing can lie beside a pipe.
        images = False
    place = _embedded if images else partial(_linked, beside, written)
    pictures = None if images is False else Pictures(place, bool(images), plugins, data, cache(on_note))
    write_output(path, page(pictures).encode(errors="replace"), is_report=True)
    if images is None and not written:  # The data or the plug-in is away, and the old frames cannot be made again.
        return
    with suppress(OSError):
        for stale in set(beside.iterdir()) - written:
            if _PICTURE.fullmatch(stale.name):
                stale.unlink()
        beside.rmdir()


def refresh_report(folder: SweepFolder, ended: SweepState, plugins: Plugins) -> None:
    """Write the sweep's own report. One that a user has made free of frames stays so."""
    page = folder.report.read_bytes() if folder.report.is_file() else b""
    has_no_frames = b'id="verdict"' in page and b'id="frames"' not in page
    write_report(
        partial(report_page, folder, ended=ended), folder.report, plugins, images=False if has_no_frames else None
    )


def _embedded(name: str, pixels: "Pixels") -> str:
    from tuner.report.gallery import embedded

    return embedded(pixels)


def _linked(beside: Path, written: set[Path], name: str, pixels: "Pixels") -> str:
    from tuner.data.images import write_image

    beside.mkdir(mode=0o700, parents=True, exist_ok=True)
    beside.chmod(0o700)
    write_image(path := beside / f"{name}.png", pixels)
    path.chmod(0o600)
    written.add(path)
    return quote(os.fsencode(f"{beside.name}/{path.name}"))
