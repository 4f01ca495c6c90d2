"""Shrinking a picture without losing its peaks."""

from torch import Tensor
from torch.nn.functional import avg_pool1d, max_pool2d


def pool_peaks(picture: Tensor, rows: int, columns: int) -> Tensor:
    """The largest value in each cell of `rows` × `columns` bins, so that one click or one thin line stays visible."""
    if rows == columns == 1:
        return picture
    return max_pool2d(picture.mT[None], (columns, rows), ceil_mode=True)[0].mT


def pool_axis(axis: Tensor, size: int) -> Tensor:
    """The centre of each cell of `size` points along an axis."""
    return avg_pool1d(axis[None], size, ceil_mode=True)[0]
