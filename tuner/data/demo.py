"""The demo's frames: tiles, which share no pixels, of photographs that come with scikit-image."""

import itertools
from pathlib import Path

from skimage import data

from tuner.data.images import Pixels
from tuner.data.synthesis import write_pairs

TILE = 128


def demo_tiles() -> dict[str, Pixels]:
    """Each tile is named by its photograph, its top and its left."""
    tiles = {}
    for name, photograph in (("retina", data.retina()), ("tissue", data.immunohistochemistry())):
        for top, left in itertools.product(*(range(0, side - TILE + 1, TILE) for side in photograph.shape[:2])):
            tile = photograph[top : top + TILE, left : left + TILE]
            if (tile.max(2) > 30).mean() > 0.6:
                tiles[f"{name}-{top:04}-{left:04}"] = tile
    return tiles


def write_demo_data(out: Path) -> None:
    """Write pairs with simulated faults."""
    write_pairs({Path(name): tile.copy for name, tile in demo_tiles().items()}, out, seed=0)
