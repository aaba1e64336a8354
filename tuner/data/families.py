"""Which pairs belong together: those that share a frame, a group or a shot."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from tuner.data.likeness import near_copy_clusters
from tuner.data.pair import Listed
from tuner.data.store import Rows, Store
from tuner.system.files import digest

_STRETCHES = 20


def shots(targets: Rows, store: Store) -> list[int]:
    """A number for each pair, equal for pairs whose targets are linked by near-copies."""
    distinct, index = np.unique(targets, return_inverse=True)
    return [int(cluster) for cluster in near_copy_clusters(store.sketches(distinct))[index]]


def families(listed: Sequence[Listed], rows: Rows, shot_numbers: Sequence[int], store: Store) -> list[str]:
    """A name for each pair, equal for pairs that belong together. It depends on pixels, not on file names.

    Shots stand in where no group is given. Beside groups, a blurred frame would link one patient to the next.
    """
    from scipy.cluster.hierarchy import DisjointSet

    frames = [(store.pixel_digests[source], store.pixel_digests[target]) for source, target in rows]
    linked = DisjointSet()
    for pair, (source, target), shot in zip(listed, frames, _with_long_shots_cut(listed, shot_numbers)):
        for link in (target, source, ("group", pair.group) if pair.group else ("shot", shot)):
            linked.add(link)
            linked.merge(target, link)
    first: dict[Hashable, str] = {}
    for target in sorted(target for _, target in frames):
        first.setdefault(linked[target], target)
    return [digest(first[linked[target]].encode()) for _, target in frames]


def _with_long_shots_cut(listed: Sequence[Listed], shot_numbers: Sequence[int]) -> list[Hashable]:
    """One or two shots cannot fill three splits, so if they are nearly all there is, they are cut into stretches."""
    training = [index for index, pair in enumerate(listed) if pair.split in (None, "train")]
    longest = dict(Counter(shot_numbers[index] for index in training).most_common(2))
    result: list[Hashable] = list(shot_numbers)
    if sum(longest.values()) > 0.95 * len(training):
        targets = {listed[index].target.rpartition("/")[2] for index in training}
        order = {name: place for place, name in enumerate(sorted(targets, key=lambda name: (len(name), name)))}
        for index in training:
            place = order[listed[index].target.rpartition("/")[2]]
            result[index] = shot_numbers[index], place * _STRETCHES // len(order)
    return result
