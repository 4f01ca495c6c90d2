"""Fitting the window lengths of an STFT to one signal."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import get_args

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gabora.dsp.bands import SHIFT_STEPS, check_band, zoom
from gabora.dsp.source import Progress, Source, no_progress
from gabora.dsp.windows import Shape, Window
from gabora.frames.stft import STFT
from gabora.tuning import losses
from gabora.tuning.windows.descent import Loss, Objective, descend
from gabora.tuning.windows.evidence import Evidence, analyse, compare, context
from gabora.tuning.windows.plan import FEWEST_SAMPLES, FULL_DETAIL, check_grid, survey
from gabora.tuning.windows.search import Field, Vary, marginal, search

_MOST_BINS = 2**26


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `tune`, which describes them."""

    vary: Vary = "both"
    n_fft: int | None = None
    hop_length: int | None = None
    window: str | Shape = "hann"
    loss: Loss | None = None
    f_min: float = 0.0
    f_max: float | None = None
    regularise: bool = True

    def __post_init__(self) -> None:
        if self.vary not in get_args(Vary):
            raise ValueError(f"vary={self.vary!r} is not known. Use one of {', '.join(get_args(Vary))}.")
        check_grid(self.n_fft, self.hop_length)
        check_band(self.f_min, self.f_max, math.inf)
        Window(self.window)


def tune(
    x: Tensor | ArrayLike,
    sample_rate: float | None = None,
    *,
    vary: Vary = "both",
    n_fft: int | None = None,
    hop_length: int | None = None,
    window: str | Shape = "hann",
    loss: Loss | None = None,
    f_min: float = 0.0,
    f_max: float | None = None,
    regularise: bool = True,
    progress: Progress = no_progress,
) -> STFT:
    """Fit an STFT to one signal, so that its magnitudes are as sharp as the signal allows."""
    settings = Settings(
        vary=vary,
        n_fft=n_fft,
        hop_length=hop_length,
        window=window,
        loss=loss,
        f_min=f_min,
        f_max=f_max,
        regularise=regularise,
    )
    with torch.inference_mode(False), torch.enable_grad():
        tuner = Tuner(Source.of(x, sample_rate), settings, progress)
        return tuner.transform(tuner.field(), sample_rate)


