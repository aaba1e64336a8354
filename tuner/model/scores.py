"""The scoring protocol, by scikit-image: whole 8-bit RGB frames, one score an image."""

import math
from collections.abc import Iterable

import numpy as np
from skimage.color import deltaE_ciede2000, rgb2lab
from skimage.metrics import mean_squared_error, structural_similarity

from tuner.data.images import Pixels
from tuner.pipeline import threaded_map

MAX_PSNR = 100.0
"""What identical images score, in place of infinity."""

_WINDOW = 11
_COLOURED = 5.0


def score_image(output: Pixels, target: Pixels, *, colour: bool = True) -> dict[str, float]:
    """PSNR and SSIM, and with `colour` the mean CIEDE2000 and the mean hue error in degrees."""
    error = mean_squared_error(target, output)
    margins = [(0, max(0, _WINDOW - side)) for side in target.shape[:2]]
    padded = (np.pad(image, [*margins, (0, 0)], "edge").transpose(2, 0, 1) for image in (target, output))
    ssim = structural_similarity(
        *padded, channel_axis=0, gaussian_weights=True, sigma=1.5, use_sample_covariance=False, data_range=255
    )
    scores = {"psnr": min(MAX_PSNR, 10 * math.log10(255**2 / error)) if error else MAX_PSNR, "ssim": float(ssim)}
    return scores | _colour_errors(output, target) if colour else scores


def _colour_errors(output: Pixels, target: Pixels) -> dict[str, float]:
    ours, theirs = (rgb2lab(image / np.float32(255)) for image in (output, target))
    our_hue, their_hue = (lab[..., 1] + 1j * lab[..., 2] for lab in (ours, theirs))
    # Greys, such as the black corners, have no hue to get wrong.
    angles = np.angle((our_hue * their_hue.conj())[np.abs(their_hue) > _COLOURED], deg=True)
    return {
        "delta_e": float(deltaE_ciede2000(theirs, ours).mean(dtype=np.float64)),
        "hue_error": float(np.abs(angles).mean()) if angles.size else 0.0,
    }


def score_images(
    pairs: Iterable[tuple[Pixels, Pixels]], colour: bool, threads: int | None = None
) -> dict[str, list[float]]:
    """For each measure, the score of each output against its target."""
    rows = list(threaded_map(lambda pair: score_image(*pair, colour=colour), pairs, threads))
    return {measure: [round(row[measure], 6) for row in rows] for measure in rows[0]}
