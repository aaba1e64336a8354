"""The gradients of one batch, computed piece by piece."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tuner.config.recipe import Loss
from tuner.model import losses
from tuner.model.discriminator import NORM_GROUP, Discriminator
from tuner.model.generator import Generator
from tuner.model.hardware import Hardware
from tuner.model.pixels import to_float
from tuner.pipeline import map_on
from tuner.training.learner import Learner

T = TypeVar("T")
R = TypeVar("R")
Gradients = Sequence[Tensor]


@dataclass(frozen=True)
class Terms:
    """Which optional terms of the loss are computed."""

    pyramid: bool
    colour: bool
    adversarial: bool

    @classmethod
    def of(cls, loss: Loss, adversarial: bool) -> "Terms":
        return cls(loss.alpha > 0, loss.colour > 0, adversarial)


def paired_loss(generator: Generator, pairs: Tensor, weights: Tensor, terms: Terms) -> tuple[Tensor, Tensor]:
    """Every term but the adversarial one, and the generator's output."""
    alpha, beta, gamma, _, colour = weights
    image, target = to_float(pairs[:, 0]), to_float(pairs[:, 1])
    output, levels = generator.with_levels(image) if terms.pyramid else (generator(image), [])
    loss = losses.fidelity_loss(output, target, beta, gamma)
    if terms.pyramid:
        loss = loss + alpha * losses.pyramid_loss(levels, target)
    if terms.colour:
        loss = loss + colour * losses.colour_loss(output, target)
    return loss, output


@dataclass
class Step:
    """Adds a batch's gradients to the learners, and its loss to `loss_sum`.

    Both networks learn from the same forward pass, so the generator meets the discriminator as it was
    before the step. That is what lets the pieces of a batch be finished one after another.
    """

    generator: Generator
    discriminator: Discriminator
    g: Learner
    d: Learner
    loss_sum: Tensor
    weights: Tensor
    hardware: Hardware
    paired_loss: Callable[..., tuple[Tensor, Tensor]] = paired_loss

    def __call__(self, batch: Tensor, terms: Terms) -> None:
        piece = max(1, self.hardware.piece_pixels // batch.shape[-2] ** 2)
        if terms.adversarial:
            groups = batch.split(max(1, piece // NORM_GROUP) * NORM_GROUP)
            results = (result for group in groups for result in self._adversarial(group, piece, len(batch), terms))
            self._accumulate(results)
        else:
            self._accumulate(self._map(lambda pairs: self._plain(pairs, len(batch), terms), batch.split(piece)))

    def _plain(self, pairs: Tensor, total: int, terms: Terms) -> tuple[Tensor, Gradients, Gradients]:
        loss = self.paired_loss(self.generator, pairs, self.weights, terms)[0] * (len(pairs) / total)
        return loss.detach(), torch.autograd.grad(loss, self.g.parameters), ()

    def _adversarial(
        self, group: Tensor, piece: int, total: int, terms: Terms
    ) -> Iterator[tuple[Tensor, Gradients, Gradients]]:
        def forward(pairs: Tensor) -> Any:
            if self.hardware.is_gpu and piece < len(group):  # Memory is short, so keep no activations.
                return checkpoint(paired_loss, self.generator, pairs, self.weights, terms, use_reentrant=False)
            return self.paired_loss(self.generator, pairs, self.weights, terms)

        def backward(part: tuple[tuple[Tensor, Tensor], Tensor]) -> tuple[Tensor, Gradients, Gradients]:
            (loss, output), pull = part
            loss = loss * (len(output) / total)
            gradients = torch.autograd.grad([loss, output], self.g.parameters, [None, pull])
            return loss.detach(), gradients, ()

        def judge(is_real: bool) -> tuple[Tensor, Gradients, Gradients]:
            parameters, share = self.d.parameters, len(group) / total
            logits = self.discriminator(to_float(group[:, 1]) if is_real else generated)
            real = share * losses.judged_real(logits)
            if is_real:
                return 0 * real.detach(), (), torch.autograd.grad(real, parameters)
            loss = self.weights[3] * real
            generated.grad = torch.autograd.grad(loss, generated, retain_graph=True)[0]
            return loss.detach(), (), torch.autograd.grad(share * losses.judged_generated(logits), parameters)

        forwards = list(self._map(forward, group.split(piece)))
        generated = torch.cat([output.detach() for _, output in forwards]).requires_grad_()
        yield from self._map(judge, (False, True))
        assert generated.grad is not None
        yield from self._map(backward, zip(forwards, generated.grad.split(piece)))

    def _map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        if self.hardware.is_gpu:
            return map(function, items)
        return map_on(self.hardware.pool, function, items, self.hardware.threads + 1)

    def _accumulate(self, results: Iterable[tuple[Tensor, Gradients, Gradients]]) -> None:
        """Pieces are added in their order, so the sums do not depend on which thread finished first."""
        started = [False, False]
        for loss, *gradients in results:
            self.loss_sum += loss
            for index, (learner, new) in enumerate(zip((self.g, self.d), gradients)):
                if new:
                    learner.add_gradients(new, first=not started[index])
                    started[index] = True
