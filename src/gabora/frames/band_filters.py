"""The filters of an NSGT, applied to a cosine spectrum.

A row with C + 1 columns wraps its part of the spectrum around 2C bins, and takes a real FFT of those. So the spectrum
is viewed as *pages* of 2C bins, and a row is a weighted sum of the few consecutive pages that its window touches.
The spectrum continues past DC and Nyquist as its mirror image, so that no window is cut short.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from gabora.dsp.blocks import block_size
from gabora.dsp.cosine import CosineTransform
from gabora.dsp.fourier import dft, dft_adjoint
from gabora.dsp.windows import hann

_KEPT_WEIGHTS = 2**24


class _Rows(NamedTuple):
    """Consecutive rows with one hop: `pages` `(page, row)` says where each of `weights` `(page, row, bin)` applies."""

    pages: Tensor
    weights: Tensor


class BandFilters:
    """Hann windows over frequency, scaled bin by bin so that their squares sum to one.

    Args:
        bands: Each row's centre, and its window's extent below and above, in cycles per sample.
        hops: Each row's hop. All are multiples of the least.
        pages: The most pages that a window can touch.
        size: The padded length of the signal: even, and a multiple of every hop.
        like: Real `(item, ...)`, of the batch size, precision and device to work in.
    """

    def __init__(self, bands: Sequence[Tensor], hops: Sequence[int], pages: int, size: int, like: Tensor) -> None:
        self._bands = torch.stack(tuple(bands)).to(like.device) * (2 * size)
        self._pages, self._dtype = pages, like.dtype
        self._cosines = CosineTransform(size, like)
        page = 2 * size // min(hops)
        self._margins = lead, _ = page * (pages - 1), page * (2 * pages - 1) + -size % page
        self._width = size + sum(self._margins)
        steps = torch.arange(1, min(size, lead + 1), device=like.device)
        self._images = lead + torch.cat([-steps, size + steps])
        self._originals = lead + torch.cat([steps, size - steps])
        self._signs = torch.cat([like.new_ones(len(steps)), -like.new_ones(len(steps))])
        self._blocks: list[tuple[slice, int]] = []
        start = 0
        for hop, rows in groupby(hops):
            stop, bins = start + len(list(rows)), 2 * size // hop
            step = block_size(max(2, len(like)) * pages * bins, like)
            self._blocks += [(slice(row, min(row + step, stop)), bins) for row in range(start, stop, step)]
            start = stop
        self.coefficients = sum(size // hop + 1 for hop in hops)
        self.small = 2 * pages * self.coefficients <= _KEPT_WEIGHTS
        windows = list(self._windows()) if self.small else None
        total = like.new_zeros(self._width)
        for where, weights in windows or self._windows():
            total.view(-1, weights.shape[2]).index_add_(0, where.flatten(), weights.square().flatten(0, 1))
        total.index_add_(0, self._originals, total[self._images])
        total[self._images] = total[self._originals]
        self._gain = total.clamp_min_(1e-6).rsqrt_()  # only bins that hold nothing come so low
        self._kept = windows and [self._normalised(rows) for rows in windows]

    def analyse(self, x: Tensor) -> Iterator[Tensor]:
        """The coefficients of `(item, time)`, in blocks of rows, `(item, row × column)`."""
        spectrum = self._cosines(x, self._margins)
        spectrum[:, self._images] = spectrum[:, self._originals] * self._signs
        for pages, weights in self._filters():
            book = spectrum.unflatten(1, (-1, weights.shape[2]))
            wrapped = book.index_select(1, pages[0]).mul_(weights[0])
            for page, weight in zip(pages[1:], weights[1:], strict=True):
                wrapped.addcmul_(book.index_select(1, page), weight)
            c = dft(wrapped)
            c[..., :: c.shape[2] - 1] *= math.sqrt(0.5)  # the end columns lie on the mirrors, and count half
            yield c.flatten(1).conj()

    def synthesise(self, c: Tensor, length: int) -> Tensor:
        """The adjoint of `analyse`, from all of its blocks end to end."""
        spectrum = c.real.new_zeros(len(c), self._width)
        parts = c.split([(rows.stop - rows.start) * (bins // 2 + 1) for rows, bins in self._blocks], 1)
        for part, (pages, weights) in zip(parts, self._filters(), strict=True):
            _, rows, bins = weights.shape
            shares = weights.new_full((bins // 2 + 1,), 0.5)
            shares[:: bins // 2] = math.sqrt(0.5)
            wrapped = dft_adjoint(part.unflatten(1, (rows, -1)).conj() * shares, bins)
            for page, weight in zip(pages, weights, strict=True):
                spectrum.unflatten(1, (-1, bins)).index_add_(1, page, wrapped * weight)
        spectrum.index_add_(1, self._originals, spectrum[:, self._images] * self._signs)
        return self._cosines.adjoint(spectrum.narrow(1, self._margins[0], self._cosines.size), length)

    def _filters(self) -> Iterator[_Rows]:
        """The filters of a long signal would outweigh its coefficients, so they are made as they are needed."""
        return iter(self._kept or map(self._normalised, self._windows()))

    def _windows(self) -> Iterator[_Rows]:
        device = self._bands.device
        for rows, bins in self._blocks:
            centres, below, above = self._bands[:, rows]
            centres = centres + self._margins[0]
            first = ((centres - below).detach() / bins).long()
            pages = first + torch.arange(self._pages, device=device)[:, None]
            offsets = (pages * bins - centres)[..., None] + torch.arange(bins, device=device)
            offsets, below, above = (value.to(self._dtype) for value in (offsets, below[:, None], above[:, None]))
            yield _Rows(pages, hann(offsets.clamp_max(0) * (0.5 / below) + offsets.clamp_min(0) * (0.5 / above)))

    def _normalised(self, rows: _Rows) -> _Rows:
        bins = rows.weights.shape[2]
        return _Rows(rows.pages, rows.weights * self._gain.view(-1, bins)[rows.pages] * math.sqrt(2 / bins))
