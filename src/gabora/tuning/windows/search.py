"""The search over the ladder: from evidence about pairs of windows to a window length at every point."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from gabora.dsp.interpolation import interpolate
from gabora.tuning.windows.evidence import FREQUENCY, NOISE, TIME, Evidence
from gabora.tuning.windows.plan import Plan

Vary = Literal["both", "time", "frequency", "none"]

_TOLL = 0.25 * NOISE  # per octave away from the best single window, so that ties go to it
_AT_STAKE = 8 * NOISE  # the gain, next to the chosen rung, at which descent is given a free hand


@dataclass(frozen=True)
class Field:
    """Window lengths at the knots of a grid.

    Attributes:
        octaves: `(time, frequency)`: log₂ of the window length over the best single window.
        free: From 0 to 1: how much the window length matters, which is not at all in noise. It has the same shape.
        columns: The column of the grid at each knot in time. A single one stands for all.
        rows: The row of the grid at each knot in frequency. A single one stands for all.
    """

    octaves: Tensor
    free: Tensor
    columns: Tensor
    rows: Tensor

    @classmethod
    def single(cls, device: torch.device) -> "Field":
        """The best single window everywhere."""
        zero = torch.zeros(1, 1, device=device)
        return cls(zero, zero + 1, zero[0].long(), zero[0].long())

    @classmethod
    def joined(cls, parts: Sequence["Field"]) -> "Field":
        """The fields of consecutive stretches as one."""
        octaves, free, columns = map(torch.cat, zip(*((p.octaves, p.free, p.columns) for p in parts), strict=True))
        return cls(octaves, free, columns, parts[0].rows)


def marginal(evidence: Evidence, vary: Vary, band: tuple[float, float]) -> Evidence:
    """Average the gain over the axis along which windows may not vary, weighted by level."""
    if vary == "both":
        return evidence
    step = 1 / len(evidence.frequencies)
    within = (evidence.frequencies > band[0] - step) & (evidence.frequencies < band[1] + step)
    weight = evidence.level if vary == "frequency" else evidence.level * within
    dim = TIME if vary == "frequency" else FREQUENCY
    total = weight.sum(dim, keepdim=True)
    gain = (evidence.gain * weight).sum(dim, keepdim=True) / total.clamp_min(1e-30)
    return evidence._replace(gain=gain, level=total)


def pooled(stretches: Iterable[Iterable[Evidence]]) -> Iterator[Evidence]:
    """Combine the evidence of consecutive stretches, each already averaged over its time."""
    for pair in zip(*map(list, stretches), strict=True):
        gain, level = torch.cat([part.gain for part in pair]), torch.cat([part.level for part in pair])
        yield marginal(pair[0]._replace(gain=gain, level=level), "frequency", (0, 0.5))


def search(pairs: Iterable[Evidence], plan: Plan, columns: Tensor, rows: Tensor) -> Field:
    """Choose, at each knot, the rung that the evidence of all the pairs favours most.

    The gains add up along the ladder, so this finds the best rung even where descent would stop short of it, as it does
    between one window that merges two tones and another that parts them.
    """
    heights = [math.log2(length / plan.best) for length in plan.rungs]
    # The gain per octave between each two candidates: the rungs, and the best single window among them.
    nothing = torch.zeros(len(columns), len(rows), device=columns.device)
    candidates, slopes = [heights[0]], [nothing]
    for evidence, below, above in zip(pairs, heights, heights[1:], strict=False):
        slope = interpolate(evidence.gain, evidence.frequencies, rows.double() / plan.n_fft, FREQUENCY)
        slope = interpolate(slope, evidence.times, columns * plan.hop, TIME)
        for height in (0, above) if below < 0 < above else (above,):
            candidates.append(height)
            slopes.append(slope)

    gained, record = nothing, nothing - math.inf
    octaves, before, after = nothing, nothing, nothing
    for index, height in enumerate(candidates):
        gained = gained.add(slopes[index], alpha=height - candidates[max(index - 1, 0)])
        score = gained - _TOLL * abs(height)
        better = (score - record).sign_().clamp_min_(0)  # as a number: `where` is many times slower than `lerp`
        record = torch.maximum(record, score)
        octaves, before = octaves.lerp(nothing + height, better), before.lerp(slopes[index], better)
        after = after.lerp(slopes[index + 1] if index + 1 < len(slopes) else nothing, better)

    # Each slope holds half an octave from its rung, and the best length lies where the line through them is zero.
    stake = before.abs() + after.abs()
    octaves = octaves + 0.5 * (before + after) / (stake + NOISE)
    return Field(octaves.clamp_(heights[0], heights[-1]), (stake / _AT_STAKE).clamp_max_(1), columns, rows)
