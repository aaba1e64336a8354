"""The methods side by side on a few test frames, with every pixel kept."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from tuner.comparison.entries import INPUT
from tuner.comparison.scoring import Comparison
from tuner.data.images import Pixels
from tuner.data.kinds import FIGURE_MARK
from tuner.data.pair import Fault, faults_of

_QUANTILES = (0.5, 0.05)
"""Of the uncorrected inputs' SSIM: a typical frame and a hard one. No method has a say in the choice."""


@dataclass(frozen=True)
class _Panel:
    pixels: Pixels
    caption: str


def side_by_side(comparison: Comparison, kind: str) -> bytes:
    """A row for each chosen frame, and a column for each entry's first seed. The target comes last."""
    rows = [
        _panels(comparison, subset, fault, quantile)
        for subset in comparison.subsets
        for fault in faults_of(subset)
        for quantile in _QUANTILES
    ]
    heights, widths = zip(*(row[0].pixels.shape[:2] for row in rows if row[0]))
    text = max(10, max(widths) // 20)
    gap, font = text // 3, ImageFont.load_default(text)
    column, line = max(*widths, 9 * text) + gap, text + 2 * gap
    titles = [*comparison.rows, "target"]
    sheet = Image.new("RGB", (column * len(titles) - gap, line + sum(heights) + line * len(rows)), "white")
    draw, top = ImageDraw.Draw(sheet), line
    for index, title in enumerate(titles):
        title = " ".join(title.split())
        fitting = min(1, (column - gap) / font.getlength(title))
        draw.text((index * column, gap), title, "black", ImageFont.load_default(max(1, text * fitting)))
    for row, height in zip(rows, heights):
        for index, panel in enumerate(row):
            if panel:
                sheet.paste(Image.fromarray(panel.pixels), (index * column, top))
                draw.text((index * column, top + height + gap // 2), panel.caption, "black", font)
        top += height + line
    file = io.BytesIO()
    if kind == "png":
        (marks := PngInfo()).add_text("Software", FIGURE_MARK)
        sheet.save(file, "PNG", compress_level=3, pnginfo=marks)
    else:
        sheet.save(file, "TIFF", software=FIGURE_MARK)
    return file.getvalue()


def _panels(comparison: Comparison, subset: str, fault: Fault, quantile: float) -> list[_Panel | None]:
    dataset, order = comparison.dataset, np.argsort(comparison.rows[INPUT][subset].scores["ssim"][fault][0])
    index = order[int(quantile * len(order))]
    pair, panels = dataset.select(fault, "test")[index], list[_Panel | None]()
    for cells in comparison.rows.values():
        if cell := cells.get(subset):
            (output,) = cell.methods[0].outputs(dataset, [pair])
            psnr, ssim = (cell.scores[measure][fault][0, index] for measure in ("psnr", "ssim"))
            panels.append(_Panel(output, f"{psnr:.2f} dB / {ssim:.4f}"))
        else:
            panels.append(None)
    return [*panels, _Panel(dataset.image(pair.target_digest), f"{fault}exposed")]
