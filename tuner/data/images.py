"""Reading an image file as a viewer shows it: upright, 8-bit RGB."""

import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence, TiffImagePlugin, UnidentifiedImageError

from tuner.system.errors import InputError, RunError
from tuner.system.files import atomic_path

Pixels = NDArray[np.uint8]
"""Height × width × 3, RGB."""

MAX_PIXELS = 100_000_000
TOP_OF_12_BITS, TOP_OF_14_BITS = 16, 64
"""As 8-bit values, once they have been scaled from 16 bits."""

# `read_image` has a limit of its own, and refuses where Pillow would warn.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_image(path: Path) -> Pixels:
    """The file's pixels. One that cannot be read is refused with the cause."""
    with _opened(path) as image:
        if (pages := _pages(image)) > 1:
            raise ValueError(f"it holds {pages} images. Save each as a file of its own")
        ImageOps.exif_transpose(image, in_place=True)
        return _rgb(image)


def read_lone_image(path: Path) -> Pixels:
    """Like `read_image`, with the check that a data set makes on its pairs for a camera's unscaled bits."""
    pixels = read_image(path)
    sample = pixels[::4, ::4]
    if (sample <= TOP_OF_12_BITS).mean() > 0.999 and sample.any() and has_16_bits(path):
        raise InputError(f"{path}: it uses only the low 12 of its 16 bits. Scale it to the full 16, or to 8")
    return pixels


def upright_size(path: Path) -> tuple[int, int]:
    """The height and width that `read_image` would give, from the header alone."""
    with _opened(path) as image:
        # Pillow's own getexif decodes a whole PNG, and its TIFF reader has turned the size already.
        is_turned = image.format != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) > 4
        return image.size if is_turned else image.size[::-1]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps an uncompressed TIFF, and then scrambles it if it is also rotated.
        with path.open("rb") as file, Image.open(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise InputError(f"{path}: larger than the limit of 100 megapixels") from None
    except MemoryError:
        raise InputError(f"{path}: too large for the memory that is free") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not an image, or its start is damaged") from None
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def _pages(image: Image.Image) -> int:
    """A camera's JPEG or TIFF may hold small previews, which do not count."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    if not image.is_animated:
        return 1
    pages = sum(not page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1 for page in ImageSequence.Iterator(image))
    image.seek(0)
    return pages


def count_pixels(path: Path) -> int:
    """From the header alone. 0 if that cannot be read."""
    try:
        with _opened(path) as image:
            return image.width * image.height
    except InputError:
        return 0


def _rgb(image: Image.Image) -> Pixels:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips deep greys instead of scaling them.
        if (image.mode, image.format) == ("I", "TIFF") or (image.mode == "F" and np.asarray(image).max() > 1):
            raise ValueError("its values have no known white level. Save it with 8 or 16 bits")
        scale = 255 if image.mode == "F" else 1 / 257
        image = Image.fromarray((np.asarray(image) * scale).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def has_16_bits(path: Path) -> bool:
    """Whether an image file has 16 bits a channel. Pillow's mode does not show that for colour."""
    with Image.open(path) as image:
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            return 16 in image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, ())
        return image.mode.startswith("I") or any(";16" in str(t.args) or "65535" in str(t.args) for t in image.tile)


def write_image(path: Path, pixels: Pixels) -> None:
    """In the format that the name asks for, losing as little as that format allows at a sensible size."""
    is_lossy = path.suffix.lower() in (".jpg", ".jpeg", ".jfif", ".webp")
    options: dict[str, Any] = {"quality": 95, "subsampling": 0} if is_lossy else {}
    try:
        with atomic_path(path) as scratch:
            Image.fromarray(pixels).save(scratch, compress_level=1, **options)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror or error}.") from None


def list_files(folder: Path) -> list[Path]:
    """The files below `folder`, relative to it, without the hidden ones that desktops and archivers leave."""
    found, ancestors = [], {str(folder): {folder.resolve()}}
    for parent, folders, names in os.walk(folder, followlinks=True, onerror=_refuse):
        above = ancestors.pop(parent)
        real = {name: Path(parent, name).resolve() for name in folders if not name.startswith((".", "__MACOSX"))}
        folders[:] = [name for name, place in real.items() if place not in above]  # Links can form loops.
        ancestors.update({os.path.join(parent, name): above | {real[name]} for name in folders})  # noqa: PTH118
        here = Path(parent).relative_to(folder)
        found += [here / name for name in names if not name.startswith(".")]
    return sorted(found)


def _refuse(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}.")
