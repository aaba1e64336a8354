"""A small network of one's own, and a loss term. It is plain PyTorch: nothing here knows of endo-tuner."""

from torch import nn
from torch.nn import functional


class Gains(nn.Module):
    """Predicts a gain for each colour and position at a quarter of the resolution, and multiplies the frame by it."""

    def __init__(self, width=16, dilations=(1, 2, 4)):
        super().__init__()
        layers = [nn.AvgPool2d(4), nn.Conv2d(3, width, 3, padding=1), nn.GELU()]
        for dilation in dilations:
            layers += [nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation), nn.GELU()]
        self.features = nn.Sequential(*layers)
        self.head = nn.Conv2d(width, 3, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, image):
        log_gain = self.head(self.features(image)).float()
        return image * functional.interpolate(log_gain, image.shape[2:], mode="bilinear").exp()


def edges(output, target):
    """The mean error of the differences between neighbouring pixels."""
    error = output - target
    return error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
