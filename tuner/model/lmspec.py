"""The paper's generator: four U-Nets that correct a Laplacian pyramid from coarse to fine."""

import torch
from torch import Tensor, nn

from tuner.model.generator import Generator, Prediction
from tuner.model.pyramid import laplacian_pyramid
from tuner.model.unet import SLOPE, UNet, as_features, as_image


class Enlargement(nn.ConvTranspose2d):
    """The learned doubling of an image between two stages."""

    def __init__(self) -> None:
        super().__init__(3, 3, 2, 2)


class Lmspec(Generator):
    """Each U-Net corrects the enlarged output of the one before, plus the pyramid's next band."""

    multiple = 128

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            UNet(3, [width << level for level in range(poolings + 1)], 3)
            for width, poolings in ((24, 4), (24, 3), (24, 3), (16, 3))
        )
        self.up = nn.ModuleList(Enlargement() for _ in range(3))

    def initialise(self, identity_start: bool) -> None:
        """The paper keeps the layers' defaults."""
        if identity_start:
            self._start_near_the_identity()

    @torch.no_grad()
    def _start_near_the_identity(self) -> None:
        """Each stage hands on its input, and each enlargement repeats pixels: a 2 × 2 kernel cannot blur."""
        for layer in self.stages.modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                nn.init.kaiming_uniform_(layer.weight, a=SLOPE)
                layer.get_parameter("bias").zero_()
        for stage in self.stages:
            for parameter in stage.get_submodule("head").parameters():
                parameter.zero_()
        for up in self.up:
            up.get_parameter("weight").copy_(torch.eye(3)[..., None, None])
            up.get_parameter("bias").zero_()
        # The first stage has no residual connection, so three channels carry the image through its top level.
        first = self.stages[0]
        skip = len(first.get_parameter("merge.3.0.weight"))
        sources = {"down.0.0": 0, "down.0.2": 0, "merge.3.0": skip, "merge.3.2": 0, "head": 0}
        for name, source in sources.items():
            weight = first.get_parameter(f"{name}.weight")
            centre = weight.shape[-1] // 2
            weight[:3] = 0
            weight[:3, source : source + 3, centre, centre] = torch.eye(3)

    def castable_parts(self) -> list[nn.Module]:
        """The four U-Nets."""
        return [self.stages]

    def correct(self, image: Tensor) -> Prediction:
        """Correct the pyramid from its coarsest level to its finest."""
        coarsest, *bands = laplacian_pyramid(image)
        first, *later = self.stages
        y, enlarged = as_image(first(as_features(coarsest, first))), []
        for stage, up, band in zip(later, self.up, bands):
            enlarged.append(up(y))
            x = enlarged[-1] + band
            y = x + as_image(stage(as_features(x, stage)))
        return Prediction(y, tuple(enlarged))
