"""Input, output and target side by side, for a champion's typical and worst test frames."""

import base64
import io
from dataclasses import dataclass

from PIL import Image

from tuner.data.dataset import recorded_pairs
from tuner.data.images import Pixels, read_image
from tuner.errors import InputError
from tuner.files import file_digest
from tuner.inference.model import load_model
from tuner.results.folder import SweepFolder
from tuner.search.events import TestScores

_SIDE = 384


@dataclass(frozen=True)
class Example:
    kind: str
    fault: str
    name: str
    ssim: tuple[float, float]
    psnr: tuple[float, float]
    pictures: list[tuple[str, str]]


def examples(folder: SweepFolder, subset: str, scores: TestScores) -> list[Example]:
    """Raises `InputError` if the frames are not where the sweep left them."""
    model, pairs, found = load_model(folder.champion(subset)), recorded_pairs(folder.pairs.read_text()), []
    root = folder.data.parent if folder.data.is_file() else folder.data
    for fault, of in scores.items():
        test = [pair for pair in pairs if (pair.fault, pair.split) == (fault, "test")]
        order, each = sorted(range(len(test)), key=of["ssim"].__getitem__), 2 // len(scores)
        kinds = dict.fromkeys(order[len(order) // 2 :][:each], "Typical") | dict.fromkeys(order[:each], "Worst")
        for index, kind in kinds.items():
            pair = test[index]
            for name, digest in ((pair.input, pair.input_digest), (pair.target, pair.target_digest)):
                if not (root / name).is_file() or file_digest(root / name) != digest:
                    raise InputError(f"The frames are not shown, because the data is no longer at {folder.data}.")
            source, target = read_image(root / pair.input), read_image(root / pair.target)
            pictures = [
                (label, _picture(p)) for label, p in (("input", source), ("output", model(source)), ("target", target))
            ]
            ssim, psnr = ((of[f"input.{measure}"][index], of[measure][index]) for measure in ("ssim", "psnr"))
            found.append(Example(kind, fault, pair.input, ssim, psnr, pictures))
    return found


def _picture(pixels: Pixels) -> str:
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    image.save(file, "JPEG", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
