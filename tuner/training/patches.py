"""Choosing an epoch's patches."""

import numpy as np
from numpy.typing import NDArray

from tuner.config.recipe import Phase, Recipe
from tuner.data.store import Rows, Store
from tuner.data.summaries import BLOCK
from tuner.system.errors import InputError
from tuner.training.randomness import Purpose, keyed

Patches = NDArray[np.int64]
"""A row for each patch: the store's rows of input and target, top, left, and whether each axis is flipped."""

DARKEST, BRIGHTEST, FLATTEST = 0.02, 0.98, 0.005
_TRIES_IN_OWN_IMAGE, _TRIES = 20, 1000


def plan_epoch(store: Store, pairs: Rows, recipe: Recipe, phase_number: int, epoch: int) -> Patches:
    """The same patches in the same order, whatever the batch size, wrapped round to fill the last batch."""
    phase = (recipe.phase1, recipe.phase2)[phase_number - 1]
    random = keyed(recipe.seed, phase_number, epoch, Purpose.PATCHES)
    plan = _usable_patches(store, pairs, phase, random)
    identity = keyed(recipe.seed, phase_number, epoch, Purpose.IDENTITY).random(len(plan)) < recipe.data.identity_share
    plan[identity, 0] = plan[identity, 1]
    batches = -(-len(plan) // phase.batch_size)
    return np.resize(plan, (batches, phase.batch_size, plan.shape[1]))


def plan_turns(recipe: Recipe, phase_number: int, epoch: int, patches: Patches) -> NDArray[np.bool_]:
    """Which patches are transposed. With their flips, that gives all four quarter turns."""
    batches, batch_size, _ = patches.shape
    return keyed(recipe.seed, phase_number, epoch, Purpose.TURNS).random((batches, batch_size)) < 0.5


def _usable_patches(store: Store, pairs: Rows, phase: Phase, random: np.random.Generator) -> Patches:
    count = phase.patches_an_epoch(len(pairs))
    plan = np.zeros((count, 6), np.int64)
    plan[:, :2] = _spread(pairs, count, random)
    plan[:, 4:] = random.integers(2, size=(count, 2))
    left = np.arange(count)
    for attempt in range(_TRIES):
        if attempt >= _TRIES_IN_OWN_IMAGE:
            plan[left, :2] = pairs[random.integers(len(pairs), size=len(left))]
        targets = plan[left, 1]
        sizes = np.column_stack([store.heights[targets], store.widths[targets]])
        plan[left, 2:4] = corners = random.integers(np.maximum(sizes - phase.patch, 0), endpoint=True)
        left = left[~_usable(store, targets, corners, np.minimum(sizes, phase.patch))]
        if not len(left):
            return plan
    raise InputError(f"Almost every {phase.patch}-pixel patch of the training targets is black, white or flat.")


def _spread(pairs: Rows, count: int, random: np.random.Generator) -> Rows:
    """`count` pairs in a random order. Each comes equally often, and a random few once more."""
    rounds, rest = divmod(count, len(pairs))
    chosen = np.tile(np.arange(len(pairs)), rounds)
    if rest:
        chosen = np.append(chosen, random.choice(len(pairs), rest, replace=False))
    return pairs[chosen[random.permutation(count)]]


def _usable(store: Store, targets: Rows, corners: Rows, sizes: Rows) -> NDArray[np.bool_]:
    """Judged from the whole 8 × 8 blocks inside each patch. These give lower bounds, so no bad patch passes."""
    (top, left), (bottom, right) = -(-corners.T // BLOCK), (corners + sizes).T // BLOCK
    stride, start = store.widths[targets] // BLOCK + 1, store.block_sums_at[targets]

    def integral(row: Rows, column: Rows) -> NDArray[np.float64]:
        return np.asarray(store.floats[start + 2 * (row * stride + column) + np.arange(2)[:, None]])

    total, squares = integral(bottom, right) - integral(top, right) - integral(bottom, left) + integral(top, left)
    inner, area = (bottom - top) * (right - left) * BLOCK**2, sizes.prod(1)
    variation = squares - total**2 / np.maximum(inner, 1)
    usable = (total >= DARKEST * area) & (inner - total >= (1 - BRIGHTEST) * area) & (variation >= FLATTEST**2 * area)
    return np.asarray(usable | (inner == 0))
