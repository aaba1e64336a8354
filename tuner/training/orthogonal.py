"""Muon's Newton–Schulz iteration, which brings a matrix's singular values near to 1.

An iteration is X ← p(XXᵀ)·X. A kernel is about nine times as wide as it is tall, so it is much cheaper to iterate on
the small Gram matrix XXᵀ and to multiply X once. The Gram matrices of one size are also iterated as one stack.
"""

import torch
from torch import Tensor

COEFFICIENTS = 3.4445, -4.7750, 2.0315
"""Those of p, from Jordan et al. (2024). They raise small values fast, and leave large ones between 0.7 and 1.2."""

_LEAST_SIDE_FOR_BFLOAT16 = 96
"""Below this, calling a product costs more than its sums."""
_ROUNDS = {torch.float32: (5,), torch.bfloat16: (2, 3)}
"""Iterations on one Gram matrix. Rounding gives it negative eigenvalues, which grow until it is formed anew."""
_TINY = 1e-16


def orthogonalise(matrices: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """The matrices have the same number of rows, and at least as many columns. Zeros stay zeros."""
    if len(matrices[0]) < _LEAST_SIDE_FOR_BFLOAT16:
        dtype = torch.float32
    matrices = [matrix.to(dtype) for matrix in matrices]
    for index, count in enumerate(_ROUNDS[dtype]):
        grams = torch.stack([matrix @ matrix.T for matrix in matrices])
        if index == 0:
            # The norm bounds the largest eigenvalue, so the singular values start at 1 or less.
            norms = torch.linalg.matrix_norm(grams, keepdim=True) + _TINY
            factors = _iterated(grams / norms, count) * norms.rsqrt()
        else:
            factors = _iterated(grams, count)
        matrices = [factor @ matrix for factor, matrix in zip(factors, matrices)]
    return matrices


def _iterated(grams: Tensor, count: int) -> Tensor:
    """What `count` iterations would multiply each matrix by."""
    product = factor = _polynomial(grams)
    for _ in range(count - 1):
        grams = factor @ grams @ factor
        factor = _polynomial(grams)
        product = factor @ product
    return product


def _polynomial(grams: Tensor) -> Tensor:
    constant, linear, square = COEFFICIENTS
    result = torch.baddbmm(grams, grams, grams, beta=linear, alpha=square)
    result.diagonal(dim1=1, dim2=2).add_(constant)
    return result
