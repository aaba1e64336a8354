"""Input, output and target side by side, for a model's typical and worst test frames."""

import base64
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from tuner.data.images import Pixels, read_image
from tuner.data.pair import Pair
from tuner.inference.model import Model
from tuner.search.events import TestScores
from tuner.system.errors import InputError
from tuner.system.files import file_digest

Placer = Callable[[str, Pixels], str]
"""Given a name for a picture and its pixels, returns the address under which the page finds it."""


@dataclass(frozen=True)
class Example:
    """One test frame. `pictures` holds a label and an address for each of its three forms."""

    kind: str
    fault: str
    name: str
    ssim: tuple[float, float]
    psnr: tuple[float, float]
    pictures: list[tuple[str, str]]


def examples(
    model: Model, subset: str, pairs: Sequence[Pair], root: Path, scores: TestScores, place: Placer
) -> list[Example]:
    """Raises `InputError` if the frames are not below `root`."""
    found: list[Example] = []
    for fault, of in scores.items():
        test = [pair for pair in pairs if (pair.fault, pair.split) == (fault, "test")]
        order, each = sorted(range(len(test)), key=of["ssim"].__getitem__), 2 // len(scores)
        kinds = dict.fromkeys(order[len(order) // 2 :][:each], "Typical") | dict.fromkeys(order[:each], "Worst")
        for index, kind in kinds.items():
            pair = test[index]
            for name, digest in ((pair.input, pair.input_digest), (pair.target, pair.target_digest)):
                if not (root / name).is_file() or file_digest(root / name) != digest:
                    raise InputError(
                        f"The test frames are not shown, because {root / name} has moved or changed. "
                        "Give the data's new place to tuner report with --data."
                    )
            source = read_image(root / pair.input)
            forms = {"input": source, "output": model(source), "target": read_image(root / pair.target)}
            pictures = [(label, place(f"{subset}-{len(found) + 1}-{label}", form)) for label, form in forms.items()]
            ssim, psnr = ((of[f"input.{measure}"][index], of[measure][index]) for measure in ("ssim", "psnr"))
            found.append(Example(kind, fault, pair.input, ssim, psnr, pictures))
    return found


def embedded(pixels: Pixels) -> str:
    """An address that holds the picture itself, with every pixel as it is."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "WEBP", lossless=True, method=1, quality=20)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"
