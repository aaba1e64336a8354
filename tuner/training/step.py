"""The gradients of one batch, computed piece by piece."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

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
Losses = dict[str, Tensor]
"""The `total`, and each term before it is weighted."""
TermTable = Mapping[str, losses.Term]


@dataclass(frozen=True)
class _Share:
    """What a part of a batch adds to its losses, and to each network's gradients."""

    losses: Losses
    generator: Gradients = ()
    discriminator: Gradients = ()


@dataclass(frozen=True)
class Terms:
    """Which terms of the loss are computed, beside L_rec, which always is."""

    optional: tuple[str, ...]
    adversarial: bool
    structural: bool = True

    @property
    def names(self) -> tuple[str, ...]:
        """Of every term that is computed, and of the discriminator's own loss."""
        fidelity = ("beta", "gamma") if self.structural else ("beta",)
        return (*fidelity, *self.optional, *(("delta", "discriminator") if self.adversarial else ()))

    @classmethod
    def of(cls, loss: Loss, adversarial: bool) -> "Terms":
        """The terms that have a weight."""
        weighted = (name for name, weight in loss.weights().items() if weight > 0)
        return cls(
            tuple(name for name in weighted if name not in ("beta", "gamma", "delta")), adversarial, loss.gamma > 0
        )


def paired_loss(
    generator: Generator, pairs: Tensor, weights: Weights, optional: TermTable, operators: Operators
) -> tuple[Losses, Tensor]:
    """Every term but the adversarial one, and the generator's output."""
    image, target = to_float(pairs[:, 0]), to_float(pairs[:, 1])
    prediction = generator.predict(image)
    if "alpha" in optional:  # Made later, the levels' gradients would be added in another order, to other bits.
        prediction = prediction._replace(stages=tuple(prediction.levels()))
    total, reconstruction, structure = operators.fidelity_loss(
        prediction.image, target, weights["beta"], weights.get("gamma")
    )
    values = {"beta": reconstruction, "gamma": structure}
    for name, term in optional.items():
        values[name] = term(prediction, target)
        total = total + weights[name] * values[name]
    return {"total": total, **values}, prediction.image


def _gradients(outputs: list[Tensor], parameters: list[Tensor], pulls: Any = None) -> Gradients:
    """A parameter that this batch did not use gets zeros."""
    return torch.autograd.grad(outputs, parameters, pulls, allow_unused=True, materialize_grads=True)


@dataclass(frozen=True)
class _Pass:
    """A piece's forward pass."""

    losses: Losses
    output: Tensor
    gradients: Callable[..., Gradients] = _gradients


@dataclass
class Step:
    """Adds a batch's gradients to the learners, and its losses to `sums`.

    Both networks learn from the same forward pass, so the generator meets the discriminator as it was
    before the step. That is what lets the pieces of a batch be finished one after another.
    """

    generator: Generator
    discriminator: Discriminator
    generator_learner: Learner
    discriminator_learner: Learner
    hardware: Hardware
    term_table: TermTable
    weights: Weights = field(default_factory=dict)
    sums: Losses = field(default_factory=dict)
    paired_loss: Callable[..., tuple[Losses, Tensor]] = paired_loss

    def __call__(self, batch: Tensor, terms: Terms) -> None:
        """Compute one batch's gradients."""
        piece = max(1, self.hardware.piece_pixels // batch.shape[-2] ** 2)
        if terms.adversarial:
            groups = batch.split(max(1, piece // NORM_GROUP) * NORM_GROUP)
            results = (result for group in groups for result in self._adversarial(group, piece, len(batch), terms))
            self._accumulate(results)
        else:
            pieces = batch.split(piece)

            def both_passes(pairs: Tensor) -> _Share:
                return self._backward(self._forward(pairs, terms, len(pieces)), len(batch))

            self._accumulate(self._map(both_passes, pieces))

    def _forward(self, pairs: Tensor, terms: Terms, pieces: int) -> _Pass:
        """The forward pass of one of `pieces` that run side by side."""
        optional = {name: self.term_table[name] for name in terms.optional}
        weights = {name: self.weights[name] for name in terms.names if name in self.weights}
        arguments = self.generator, pairs, weights, optional, operators_for(self.hardware)
        if self.hardware.is_gpu and terms.adversarial and pieces > 1:  # Memory is short, so keep no activations.
            return _Pass(*checkpoint(paired_loss, *arguments, use_reentrant=False))
        if self.hardware.is_gpu or self.hardware.threads <= pieces:
            return _Pass(*self.paired_loss(*arguments))
        with SharedBackward(self.hardware.pool) as shared:
            return _Pass(*self.paired_loss(*arguments), shared.gradients)

    def _backward(self, forward: _Pass, total: int, pull: Tensor | None = None) -> _Share:
        """`pull` is the adversarial term's gradient at the generator's output."""
        share, parameters = len(forward.output) / total, self.generator_learner.parameters
        loss = forward.losses["total"] * share
        shares = {name: value.detach() * share for name, value in forward.losses.items()}
        if pull is None:
            return _Share(shares, generator=forward.gradients([loss], parameters))
        return _Share(shares, generator=forward.gradients([loss, forward.output], parameters, [None, pull]))

    def _adversarial(self, group: Tensor, piece: int, total: int, terms: Terms) -> Iterator[_Share]:
        def judge(is_real: bool) -> _Share:
            parameters, share = self.discriminator_learner.parameters, len(group) / total
            logits = self.discriminator(to_float(group[:, 1]) if is_real else generated)
            real = share * losses.judged_real(logits)
            if is_real:
                return _Share({"discriminator": real.detach()}, discriminator=torch.autograd.grad(real, parameters))
            loss = self.weights["delta"] * real
            generated.grad = torch.autograd.grad(loss, generated, retain_graph=True)[0]
            fooled = share * losses.judged_generated(logits)
            shares = {"total": loss.detach(), "delta": real.detach(), "discriminator": fooled.detach()}
            return _Share(shares, discriminator=torch.autograd.grad(fooled, parameters))

        pieces = group.split(piece)
        forwards = list(self._map(lambda pairs: self._forward(pairs, terms, len(pieces)), pieces))
        generated = torch.cat([forward.output.detach() for forward in forwards]).requires_grad_()
        yield from self._map(judge, (False, True))
        assert generated.grad is not None
        pulled = list(zip(forwards, generated.grad.split(piece)))
        yield from self._map(lambda pair: self._backward(pair[0], total, pair[1]), pulled)

    def _map(self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        return (map if len(items) == 1 else self.hardware.map)(function, items)

    def _accumulate(self, results: Iterable[_Share]) -> None:
        """Pieces are added in their order, so the sums do not depend on which thread finished first."""
        started: set[Learner] = set()
        for result in results:
            for name, value in result.losses.items():
                self.sums[name] += value
            learners = {self.generator_learner: result.generator, self.discriminator_learner: result.discriminator}
            for learner, gradients in learners.items():
                if gradients:
                    learner.add_gradients(gradients, first=learner not in started)
                    started.add(learner)
