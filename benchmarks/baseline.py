"""The untuned baseline: the same training, written the ordinary way. Every speed figure is a ratio against this.

Float32, the default memory format, a DataLoader over frames held in memory, filters by 2-D convolution, and
validation by scikit-image. It shares no code with the product.
"""

import itertools
import math
import random

import numpy as np
import torch
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torch import nn
from torch.nn import functional as F


def convolutions(*widths):
    layers = ([nn.Conv2d(a, b, 3, padding=1), nn.LeakyReLU(0.2)] for a, b in itertools.pairwise(widths))
    return nn.Sequential(*itertools.chain(*layers))


class UNet(nn.Module):
    def __init__(self, inputs, widths, outputs):
        super().__init__()
        self.down = nn.ModuleList(convolutions(a, b, b) for a, b in itertools.pairwise([inputs, *widths]))
        self.bottom = nn.Identity()
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in itertools.pairwise(widths[::-1]))
        self.merge = nn.ModuleList(convolutions(2 * w, w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x):
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.bottom(self.down[-1](x))
        for up, merge in zip(self.up, self.merge):
            x = merge(torch.cat([F.relu(up(x)), skips.pop()], 1))
        return self.head(x)


def blur(x):
    taps = x.new_tensor([1, 4, 6, 4, 1]) / 16
    return F.conv2d(F.pad(x, [2] * 4, "reflect"), taps.outer(taps).expand(3, 1, 5, 5), groups=3)


def enlarge(x):
    sparse = x.new_zeros(*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3])
    sparse[..., ::2, ::2] = x
    return 4 * blur(sparse)


def gaussian_pyramid(x):
    levels = [x]
    for _ in range(3):
        levels.insert(0, blur(levels[0])[..., ::2, ::2])
    return levels


class Lmspec(nn.Module):
    """Returns the three enlarged stage outputs, and then the corrected image."""

    def __init__(self):
        super().__init__()
        shapes = (24, 4), (24, 3), (24, 3), (16, 3)
        self.stages = nn.ModuleList(UNet(3, [width << n for n in range(depth + 1)], 3) for width, depth in shapes)
        self.up = nn.ModuleList(nn.ConvTranspose2d(3, 3, 2, 2) for _ in range(3))

    def forward(self, image):
        levels = gaussian_pyramid(image)
        y, outputs = self.stages[0](levels[0]), []
        for stage, up, coarse, fine in zip(self.stages[1:], self.up, levels, levels[1:]):
            outputs.append(up(y))
            x = outputs[-1] + fine - enlarge(coarse)
            y = x + stage(x)
        return [*outputs, y]


