"""The figure of a tuning: the best single window, the tuned result and the windows that it uses."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from torch import Tensor

from gabora.dsp.pooling import pool_axis, pool_means, pool_peaks
from gabora.plot.figures import add_title, duration
from gabora.plot.images import decibels, draw

_PIXELS = 600, 1800  # of one panel


class Panel(NamedTuple):
    """A table `(frequency, time)` with its axes in seconds and hertz."""

    table: Tensor
    times: Tensor
    frequencies: Tensor

    def shrunk(self, *, peaks: bool) -> "Panel":
        """The panel with about one cell a pixel."""
        rows, columns = (math.ceil(size / pixels) for size, pixels in zip(self.table.shape, _PIXELS, strict=True))
        table = (pool_peaks if peaks else pool_means)(self.table, rows, columns)
        return Panel(table, pool_axis(self.times, columns), pool_axis(self.frequencies, rows))


def tuning_figure(
    pictures: Mapping[str, Panel], windows: Panel, *, title: str, reference: str | None = None, density: bool = False
) -> Figure:
    """Draw pictures on one decibel scale above a map of their windows.

    Args:
        pictures: The panels, by heading.
        windows: Window lengths in seconds. An axis of size one stands for all.
        title: Goes above them all.
        reference: What 0 dB stands for, if the pictures are calibrated. Otherwise it is their peak.
        density: Whether they hold power, which is averaged over a pixel, rather than magnitudes, whose peak is kept.
    """
    panels = [panel.shrunk(peaks=not density) for panel in pictures.values()]
    magnitudes = [panel.table.sqrt() if density else panel.table for panel in panels]
    clear = 2 / float(windows.table[0].median())  # the lobe of a constant offset ends here, and sets no colours
    peak = max(
        float(table[panel.frequencies >= min(clear, float(panel.frequencies[-1]) / 2)].max())
        for table, panel in zip(magnitudes, panels, strict=True)
    )
    levels = [decibels(table, peak) for table in magnitudes]
    # The colours reach a little under the background, so that it shows without hiding what lies above it.
    depth = min(max(10 * math.ceil(1 - float(levels[0].quantile(0.25)) / 10), 40), 80)
    top = 20 * math.log10(peak) if reference and peak else 0

    figure = Figure(figsize=(10, 2.9 * (len(panels) + 1)), dpi=200, layout="constrained")
    *axes, bottom = figure.subplots(len(panels) + 1, sharex=True, sharey=True)
    for ax, heading, panel, level in zip(axes, pictures, panels, levels, strict=True):
        image = draw(ax, level + top, panel.times, panel.frequencies, cmap="magma", vmin=top - depth, vmax=top)
        ax.set_title(heading, loc="left", fontsize="medium")
        ax.set_xlabel("")
    figure.colorbar(image, ax=axes, label=f"dB re {reference or 'peak'}", aspect=20 * len(axes), pad=0.01)
    figure.axes[-1].yaxis.label.set_parse_math(False)

    table = windows.table.expand(len(windows.frequencies), len(windows.times))
    lengths = windows._replace(table=table).shrunk(peaks=False)
    least, most = (float(end) for end in lengths.table.aminmax())
    spare = max(1, math.sqrt(4 * least / most))
    image = draw(bottom, *lengths, cmap="viridis", norm=LogNorm(least / spare, most * spare))
    bottom.set_title("Window length", loc="left", fontsize="medium")
    ticks, labels = LogLocator(subs=(1, 2, 5)), FuncFormatter(lambda seconds, _: duration(seconds))
    figure.colorbar(image, ax=bottom, ticks=ticks, format=labels, pad=0.01).ax.yaxis.set_minor_formatter(
        NullFormatter()
    )

    frequencies = panels[0].frequencies
    visible = frequencies[(levels[0].amax(1) > 10 - depth) | (frequencies == frequencies[0])]
    highest = min(windows.frequencies[-1], torch.lerp(visible[-1], frequencies[-1], 0.05))  # omit an empty top
    bottom.set(xlim=windows.times[[0, -1]].tolist(), ylim=(float(windows.frequencies[0]), float(highest)))
    add_title(figure, title)
    return figure
