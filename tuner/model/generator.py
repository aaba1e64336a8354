"""What all generators have in common: any frame size, and a prediction for each pyramid level."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import pad

from tuner.model.pyramid import enlarged_levels


class Prediction(NamedTuple):
    """A corrected image, and the enlarged output of each coarse stage if the generator has such stages."""

    image: Tensor
    stages: tuple[Tensor, ...] = ()

    def levels(self) -> list[Tensor]:
        """What the pyramid loss compares with the `enlarged_levels` of the target."""
        return list(self.stages) or enlarged_levels(self.image)


def has_fixed_size(x: Tensor) -> bool:
    """False while exporting for any size. In torch 2.11, `is_exporting` is also True under `torch.compile`."""
    return isinstance(x.shape[-1], int)


class Generator(nn.Module, ABC):
    """Maps N × 3 × H × W float32 images, 0 to 1, to corrected ones."""

    multiple: int
    """Sides are padded to a multiple of this, by repeating the edge."""

    @abstractmethod
    def correct(self, image: Tensor) -> Prediction:
        """Correct an image whose sides are multiples of `multiple`."""

    @abstractmethod
    def initialise(self, identity_start: bool) -> None:
        """Turn the layers' default weights into a training's first ones."""

    @abstractmethod
    def castable_parts(self) -> list[nn.Module]:
        """The parts that may compute in bfloat16. Pyramids, tone curves and residual sums never do."""

    def owner_of_weights(self) -> nn.Module:
        """The module whose `state_dict` is stored."""
        return self

    def forward(self, image: Tensor) -> Tensor:
        """The corrected image."""
        return self.predict(image).image

    def predict(self, image: Tensor) -> Prediction:
        """Correct an image of any size."""
        height, width = image.shape[-2:]
        right, below = ((side + self.multiple - 1) // self.multiple * self.multiple - side for side in (width, height))
        if has_fixed_size(image) and not (right or below):
            return self.correct(image)
        output, stages = self.correct(pad(image, [0, right, 0, below], "replicate"))
        cropped = (stage[..., : height // scale, : width // scale] for stage, scale in zip(stages, (4, 2, 1)))
        return Prediction(output[..., :height, :width], tuple(cropped))
