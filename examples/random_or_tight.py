"""Classifies spoken digits through a learned Conv1d that starts random, or is kept tight (Haider), by filter length.

Run `python examples/random_or_tight.py`.
"""

from functools import partial
from statistics import fmean, median, stdev

from spoken_digits import LENGTH, SAMPLE_RATE, digits, show

import gabora as gb

FILTER_LENGTHS, KINDS = (16, 64, 256, 1024), ("random", "tight")
SEEDS, EPOCHS, PER_CLASS = 3, 10, 60


def main():
    make = partial(gb.learn.frontend, sample_rate=SAMPLE_RATE, length=LENGTH)
    frontends = {f"{kind} {n}": partial(make, kind, filter_length=n) for n in FILTER_LENGTHS for kind in KINDS}
    comparison = gb.learn.compare(**digits(), frontends=frontends, seeds=SEEDS, epochs=EPOCHS, per_class=PER_CLASS)
    show(comparison, "random_or_tight")
    runs = {run["frontend"]: run for run in comparison.results["runs"]}
    for n in FILTER_LENGTHS:
        random, tight = (runs[f"{kind} {n}"] for kind in KINDS)
        gains = [100 * (b - a) for a, b in zip(random["accuracies"], tight["accuracies"], strict=True)]
        print(f"{n} taps: tight less random is {fmean(gains):+.1f} ± {stdev(gains) / SEEDS**0.5:.1f} points over seeds")
        for run in random, tight:
            start, end = (median(history[epoch]["condition"] for history in run["histories"]) for epoch in (0, -1))
            print(f"  {run['frontend']}: median condition number {start:.3g} at the start, {end:.3g} at the end")


if __name__ == "__main__":
    main()
