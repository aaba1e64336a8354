import numpy as np
import pytest
from PIL import Image

from tests.support import cli, frame
from tuner.data.images import read_image
from tuner.system.errors import InputError

PICTURE = frame(0)
GREY = PICTURE[..., 0]
INDEXED = Image.fromarray(PICTURE).quantize(256)


def rotated(pixels=PICTURE):
    image = Image.fromarray(np.rot90(pixels))
    exif = image.getexif()
    exif[0x0112] = 6
    return image, {"exif": exif}


@pytest.mark.parametrize(
    ("name", "made", "expected", "tolerance"),
    [
        ("grey.png", (Image.fromarray(GREY), {}), GREY[..., None], 0),
        ("deep.png", (Image.fromarray(GREY.astype(np.uint16) * 257), {}), GREY[..., None], 0),
        ("deep.tif", (Image.fromarray(GREY.astype(np.uint16) * 257), {}), GREY[..., None], 0),
        ("palette.png", (INDEXED, {}), np.reshape(INDEXED.getpalette(), (-1, 3))[np.array(INDEXED)], 0),
        ("opaque.png", (Image.fromarray(PICTURE).convert("RGBA"), {}), PICTURE, 0),
        ("half.png", (Image.fromarray(np.dstack([PICTURE, np.full_like(GREY, 128)])), {}), PICTURE / 2, 1),
        ("cmyk.jpg", (Image.fromarray(PICTURE).convert("CMYK"), {"quality": 98}), PICTURE, 4),
        ("rotated.png", rotated(), PICTURE, 0),
        ("rotated.tif", rotated(GREY), GREY[..., None], 0),
        ("deep.pgm", (Image.fromarray(GREY.astype(np.uint16) * 257), {}), GREY[..., None], 0),
        ("rotated.jpg", rotated(), PICTURE, 16),
    ],
)
def test_a_file_is_read_as_a_viewer_shows_it(name, made, expected, tolerance, tmp_path):
    made[0].save(tmp_path / name, **made[1])
    pixels = read_image(tmp_path / name)
    assert (pixels.shape, pixels.dtype) == (PICTURE.shape, np.uint8)
    assert np.abs(pixels.astype(float) - expected).max() <= tolerance


def test_a_huge_image_is_refused_by_its_limit(model, tmp_path):
    Image.new("1", (10_001, 10_000)).save(tmp_path / "huge.png")
    assert "100 megapixels" in cli("enhance", model, tmp_path / "huge.png", tmp_path / "out.png", code=2).stderr


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_values_with_no_known_white_are_refused(dtype, tmp_path):
    Image.fromarray(GREY.astype(dtype)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="no known white level"):
        read_image(tmp_path / "a.tif")
