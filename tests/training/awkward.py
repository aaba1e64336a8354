"""A plug-in with every trait that real networks of this field have."""

import random

import torch
from torch import nn
from torch.nn import functional


class Awkward(nn.Module):
    def __init__(self, widths=(4, 8), dropout=0.2):
        super().__init__()
        outer, inner = widths
        self.stem = nn.Conv2d(3, outer, 3, padding=1)
        self.norm = nn.BatchNorm2d(outer)
        self.down = nn.Conv2d(outer, inner, 8, 8)
        self.block = nn.Conv2d(inner, inner, 3, padding=1)
        self.tied = self.block
        self.up = nn.ConvTranspose2d(inner, outer, 8, 8)
        self.drop = nn.Dropout(dropout)
        self.head = nn.Conv2d(outer, 3, 1)
        self.frozen = nn.Conv2d(3, 3, 1).requires_grad_(False)
        self.unused = nn.Linear(5, 5)
        self.k = nn.Parameter(torch.tensor(0.2))
        self.register_buffer("tint", torch.linspace(0.9, 1.1, 3).view(1, 3, 1, 1), persistent=False)
        self.batches_seen = []

    def forward(self, image):
        if self.training:
            self.batches_seen.append(len(image))
        x = functional.gelu(self.norm(self.stem(image + 0.1 * self.frozen(image))))
        low = self.down(x)
        if not self.training or random.random() > 0.3:  # Stochastic depth.
            low = low + self.tied(self.block(low))
        low = low.view(len(low), -1).view(low.shape)
        gain = self.head(self.drop(x + self.up(low))).float()
        bright = torch.zeros_like(image)
        bright[image > 0.5] = image[image > 0.5] - 0.5
        return gain, image * (self.tint + self.k * gain) - self.k.item() * bright, low


def smoothness(output, target):
    return (output - target).diff(dim=3).abs().mean()
