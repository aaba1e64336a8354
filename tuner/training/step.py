"""The gradients of one batch, computed piece by piece."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tuner.config.recipe import Loss
from tuner.model import losses
from tuner.model.discriminator import NORM_GROUP, Discriminator
from tuner.model.fast.swap import Operators, operators_for
from tuner.model.generator import Generator
from tuner.model.hardware import Hardware
from tuner.model.pixels import to_float
from tuner.training.backward import SharedBackward
from tuner.training.learner import Learner

T = TypeVar("T")
R = TypeVar("R")
Weights = dict[str, Tensor]
"""Each term's weight, as a tensor that a CUDA graph reads afresh at each replay."""
Gradients = Sequence[Tensor]
Result = tuple[Tensor, Gradients, Gradients]
"""A share of the batch's loss, with its gradients for the generator and for the discriminator."""


@dataclass(frozen=True)
class Terms:
    """Which terms of the loss are computed, beside the two that always are."""

    optional: tuple[str, ...]
    adversarial: bool

    @classmethod
    def of(cls, loss: Loss, adversarial: bool) -> "Terms":
        """The terms that have a weight."""
        weights = loss.weights()
        return cls(tuple(name for name in losses.TERMS if weights[name] > 0), adversarial)


def paired_loss(
    generator: Generator, pairs: Tensor, weights: Weights, terms: Terms, operators: Operators
) -> tuple[Tensor, Tensor]:
    """Every term but the adversarial one, and the generator's output."""
    image, target = to_float(pairs[:, 0]), to_float(pairs[:, 1])
    prediction = generator.predict(image)
    if "alpha" in terms.optional:  # Made later, the levels' gradients would be added in another order, to other bits.
        prediction = prediction._replace(stages=tuple(prediction.levels()))
    loss = operators.fidelity_loss(prediction.image, target, weights["beta"], weights["gamma"])
    for name in terms.optional:
        loss = loss + weights[name] * losses.TERMS[name](prediction, target)
    return loss, prediction.image


@dataclass(frozen=True)
class _Pass:
    """A piece's forward pass."""

    loss: Tensor
    output: Tensor
    gradients: Callable[..., Gradients] = torch.autograd.grad


@dataclass
class Step:
    """Adds a batch's gradients to the learners, and its loss to `loss_sum`.

    Both networks learn from the same forward pass, so the generator meets the discriminator as it was
    before the step. That is what lets the pieces of a batch be finished one after another.
    """

    generator: Generator
    discriminator: Discriminator
    generator_learner: Learner
    discriminator_learner: Learner
    loss_sum: Tensor
    weights: Weights
    hardware: Hardware
    paired_loss: Callable[..., tuple[Tensor, Tensor]] = paired_loss

    def __call__(self, batch: Tensor, terms: Terms) -> None:
        """Compute one batch's gradients."""
        piece = max(1, self.hardware.piece_pixels // batch.shape[-2] ** 2)
        if terms.adversarial:
            groups = batch.split(max(1, piece // NORM_GROUP) * NORM_GROUP)
            results = (result for group in groups for result in self._adversarial(group, piece, len(batch), terms))
            self._accumulate(results)
        else:
            pieces = batch.split(piece)

            def both_passes(pairs: Tensor) -> Result:
                return self._backward(self._forward(pairs, terms, len(pieces)), len(batch))

            self._accumulate(self._map(both_passes, pieces))

    def _forward(self, pairs: Tensor, terms: Terms, pieces: int) -> _Pass:
        """The forward pass of one of `pieces` that run side by side."""
        arguments = self.generator, pairs, self.weights, terms, operators_for(self.hardware)
        if self.hardware.is_gpu and terms.adversarial and pieces > 1:  # Memory is short, so keep no activations.
            return _Pass(*checkpoint(paired_loss, *arguments, use_reentrant=False))
        if self.hardware.is_gpu or self.hardware.threads <= pieces:
            return _Pass(*self.paired_loss(*arguments))
        with SharedBackward(self.hardware.pool) as shared:
            return _Pass(*self.paired_loss(*arguments), shared.gradients)

    def _backward(self, forward: _Pass, total: int, pull: Tensor | None = None) -> Result:
        """`pull` is the adversarial term's gradient at the generator's output."""
        loss = forward.loss * (len(forward.output) / total)
        if pull is None:
            return loss.detach(), forward.gradients([loss], self.generator_learner.parameters), ()
        return (
            loss.detach(),
            forward.gradients([loss, forward.output], self.generator_learner.parameters, [None, pull]),
            (),
        )

    def _adversarial(self, group: Tensor, piece: int, total: int, terms: Terms) -> Iterator[Result]:
        def judge(is_real: bool) -> Result:
            parameters, share = self.discriminator_learner.parameters, len(group) / total
            logits = self.discriminator(to_float(group[:, 1]) if is_real else generated)
            real = share * losses.judged_real(logits)
            if is_real:
                return 0 * real.detach(), (), torch.autograd.grad(real, parameters)
            loss = self.weights["delta"] * real
            generated.grad = torch.autograd.grad(loss, generated, retain_graph=True)[0]
            return loss.detach(), (), torch.autograd.grad(share * losses.judged_generated(logits), parameters)

        pieces = group.split(piece)
        forwards = list(self._map(lambda pairs: self._forward(pairs, terms, len(pieces)), pieces))
        generated = torch.cat([forward.output.detach() for forward in forwards]).requires_grad_()
        yield from self._map(judge, (False, True))
        assert generated.grad is not None
        pulled = list(zip(forwards, generated.grad.split(piece)))
        yield from self._map(lambda pair: self._backward(pair[0], total, pair[1]), pulled)

    def _map(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        return (map if len(items) == 1 else self.hardware.map)(function, items)

    def _accumulate(self, results: Iterable[Result]) -> None:
        """Pieces are added in their order, so the sums do not depend on which thread finished first."""
        started = [False, False]
        for loss, *gradients in results:
            self.loss_sum += loss
            for index, (learner, new) in enumerate(
                zip((self.generator_learner, self.discriminator_learner), gradients)
            ):
                if new:
                    learner.add_gradients(new, first=not started[index])
                    started[index] = True