class WholeFrame(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Sequential(nn.Conv2d(96, 96, 1), nn.LeakyReLU(0.2), nn.Conv2d(96, 96, 1))

    def forward(self, x):
        return x + self.mix(x.mean((2, 3), keepdim=True))


class Compact(nn.Module):
    """For sides that are multiples of 64, up to 704. It starts at the identity, and has no pyramid loss."""

    def __init__(self):
        super().__init__()
        self.stem, self.mix = convolutions(12, 16), convolutions(16, 16, 16)
        self.coarse = UNet(28, [32, 32, 64, 96], 16)
        self.coarse.bottom = WholeFrame()
        self.hint, self.detail = nn.Conv2d(16, 16, 1), nn.Conv2d(16, 12, 3, padding=1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer.kernel_size == (3, 3):
                nn.init.kaiming_uniform_(layer.weight, a=0.2)
        for parameter in (*self.coarse.head.parameters(), *self.detail.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, image):
        blocks = F.pixel_unshuffle(image, 2)
        centred = 4 * (blocks - 0.4)
        features = self.stem(centred)
        coarse = self.coarse(F.avg_pool2d(torch.cat([features, centred], 1), 4))
        gain, bend = (3 * torch.tanh(coarse[:, :6] / 3)).chunk(2, 1)
        gain, bend, hints = (
            F.interpolate(x, scale_factor=4, mode="bilinear") for x in (gain.exp(), bend, self.hint(coarse))
        )
        x = blocks.unflatten(1, (3, 4))
        toned = (x * (gain[:, :, None] + bend[:, :, None] * (1 - x))).flatten(1, 2)
        return [F.pixel_shuffle(toned + 0.1 * self.detail(self.mix(features + hints)), 2)]


GENERATORS = {"lmspec": Lmspec, "compact": Compact}


def discriminator():
    layers = []
    for index, (a, b) in enumerate(itertools.pairwise([3, 8, 16, 32, 64, 128, 128, 256])):
        layers += [nn.Conv2d(a, b, 4, 2, 1), *([nn.BatchNorm2d(b)] if index == 1 else []), nn.LeakyReLU(0.01)]
    return nn.Sequential(*layers, nn.Conv2d(256, 1, 2))


def paired_loss(outputs, target, weights):
    *levels, x = outputs
    window = x.new_full((3, 1, 3, 3), 1 / 9)
    mx, my, xx, yy, xy = (F.conv2d(t, window, groups=3) for t in (x, target, x * x, target * target, x * target))
    ssim = (
        (2 * mx * my + 1e-4)
        / (mx * mx + my * my + 1e-4)
        * (2 * (xy - mx * my) + 9e-4)
        / (xx - mx * mx + yy - my * my + 9e-4)
    )
    loss = weights.beta * F.l1_loss(x, target) + weights.gamma * (1 - ssim.mean()) / 2
    for weight, ours, theirs in zip((4, 2, 1), levels, gaussian_pyramid(target) if levels else ()):
        loss = loss + weights.alpha * weight * F.l1_loss(ours, enlarge(theirs))
    return loss


def read(path):
    return torch.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1)


class Patches(torch.utils.data.Dataset):
    def __init__(self, pairs, side, count, identity_share=0):
        self.pairs = pairs * (count // len(pairs)) + random.sample(pairs, count % len(pairs))
        self.side, self.identity_share = side, identity_share

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, index):
        pair = self.pairs[index]
        for _ in range(20):
            top, left = (random.randrange(size - self.side + 1) for size in pair.shape[2:])
            patch = pair[..., top : top + self.side, left : left + self.side]
            if patch[1, :, ::8, ::8].float().mean() > 0.02 * 255:
                break
        if random.random() < self.identity_share:
            patch = patch[[1, 1]]
        return patch.flip([axis for axis in (2, 3) if random.random() < 0.5]) / 255


class Muon(torch.optim.Optimizer):
    """As it is usually written: a Newton–Schulz iteration for each hidden kernel in turn, and Adam for the rest."""

    def __init__(self, generator, lr, weight_decay):
        hidden = [weight for weight in generator.parameters() if is_hidden(weight)]
        super().__init__(hidden, {"lr": lr, "weight_decay": weight_decay})
        self.adam = torch.optim.Adam([weight for weight in generator.parameters() if not is_hidden(weight)], lr)

    def zero_grad(self):
        super().zero_grad()
        self.adam.zero_grad()

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        self.adam.param_groups[0]["lr"] = group["lr"]
        self.adam.step()
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
            x = weight.grad.lerp(momentum, 0.9).flatten(1)
            is_tall = len(x) > x.shape[1]
            x = (x.T if is_tall else x) / (x.norm() + 1e-12)
            for _ in range(5):
                gram = x @ x.T
                x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_((x.T if is_tall else x).reshape(weight.shape), alpha=-0.2 * group["lr"] * x.shape[1] ** 0.5)


def is_hidden(weight):
    return weight.dim() > 1 and min(weight.shape[:2]) > 3


def optimiser_for(generator, lr, settings):
    if settings.name == "muon":
        return Muon(generator, lr, settings.weight_decay)
    assert not settings.weight_decay
    return torch.optim.Adam(generator.parameters(), lr)


def step(generator, adam, pairs, weights, critic=None, critic_adam=None, clip=None):
    image, target = pairs.unbind(1)
    outputs = generator(image)
    loss = paired_loss(outputs, target, weights)
    if critic:
        critic_adam.zero_grad()
        (F.softplus(-critic(target)).mean() + F.softplus(critic(outputs[-1].detach())).mean()).backward()
        critic_adam.step()
        loss = loss + weights.delta * F.softplus(-critic(outputs[-1])).mean()
    adam.zero_grad()
    loss.backward()
    if clip:
        nn.utils.clip_grad_norm_(generator.parameters(), clip)
    adam.step()
    return loss.item()


@torch.no_grad()
def corrected(generator, path):
    device = next(generator.parameters()).device
    return generator(read(path).to(device)[None] / 255)[-1][0].clamp(0, 1).mul(255).round().byte().cpu().numpy()


def validate(generator, paths):
    scores = []
    for source, truth in paths:
        output, target = corrected(generator, source), read(truth).numpy()
        peak_signal_noise_ratio(target, output)
        scores.append(
            structural_similarity(target, output, channel_axis=0, gaussian_weights=True, use_sample_covariance=False)
        )
    return float(np.mean(scores))


def loaders(recipe, train_paths):
    """A function from a phase's number and an epoch to that epoch's batches."""
    torch.manual_seed(recipe.seed)
    random.seed(recipe.seed)
    pairs = [torch.stack([read(path) for path in pair]) for pair in train_paths]

    def loader(number, _):
        phase = (recipe.phase1, recipe.phase2)[number - 1]
        patches = Patches(pairs, phase.patch, phase.patches_an_epoch(len(pairs)), recipe.data.identity_share)
        return torch.utils.data.DataLoader(patches, phase.batch_size, shuffle=True)

    return loader


def train(recipe, weights, batches_of, validation_paths, device="cpu"):
    """Yield each epoch's mean loss, validation SSIM and weights, for cosine decay and no discriminator."""
    assert recipe.schedule.decay == "cosine" and recipe.schedule.warmup and not recipe.adversarial
    generator = GENERATORS[recipe.model.name]().to(device)
    generator.load_state_dict(weights)
    warmup, decay = recipe.schedule.warmup, recipe.schedule.average
    for number, phase in enumerate((recipe.phase1, recipe.phase2), 1):
        adam = optimiser_for(generator, phase.lr, recipe.optimiser)
        average = torch.optim.swa_utils.AveragedModel(
            generator, avg_fn=lambda old, new, n: old.lerp(new, 1 - min(decay, float((1 + n) / (10 + n))))
        )
        for epoch in range(phase.epochs):
            batches, losses = batches_of(number, epoch), []
            for index, batch in enumerate(batches):
                done = (epoch + (index + 0.5) / len(batches)) / phase.epochs
                cosine = (1 + math.cos(math.pi * max(0, done - warmup) / (1 - warmup))) / 2
                adam.param_groups[0]["lr"] = phase.lr * min(1, done / warmup) * cosine
                losses.append(step(generator, adam, batch.to(device), recipe.loss, clip=recipe.optimiser.clip))
                average.update_parameters(generator)
            yield float(np.mean(losses)), validate(average, validation_paths), average.module.state_dict()
        generator = average.module


def paths_of(dataset, subset, split):
    return [(dataset.folder / pair.input, dataset.folder / pair.target) for pair in dataset.select(subset, split)]
