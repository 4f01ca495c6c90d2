"""Iterative solvers for a positive semi-definite operator that is given only as a function on `(..., n)`."""

from collections.abc import Callable

import torch
from torch import Tensor

Operator = Callable[[Tensor], Tensor]

_BASIS_VALUES = 2**26
_CHECK_EVERY = 20


def inner(a: Tensor, b: Tensor) -> Tensor:
    """The real inner product along the last axis, which is kept."""
    return (a.conj() * b).real.sum(-1, keepdim=True)


def conjugate_gradients(
    operator: Operator, target: Tensor, *, tolerance: float, max_steps: int, diagonal: Tensor | float = 1.0
) -> tuple[Tensor, bool]:
    """Solve `operator(x) = target` for each item, preconditioned by an estimate of the operator's diagonal.

    Returns:
        The solution, and whether every residual fell below `tolerance` times its target. An item stops moving
        once its own has, so it gets the same answer alone as in a batch. NaN is passed on.
    """
    level = target.abs().amax(-1, keepdim=True).clamp_min(torch.finfo(target.dtype).tiny)  # or squares could underflow
    x, residual = torch.zeros_like(target), target / level
    enough = tolerance**2 * inner(residual, residual)
    direction = residual / diagonal
    weight = inner(residual, direction)
    for _ in range(max_steps):
        active = inner(residual, residual) > enough
        if not active.any():
            return x * level, True
        image = operator(direction)
        step = torch.where(active, weight / inner(direction, image), 0)
        x, residual = x + step * direction, residual - step * image
        scaled = residual / diagonal
        weight, previous = inner(residual, scaled), weight
        direction = scaled + torch.where(active, weight / previous, 0) * direction
    return x * level, False


def extreme_eigenvectors(operator: Operator, start: Tensor, *, tolerance: float, max_steps: int) -> Tensor:
    """Estimate the unit eigenvectors of the least and the greatest eigenvalue, `(2, n)`, by Lanczos iteration.

    It stops once neither eigenvalue moves by more than `tolerance` of itself over twenty steps. On a long signal it
    restarts from the two estimates whenever the basis would outgrow its memory.
    """
    n = len(start)
    size = min(n, max_steps, max(_CHECK_EVERY, _BASIS_VALUES // n))
    for _ in range(-(-max_steps // size)):
        vectors, settled = _lanczos(operator, start, size, tolerance)
        if settled:
            break
        start = vectors.sum(0)
    return vectors


def _lanczos(operator: Operator, start: Tensor, size: int, tolerance: float) -> tuple[Tensor, bool]:
    basis = start.new_empty(size, len(start))
    projected = start.new_zeros(size, size)
    rounding = 1000 * torch.finfo(start.dtype).eps
    vector, previous = start, torch.inf
    for count in range(1, size + 1):
        known = basis[:count]
        known[-1] = vector / vector.norm()
        image = operator(known[-1])
        overlaps = (known @ image.conj()).conj()
        projected[:count, count - 1] = overlaps
        vector = image - overlaps @ known
        vector -= (known @ vector.conj()).conj() @ known  # a second pass restores orthogonality lost to rounding
        exhausted = count == len(start) or bool(vector.norm() <= rounding * overlaps.norm())
        if exhausted or count == size or count % _CHECK_EVERY == 0:
            values, mixtures = torch.linalg.eigh(projected[:count, :count], UPLO="U")
            ends = values[[0, -1]]
            settled = exhausted or bool(((ends - previous).abs() <= tolerance * ends + rounding * ends[1]).all())
            if settled:
                break
            previous = ends
    return mixtures[:, [0, -1]].T @ known, settled
