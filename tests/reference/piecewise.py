"""Piecewise-stationary signals with known change points."""

import numpy as np
import torch
from scipy.signal import lfilter


def _tones(rng, spans):
    """A new frequency in each piece, with no jump in phase or level to give it away."""
    steps = [rng.uniform(0.2, 2.8)]
    while len(steps) < len(spans):
        step = rng.uniform(0.2, 2.8)
        steps += [step] if abs(step - steps[-1]) > 0.2 else []
    return np.sin(np.repeat(steps, spans).cumsum())


def _chords(rng, spans):
    return sum(_tones(rng, spans) for _ in range(3)) / np.sqrt(3)


def _notes(rng, spans):
    """Struck notes that die away."""
    return _tones(rng, spans) * np.concatenate([np.exp(-2 * np.arange(span) / span) for span in spans])


def _bursts(rng, spans):
    """Tones with pauses between."""
    return _tones(rng, spans) * np.repeat(np.arange(len(spans)) % 2, spans)


def _noises(rng, spans):
    """Noise of one level through a resonance that jumps."""
    pieces = []
    for index, span in enumerate(spans):
        angle = rng.uniform(0.4, 1.2) + 1.5 * (index % 2)
        piece = lfilter([1], [1, -1.94 * np.cos(angle), 0.97**2], rng.normal(size=span + 200))[200:]
        pieces.append(0.7 * piece / piece.std())
    return np.concatenate(pieces)


KINDS = {"tones": _tones, "chords": _chords, "notes": _notes, "bursts": _bursts, "noises": _noises}


def piecewise(kind, seed, shortest, longest, noise=0.05, pieces=10):
    """A signal, and the first sample of each piece after the first."""
    rng = np.random.default_rng(seed)
    spans = rng.integers(shortest, longest, pieces)
    x = KINDS[kind](rng, spans) + noise * rng.normal(size=spans.sum())
    return torch.from_numpy(x).float(), torch.from_numpy(spans.cumsum()[:-1])
