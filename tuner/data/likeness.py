"""How alike frames are, judged from their sketches: stacks of tiny grey copies."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tuner.data.images import Pixels

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

_NEAR_COPY = 0.8
"""Frames of different colonoscopies stay below 0.65, and a frame that has moved by 1% of its width is above this."""
_SAME_LOOK = 0.85
_SAME_SLOPES, _SAME_BENDS = 0.5, 0.4
"""True pairs agree on at least one of these, even under uneven light. Different frames stay below both."""
_LEAST_SLOPES, _LEAST_CONTRAST = 200, 2
_BLOCK = 256


def _slopes(sketches: NDArray[np.number]) -> Floats:
    grey = sketches.astype(np.float32)
    return np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])


def _bends(sketches: Pixels) -> Floats:
    grey = sketches.astype(np.float32)
    around = grey[:, 2:, 1:-1] + grey[:, :-2, 1:-1] + grey[:, 1:-1, 2:] + grey[:, 1:-1, :-2]
    return np.asarray(4 * grey[:, 1:-1, 1:-1] - around).reshape(len(grey), -1)


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def scene_agreement(inputs: Pixels, targets: Pixels) -> Floats:
    """For each pair: 1 or more if it shows one scene, and NaN if a frame is too plain to tell.

    Only the directions in which brightness changes are compared, since exposure leaves those as they are.
    """

    def agreement(ours: Floats, theirs: Floats) -> tuple[Floats, Floats]:
        signs = np.sign(ours * theirs)
        count = np.abs(signs).sum(1)
        return signs.sum(1) / np.maximum(count, 1), count

    found = np.empty(len(inputs), np.float32)
    for block in _blocks(len(inputs)):
        slopes, count = agreement(_slopes(inputs[block]), _slopes(targets[block]))
        bends, _ = agreement(_bends(inputs[block]), _bends(targets[block]))
        contrast = np.minimum(inputs[block].std((1, 2)), targets[block].std((1, 2)))
        can_tell = (count >= _LEAST_SLOPES) & (contrast >= _LEAST_CONTRAST)
        found[block] = np.where(can_tell, np.maximum(slopes / _SAME_SLOPES, bends / _SAME_BENDS), np.nan)
    return found


def _edges(sketches: Pixels) -> Floats:
    """Unit vectors of each frame's edges. They are softened, so that a shared black border does not dominate."""
    side = sketches.shape[1]
    edges = np.empty((len(sketches), 2 * side * (side - 1)), np.float32)
    for block in _blocks(len(sketches)):
        soft = np.tanh(_slopes(sketches[block]) / 8)
        edges[block] = soft / np.maximum(np.linalg.norm(soft, axis=1, keepdims=True), 1e-6)
    return edges


def near_copy_clusters(sketches: Pixels) -> NDArray[np.intp]:
    """A number for each frame, equal for frames that a chain of near-copies links, as it does those of one shot."""
    edges, clusters = _edges(sketches), np.arange(len(sketches))
    for block in _blocks(len(edges)):
        near = edges[block] @ edges[block.start :].T > _NEAR_COPY
        for row in near[near.sum(1) > 1]:
            linked = clusters[block.start :][row]
            if linked.min() < linked.max():
                clusters[np.isin(clusters, linked)] = linked.min()
    return clusters


def near_copies_among(sketches: Pixels, others: Pixels) -> dict[int, int]:
    """For each frame that has a near-copy among the others, the index of the nearest."""
    if not len(sketches) or not len(others):
        return {}
    edges, found = _edges(others).T, {}
    for block in _blocks(len(sketches)):
        likeness = _edges(sketches[block]) @ edges
        for index in np.flatnonzero(likeness.max(1) > _NEAR_COPY):
            found[block.start + int(index)] = int(likeness[index].argmax())
    return found


def looks(sketches: Pixels) -> list[str]:
    """For each frame, 264 bits that survive saving it in another format or size, and that show nothing of it."""
    side, found = sketches.shape[1] // 2, []
    for block in _blocks(len(sketches)):
        halved = sketches[block].reshape(-1, side, 2, side, 2).sum((2, 4))
        found += [bits.tobytes().hex() for bits in np.packbits(_slopes(halved) > 0, axis=1)]
    return found


def look_like_any(ours: Sequence[str], known: Sequence[str]) -> Flags:
    """For each of our looks, whether it is that of a known frame."""

    def signs(hexes: Sequence[str]) -> Floats:
        bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(hexes)), np.uint8))
        return 2 * bits.reshape(len(hexes), -1).astype(np.float32) - 1

    found = np.zeros(len(ours), np.bool_)
    if known:
        theirs = signs(known).T
        for block in _blocks(len(ours)):
            found[block] = (signs(ours[block]) @ theirs).max(1) > _SAME_LOOK * len(theirs)
    return found
