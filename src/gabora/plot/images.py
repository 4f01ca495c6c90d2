"""Drawing a time-frequency table with true axes."""

import math
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import QuadMesh
from matplotlib.image import AxesImage
from matplotlib.ticker import EngFormatter, ScalarFormatter
from torch import Tensor

from gabora.dsp.pooling import pool_axis, pool_peaks

Artist = AxesImage | QuadMesh


def axes_or_current(ax: Axes | None) -> Axes:
    """`ax`, or pyplot's current axes."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here: pyplot starts a window system

    return pyplot.gca()


def draw(ax: Axes, table: Tensor, times: Tensor, frequencies: Tensor, *, hertz: bool = True, **style: Any) -> Artist:
    """Draw `(frequency, time)`. A table with more bins than the axes have pixels keeps the peak of each cell.

    Args:
        ax: Where to draw.
        table: The values.
        times: The centre of each column.
        frequencies: The centre of each row, in any order.
        hertz: Whether the axes are in seconds and hertz, not samples and cycles per sample.
        **style: Passed to matplotlib.
    """
    frequencies, order = frequencies.detach().cpu().sort()
    table, times = table.detach().cpu(), times.detach().cpu()
    table = table if (order.diff() == 1).all() else table[order]
    box = ax.get_window_extent()
    rows = math.ceil(len(frequencies) / (2 * box.height)) if _even(frequencies) else 1
    columns = math.ceil(len(times) / (2 * box.width))
    values = pool_peaks(table, rows, columns).numpy()
    x, y = _edges(times, columns), _edges(frequencies, rows)
    artist: Artist
    if _even(times) and _even(frequencies):
        artist = ax.imshow(values, extent=(x[0], x[-1], y[0], y[-1]), origin="lower", aspect="auto", **style)
    else:
        artist = ax.pcolormesh(x, y, values, rasterized=True, **style)
    _spell_out(ax.xaxis, x)
    _spell_out(ax.yaxis, y)
    ax.set_xlabel("Time (s)" if hertz else "Time (samples)")
    ax.set_ylabel("Frequency (Hz)" if hertz else "Frequency (cycles per sample)")
    return artist


def decibels(magnitude: Tensor, reference: float) -> Tensor:
    """Magnitudes in decibels relative to `reference`, floored 300 dB below it."""
    return (magnitude / (reference or 1)).clamp_min(1e-15).log10_().mul_(20)


def _spell_out(axis: Axis, values: np.ndarray) -> None:
    """Have each tick give its whole value, as 3600.25 or 200 M, with no factor or offset in a corner."""
    if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
        formatter.set_useOffset(False)
        formatter.set_scientific(False)
        largest = np.abs(values).max()
        if not 1e-3 < largest < 1e6 and np.ptp(values) > 1e-3 * largest:  # a prefix goes with six figures at most
            axis.set_major_formatter(EngFormatter(usetex=False, useMathText=False))


def _even(axis: Tensor) -> bool:
    steps = axis.diff()
    return len(steps) < 2 or bool(torch.allclose(steps, steps.mean(), rtol=1e-3, atol=0))


def _edges(axis: Tensor, size: int) -> np.ndarray:
    """The borders of the cells of `size` points along an axis."""
    if len(axis) == 1:
        return float(axis[0]) + np.array([-0.5, 0.5])
    if _even(axis):
        step = float(axis.diff().mean())
        return float(axis[0]) + step * (size * np.arange(math.ceil(len(axis) / size) + 1) - 0.5)
    centres = pool_axis(axis.double(), size).numpy()
    middles = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])