class Tuner:
    """The tuning of one signal: a survey on construction, then a search and a descent.

    It works on `band`, the signal at unit peak and at the lowest rate that holds the frequencies asked for.
    """

    def __init__(self, source: Source, settings: Settings, progress: Progress = no_progress) -> None:
        self.length, self.settings, self.progress = source.length, settings, progress
        self.window = Window(settings.window, "energy")
        f_min, f_max = check_band(settings.f_min, settings.f_max, source.sample_rate)
        self.peak = source.peak(progress)
        if source.length < FEWEST_SAMPLES:
            raise ValueError(f"The signal has {source.length} samples, and tuning takes at least {FEWEST_SAMPLES}.")
        first = source.read(0, 1)
        if first.is_complex():
            raise ValueError("The signal is complex, and tuning takes a real one. Give its real part.")
        self.device = first.device
        n_fft, hop = settings.n_fft, settings.hop_length
        # A lower rate must divide the grid that was asked for, and its shift must be a whole number of bins.
        whole = math.gcd(4096, int(hop or 0), int(n_fft or 0) // SHIFT_STEPS) if not (n_fft or 0) % SHIFT_STEPS else 1
        band = zoom(source.normalised(self.peak), f_min, f_max, max_factor=whole)
        self.band, self.source = band, band.source.cached(progress)
        self.limits = (f_min - band.shift) / self.source.sample_rate, (f_max - band.shift) / self.source.sample_rate
        n_fft, hop = (None if value is None else int(value) // band.factor for value in (n_fft, hop))
        wide = settings.loss is not None or not settings.regularise
        plan = survey(self.source, self.limits, n_fft, hop, wide=wide, progress=progress)
        if band.shift:
            plan = replace(plan, n_fft=max(plan.n_fft, SHIFT_STEPS))
        self.plan = plan
        self.columns = 1 + self.source.length // plan.hop
        self.rows = slice(math.floor(self.limits[0] * plan.n_fft), math.ceil(self.limits[1] * plan.n_fft) + 1)
        self.in_one_piece = self.source.length <= FULL_DETAIL and self.columns * plan.n_fft // 2 <= _MOST_BINS
        if settings.loss is not None:
            self._choose_best()

    def field(self) -> Field:
        """The window lengths for the whole signal."""
        vary = self.settings.vary
        if not self.in_one_piece and vary in ("both", "time"):
            parts = [self.search(*span) for span in self.spans("searching")]
            octaves, free, columns = (torch.cat([getattr(p, n) for p in parts]) for n in ("octaves", "free", "columns"))
            return Field(octaves, free, columns, parts[0].rows)
        self.progress("searching", 0)
        field = self.search(0, self.columns)
        if not self.in_one_piece:
            return field
        objective, own = self._objective(), self.settings.loss is not None
        single = replace(field, octaves=torch.zeros_like(field.octaves))
        if vary == "none" or (own and objective(single) < objective(field)):
            field = single
        return descend(
            objective,
            field,
            reach=1.5 if own else 0.5,
            steps=24 if own else 12,
            stride=1 if own else min(8, self.columns),
            regularise=self.settings.regularise,
            progress=self.progress,
        )

    def spans(self, stage: str, multiple: int = 1) -> Iterator[tuple[int, int]]:
        """Consecutive blocks of columns, each a multiple of `multiple`, reporting progress through them."""
        size = max(1, min(FULL_DETAIL // self.plan.hop, 2**25 // self.plan.n_fft) // multiple) * multiple
        for start in range(0, self.columns, size):
            self.progress(stage, start / self.columns)
            yield start, min(start + size, self.columns)

    def search(self, start: int, stop: int) -> Field:
        """The search alone, at the knots from column `start` to `stop`. It does not depend on where blocks end."""
        plan, vary = self.plan, self.settings.vary
        columns = rows = torch.zeros(1, dtype=torch.long, device=self.device)
        if vary in ("both", "time"):
            step = int(plan.rungs[0] // plan.hop)
            columns = torch.arange(-(-start // step) * step, stop, step, device=self.device)
        if vary in ("both", "frequency"):
            step = int(4 * plan.n_fft // plan.rungs[-1])
            rows = torch.arange(self.rows.start // step * step, self.rows.stop + step - 1, step, device=self.device)
        return search(self._evidence(start * plan.hop, stop * plan.hop), plan, columns, rows)

    def transform(self, field: Field, sample_rate: float | None) -> STFT:
        """The STFT of the original signal that has these windows."""
        plan, factor = self.plan, self.band.factor
        lengths = factor * (plan.best * field.octaves.exp2()).clamp(plan.rungs[0], plan.rungs[-1]).T
        rows, columns = field.rows + round(self.band.shift / self.source.sample_rate * plan.n_fft), field.columns
        options = {"window": self.window.shape, "scale": "energy", "sample_rate": sample_rate}
        n_fft, hop = plan.n_fft * factor, plan.hop * factor
        if lengths.numel() == 1:
            return STFT(n_fft, hop, float(lengths), **options).to(self.device)
        if len(rows) > 1:  # beyond the band lies the best single window
            lengths = torch.nn.functional.pad(lengths, (0, 0, 1, 1), value=factor * plan.best)
            rows = torch.cat([rows[:1] - 1, rows, rows[-1:] + 1])
        if len(columns) > 1:
            count = STFT(n_fft, hop, float(lengths[:, -1].min()), **options).columns(self.length)
            lengths, columns = lengths[:, columns < count], columns[columns < count]
            columns[-1] = count - 1
        return STFT(n_fft, hop, lengths, knots=(rows, columns), **options).to(self.device)

    def _evidence(self, start: int, stop: int) -> Iterator[Evidence]:
        plan = self.plan
        start, stop = context(self.source, start, stop, plan.rungs[-1])
        rungs = analyse(self.source.read(start, stop), plan.rungs)
        for evidence in compare(rungs, start, stop, plan.floor, strict=self.settings.regularise):
            yield marginal(evidence, self.settings.vary, self.limits)

    def _objective(self) -> Objective:
        samples = self.source.read(0, self.source.length)
        return Objective(samples, self.plan, self.window, self.rows, self.settings.loss or losses.entropy)

    def _choose_best(self) -> None:
        objective, plan = self._objective(), self.plan
        zero = torch.zeros(1, dtype=torch.long, device=self.device)

        def value(length: float) -> float:
            octaves = torch.full((1, 1), math.log2(length / plan.best), device=self.device)
            return float(objective(Field(octaves, octaves, zero, zero)))

        between = [2 * round(length / math.sqrt(2)) for length in plan.rungs[:-1]]
        self.plan = replace(plan, best=min([*plan.rungs, *between], key=value))
