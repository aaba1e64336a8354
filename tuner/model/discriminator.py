"""The paper's discriminator, for patches of any size."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from tuner.model.unet import as_features

NORM_GROUP = 8
"""Batch norm works on consecutive groups of this many patches, so that a batch can be processed in pieces."""


class Discriminator(nn.Module):
    """Tells corrected patches from well-exposed ones."""

    def __init__(self) -> None:
        super().__init__()
        widths = itertools.pairwise([3, 8, 16, 32, 64, 128, 128, 256])
        self.layers = nn.ModuleList(nn.Conv2d(inputs, outputs, 4, 2, 1) for inputs, outputs in widths)
        self.norm = nn.BatchNorm2d(16, track_running_stats=False)
        self.head = nn.Conv2d(256, 1, 2)

    def forward(self, patches: Tensor) -> Tensor:
        """One logit a patch. Maps that run out below 256 pixels are zero-padded; larger ones are averaged."""
        x = as_features(patches, self)
        for index, layer in enumerate(self.layers):
            if (missing := 4 - x.shape[-1]) > 0:
                x = functional.pad(x, [0, missing, 0, missing])
            x = layer(x)
            if index == 1:
                x = torch.cat([self.norm(group) for group in x.split(NORM_GROUP)])
            x = functional.leaky_relu(x, 0.01)
        logits: Tensor = self.head(x).float().mean((1, 2, 3))
        return logits
