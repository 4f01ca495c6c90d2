"""Signals that no single window can show, and how well a picture shows their known content."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates


@dataclass(frozen=True)
class Scene:
    """Two close tones, two close clicks, a warble and a faint tone in noise. Times are samples; frequencies, cycles."""

    length: int
    spacing: float
    gap: int
    seed: int = 0

    FAINT, TONE, CLICK, WARBLE = 0.04, 0.11, 0.22, 0.36

    def warble(self, n):
        return self.WARBLE + 0.06 * np.sin(2 * np.pi * n / 3100)

    def samples(self):
        n = np.arange(self.length)
        x = np.sin(2 * np.pi * self.TONE * n) + np.sin(2 * np.pi * (self.TONE + self.spacing) * n)
        x += np.sin(2 * np.pi * self.warble(n).cumsum()) + 0.04 * np.sin(2 * np.pi * self.FAINT * n)
        for lag in (n - self.length // 3, n - self.length // 3 - self.gap):
            x += 5 * np.exp(-50 * (lag / self.gap) ** 2) * np.cos(2 * np.pi * self.CLICK * lag)
        return (x + 0.1 * np.random.default_rng(self.seed).standard_normal(self.length)).astype(np.float32)

    def faults(self, magnitude, times, frequencies):
        """The names of the parts that a picture fails to show."""

        def level(f, n):
            f, n = np.broadcast_arrays(np.atleast_1d(f), n)
            index = [np.interp(at, axis, np.arange(len(axis))) for at, axis in ((f, frequencies), (n, times))]
            return 10 * np.log10(np.mean(map_coordinates(np.asarray(magnitude), index, order=1) ** 2))

        n, click = np.linspace(0.1, 0.9, 501) * self.length, self.length // 3
        late = n[n > 0.5 * self.length]
        margins = {
            "tones": level(self.TONE, n) - level(self.TONE + self.spacing / 2, n) - 10,
            "clicks": level(self.CLICK, click) - level(self.CLICK, click + self.gap / 2) - 10,
            "faint": level(self.FAINT, n) - level(1.3 * self.FAINT, n) - 10,
            "warble": level(self.warble(n), n) - level(self.warble(n) + 0.025, n) - 25,
            "ghosts": level(np.c_[0.46:0.49:9j], late) - level(np.c_[0.125:0.2:9j], late) + 2,
        }
        return {name for name, margin in margins.items() if margin < 0}
