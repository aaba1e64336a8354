"""What the two generators have in common: any frame size, and a prediction for each pyramid level."""

from abc import ABC, abstractmethod
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from tuner.model.forms import is_fixed
from tuner.model.pyramid import enlarged_levels


class Generator(nn.Module, ABC):
    """Maps N × 3 × H × W float32 images, 0 to 1, to corrected ones."""

    multiple: int
    """Sides are padded to a multiple of this, by repeating the edge."""

    @abstractmethod
    def correct(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The corrected image, and the enlarged output of each coarse stage if there are such stages."""

    @abstractmethod
    def networks(self) -> list[nn.Module]:
        """The parts that may compute in bfloat16. Pyramids, tone curves and residual sums never do."""

    def computing_in(self, dtype: torch.dtype) -> Self:
        for network in self.networks():
            network.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def forward(self, image: Tensor) -> Tensor:
        return self._cropped(image)[0]

    def with_levels(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The corrected image, and the predictions for `enlarged_levels` of its target."""
        output, stages = self._cropped(image)
        return output, stages or enlarged_levels(output)

    def _cropped(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        height, width = image.shape[-2:]
        right, below = ((side + self.multiple - 1) // self.multiple * self.multiple - side for side in (width, height))
        if is_fixed(image) and not (right or below):
            return self.correct(image)
        output, stages = self.correct(pad(image, [0, right, 0, below], "replicate"))
        cropped = [stage[..., : height // scale, : width // scale] for stage, scale in zip(stages, (4, 2, 1))]
        return output[..., :height, :width], cropped
