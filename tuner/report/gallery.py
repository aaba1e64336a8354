"""Input, output and target side by side, for a champion's typical and worst test frames."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass

from PIL import Image

from tuner.config.plugins import Plugins
from tuner.data.dataset import folder_of
from tuner.data.images import Pixels, read_image
from tuner.inference.model import load_model
from tuner.search.events import TestScores
from tuner.sweep.folder import SweepFolder
from tuner.system.errors import InputError
from tuner.system.files import file_digest

_EMBEDDED_SIDE = 384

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


def examples(folder: SweepFolder, subset: str, scores: TestScores, place: Placer, plugins: Plugins) -> list[Example]:
    """Raises `InputError` if the frames are not where the sweep left them."""
    model, pairs, root = (
        load_model(folder.champion(subset), plugins=plugins),
        folder.read_record().pairs,
        folder_of(folder.data),
    )
    found: list[Example] = []
    for fault, of in scores.items():
        test = [pair for pair in pairs if (pair.fault, pair.split) == (fault, "test")]
        order, each = sorted(range(len(test)), key=of["ssim"].__getitem__), 2 // len(scores)
        kinds = dict.fromkeys(order[len(order) // 2 :][:each], "Typical") | dict.fromkeys(order[:each], "Worst")
        for index, kind in kinds.items():
            pair = test[index]
            for name, digest in ((pair.input, pair.input_digest), (pair.target, pair.target_digest)):
                if not (root / name).is_file() or file_digest(root / name) != digest:
                    raise InputError(f"The frames are not shown, because the data is no longer at {folder.data}.")
            source = read_image(root / pair.input)
            forms = {"input": source, "output": model(source), "target": read_image(root / pair.target)}
            pictures = [(label, place(f"{subset}-{len(found) + 1}-{label}", form)) for label, form in forms.items()]
            ssim, psnr = ((of[f"input.{measure}"][index], of[measure][index]) for measure in ("ssim", "psnr"))
            found.append(Example(kind, fault, pair.input, ssim, psnr, pictures))
    return found


def embedded(pixels: Pixels) -> str:
    """An address that holds the picture itself."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_EMBEDDED_SIDE, _EMBEDDED_SIDE))
    image.save(file, "JPEG", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
