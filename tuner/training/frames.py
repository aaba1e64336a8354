"""Cutting patches and whole frames from the store, on the device if its pixels fit there."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from tuner.data.store import Rows, Store
from tuner.model.hardware import Hardware
from tuner.training.patches import Patches

_RESIDENT_SHARE = 0.25
_GATHER_PIXELS = 2**24


class Frames:
    """Hands out bytes, shaped batch × (input, target) × height × width × RGB."""

    def __init__(self, store: Store, hardware: Hardware) -> None:
        self.store = store
        self._device = hardware.device
        self._resident: Tensor | None = None
        if hardware.is_gpu and store.bytes.size < _RESIDENT_SHARE * torch.cuda.mem_get_info()[0]:
            with warnings.catch_warnings(action="ignore"):  # torch minds that the map is read-only.
                self._resident = torch.from_numpy(store.bytes).to(self._device)

    def batches(self, plan: Patches, side: int) -> Iterator[Tensor]:
        """The patches of an epoch, batch by batch."""
        if self._resident is None:
            return (self._on_device(np.stack([self._cut(patch, side) for patch in batch])) for batch in plan)
        return self._gathered(self._resident, plan, side)

    def turned(self, batches: Iterator[Tensor], transposed: np.ndarray) -> Iterator[Tensor]:
        """The batches, with the patches that are marked transposed."""
        for batch, marks in zip(batches, self._on_device(transposed)):
            yield torch.where(marks.view(-1, 1, 1, 1, 1), batch.transpose(2, 3), batch).contiguous()

    def whole(self, pairs: Rows) -> Tensor:
        """Whole pairs of one size."""
        if self._resident is None:
            return self._on_device(np.array([[self.store.image(row) for row in pair] for pair in pairs]))
        height, width = self.store.size(pairs[0, 0])
        images = [self._resident[start : start + 3 * height * width] for start in self.store.pixels_at[pairs].flat]
        return torch.stack(images).view(len(pairs), 2, height, width, 3)

    def _on_device(self, pixels: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(pixels)
        return tensor.pin_memory().to(self._device, non_blocking=True) if self._device.type == "cuda" else tensor

    def _cut(self, patch: Patches, side: int) -> np.ndarray:
        *rows, top, left, flip_rows, flip_columns = patch
        pair = np.stack([self.store.image(row)[top : top + side, left : left + side] for row in rows])
        if pair.shape[1:3] != (side, side):
            pair = np.pad(pair, [(0, 0), (0, side - pair.shape[1]), (0, side - pair.shape[2]), (0, 0)], "edge")
        # As three-byte items, a pixel is copied at once.
        return pair.view("V3")[:, :: 1 - 2 * flip_rows, :: 1 - 2 * flip_columns].copy().view(np.uint8)

    def _gathered(self, resident: Tensor, plan: Patches, side: int) -> Iterator[Tensor]:
        store, targets = self.store, plan[..., 1]
        table = np.dstack(
            [store.pixels_at[plan[..., :2]], plan[..., 2:], store.heights[targets], store.widths[targets]]
        )
        pixels, steps = resident.unfold(0, 3, 1), torch.arange(side, device=self._device)
        # Many batches are cut at once, since launching the kernels costs more than running them.
        for part in self._on_device(table).split(max(1, _GATHER_PIXELS // (plan.shape[1] * side * side))):
            starts, corners, flips, sizes = part.unsqueeze(-1).chunk(4, -2)
            rows, columns = torch.minimum(corners + torch.where(flips > 0, steps.flip(0), steps), sizes - 1).unbind(-2)
            within = 3 * ((rows * sizes[..., 1, :]).unsqueeze(-1) + columns.unsqueeze(-2))
            yield from pixels[starts.unsqueeze(-1) + within.unsqueeze(-3)]
