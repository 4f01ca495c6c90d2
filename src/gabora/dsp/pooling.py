"""Shrinking a picture to a size that can be stored and seen."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, avg_pool2d


def pool_peaks(picture: Tensor, rows: int, columns: int) -> Tensor:
    """The largest value in each cell of `rows` × `columns` bins, so that one click or one thin line stays visible."""
    picture = picture.mT
    for dim, size in ((0, columns), (1, rows)):
        if size > 1:  # many times faster than max_pool2d, which also finds where each peak is
            count = picture.shape[dim] // size
            cells, rest = picture.tensor_split([count * size], dim)
            peaks = cells.unflatten(dim, (count, size)).amax(dim + 1)
            picture = torch.cat([peaks, rest.amax(dim, keepdim=True)], dim) if rest.numel() else peaks
    return picture.mT


def pool_means(picture: Tensor, rows: int, columns: int) -> Tensor:
    """The mean of each cell of `rows` × `columns` bins."""
    if rows == columns == 1:
        return picture
    return avg_pool2d(picture.mT[None], (columns, rows), ceil_mode=True)[0].mT


def pool_axis(axis: Tensor, size: int) -> Tensor:
    """The centre of each cell of `size` points along an axis."""
    return avg_pool1d(axis[None], size, ceil_mode=True)[0]


class Pool:
    """Pools a picture that arrives a block of columns at a time. Cells may straddle blocks."""

    def __init__(self, rows: int, columns: int, *, peaks: bool) -> None:
        self._rows, self._columns, self._pool = rows, columns, pool_peaks if peaks else pool_means
        self._done: list[Tensor] = []
        self._rest: list[Tensor] = []

    def add(self, block: Tensor) -> None:
        """Take the next columns, `(frequency, time)`."""
        block = block.cpu()
        if self._rest:
            missing = self._columns - self._rest[0].shape[1]
            head, block = torch.cat([self._rest.pop(), block[:, :missing]], 1), block[:, missing:]
            self.add(head)
        whole = block.shape[1] // self._columns * self._columns
        if whole:
            self._done.append(self._pool(block[:, :whole], self._rows, self._columns))
        if whole < block.shape[1]:
            self._rest.append(block[:, whole:].clone())

    def result(self) -> Tensor:
        """The pooled picture."""
        parts = self._done + [self._pool(rest, self._rows, self._columns) for rest in self._rest]
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)
