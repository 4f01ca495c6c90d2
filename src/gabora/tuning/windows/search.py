"""The search over the ladder: from evidence about pairs of windows to a window length at every point."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from gabora.dsp.interpolation import interpolate
from gabora.tuning.windows.evidence import FREQUENCY, NOISE, TIME, Evidence
from gabora.tuning.windows.plan import Plan

Vary = Literal["both", "time", "frequency", "none"]

_TOLL = 0.25 * NOISE  # per octave away from the best single window, so that ties go to it


@dataclass(frozen=True)
class Field:
    """Window lengths at the knots of a grid.

    Attributes:
        octaves: `(time, frequency)`: log₂ of the window length over the best single window.
        free: Where the signal has structure, so that the window length matters. It has the same shape.
        columns: The column of the grid at each knot in time. A single one stands for all.
        rows: The row of the grid at each knot in frequency. A single one stands for all.
    """

    octaves: Tensor
    free: Tensor
    columns: Tensor
    rows: Tensor

    def at(self, octaves: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
        """A table over these knots, interpolated at other columns and rows."""
        return interpolate(interpolate(octaves, self.columns, columns, TIME), self.rows, rows, FREQUENCY)


def marginal(evidence: Evidence, vary: Vary, band: tuple[float, float]) -> Evidence:
    """Average the gain over the axes along which windows may not vary, weighted by level."""
    if vary == "both":
        return evidence
    step = 1 / len(evidence.frequencies)
    within = (evidence.frequencies > band[0] - step) & (evidence.frequencies < band[1] + step)
    weight = evidence.level if vary == "frequency" else evidence.level * within
    dims = {"time": [FREQUENCY], "frequency": [TIME], "none": [TIME, FREQUENCY]}[vary]
    total = weight.sum(dims, keepdim=True)
    gain = (evidence.gain * weight).sum(dims, keepdim=True) / total.clamp_min(1e-30)
    return evidence._replace(gain=gain, level=total)


def search(pairs: Iterable[Evidence], plan: Plan, columns: Tensor, rows: Tensor) -> Field:
    """Choose, at each knot, the rung that the evidence of all the pairs favours most.

    The gains add up along the ladder, so this finds the best rung even where descent would stop short of it, as it does
    between one window that merges two tones and another that parts them.
    """
    heights = [math.log2(length / plan.best) for length in plan.rungs]
    gained = torch.zeros(len(columns), len(rows), device=columns.device)
    octaves = torch.full_like(gained, heights[0])
    record, free = gained - _TOLL * abs(heights[0]), gained != 0

    def offer(height: float, gain: Tensor) -> None:
        nonlocal record
        score = gain - _TOLL * abs(height)
        octaves.masked_fill_(score > record, height)
        record = torch.maximum(record, score)

    for evidence, below, above in zip(pairs, heights, heights[1:], strict=False):
        step = interpolate(evidence.gain, evidence.frequencies, rows.double() / plan.n_fft, FREQUENCY)
        step = interpolate(step, evidence.times, columns * plan.hop, TIME)
        if below < 0 < above:
            offer(0, gained - below * step)
        gained = gained + step
        offer(above, gained)
        free |= step.abs() > _TOLL
    return Field(octaves, free, columns, rows)
