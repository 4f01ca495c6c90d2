"""Localisation operators: a mask between analysis and synthesis."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gabora.dsp.blocks import by_columns
from gabora.dsp.precision import matched, widened, working
from gabora.dsp.solvers import inner
from gabora.frames.frame import Frame

_MAX_STEPS = 1000
_SPARE = 8  # further vectors, which keep the last one wanted clear of the rest of the spectrum


def localise(x: Tensor | ArrayLike, frame: Frame, mask: Tensor | ArrayLike) -> Tensor:
    """Multiply the coefficients of a signal by a mask, and synthesise a signal from the result.

    Args:
        x: `(..., time)`.
        frame: Any frame that can be inverted.
        mask: Real, complex or boolean. It broadcasts against the coefficients, `(..., frequency, time)`.

    Returns:
        `(..., time)`. Differentiable in the signal, the mask and whatever the frame learns.

    Examples:
        >>> from gabora import STFT
        >>> stft = STFT(512, 128, sample_rate=16000)
        >>> localise(torch.randn(16000), stft, stft.frequencies[:, None] < 1000).shape
        torch.Size([16000])
    """
    x = working(x)
    return frame.inverse(_masked(frame(x), working(mask)), x.shape[-1])


def localised_signals(
    frame: Frame, mask: Tensor | ArrayLike, *, length: int, count: int = 1, tolerance: float = 1e-4
) -> tuple[Tensor, Tensor]:
    """The signals that are most concentrated where a mask is large: the leading eigenvectors of `localise`.

    Args:
        frame: Any frame that can be inverted.
        mask: Real or boolean, `(frequency, time)` or broadcasting to that.
        length: The number of samples in each signal.
        count: How many to find.
        tolerance: The largest `|localise(v) - λv|` allowed, as a share of the mask's peak. Eigenvalues that lie
            closer together are not told apart, and a large region has many that close to one.

    Returns:
        The eigenvalues, `(count,)`, falling, and the unit signals, `(count, length)`, in float64. For a mask of zeros
        and ones, an eigenvalue is the share of the signal's coefficient energy that lies inside. Only the eigenvalues
        are differentiable. The signals' coefficients are orthogonal, and so are they themselves in a tight frame.
    """
    mask = widened(working(mask))
    if mask.is_complex() or mask.ndim > 2 or not mask.isfinite().all():
        raise ValueError("Eigenvectors need one real, finite mask of shape (frequency, time).")
    if not 1 <= count <= length:
        raise ValueError(f"count={count} is not between 1 and length={length}.")
    with torch.no_grad():
        signals = _search(frame, mask, length, count, tolerance)
    c = frame(signals)
    return inner(signals, frame.adjoint(_masked(c, mask), length))[:, 0] / frame.energy(c), signals


def _search(frame: Frame, mask: Tensor, length: int, count: int, tolerance: float) -> Tensor:
    """Locally optimal block iteration (LOBPCG), which, unlike Lanczos', finds every one of a cluster of eigenvalues."""
    size, generator = min(length, count + max(_SPARE, count // 2)), torch.Generator().manual_seed(0)
    candidates = torch.randn(size, length, dtype=mask.dtype, generator=generator).to(mask.device)
    previous = candidates = localise(candidates, frame, mask.new_ones(()))  # complex, if the frame's signals are
    for _ in range(_MAX_STEPS):
        basis = torch.linalg.qr(candidates.T).Q.T
        c = frame(basis)
        gram, weighted = (basis.conj() @ frame.adjoint(each, length).T for each in (c, _masked(c, mask)))
        whiten = torch.linalg.inv(torch.linalg.cholesky(gram))
        values, mixtures = torch.linalg.eigh(whiten @ weighted @ whiten.mH)
        signals = (whiten.mH @ mixtures[:, -size:].flip(1)).T @ basis
        signals = signals / signals.norm(dim=1, keepdim=True)
        residuals = localise(signals, frame, mask) - values[-size:, None].flip(0) * signals
        error = float(residuals[:count].norm(dim=1).max())
        if error <= tolerance * float(mask.abs().max()):
            return signals[:count]
        candidates, previous = torch.cat([signals, residuals, previous]), signals
    raise ValueError(
        f"After {_MAX_STEPS} steps the residual is still {error:.1e}, because many eigenvalues nearly tie. "
        "Use a larger count or tolerance."
    )


def _masked(c: Tensor, mask: Tensor) -> Tensor:
    if any(n not in (1, m) for n, m in zip(mask.shape[:-3:-1], c.shape[:-3:-1], strict=False)):
        raise ValueError(
            f"A mask of shape {tuple(mask.shape)} does not fit coefficients of shape {tuple(c.shape)}. "
            "Give (frequency, time), with a size of one along an axis that it does not depend on."
        )
    return by_columns(torch.mul, c, torch.atleast_2d(matched(mask, c))) if c.ndim > 1 else c * matched(mask, c)
