"""Learns the window with the network on spoken digits (Leiber), against a grid search over fixed windows.

Run `python examples/learned_window.py`.
"""

from functools import partial

from spoken_digits import LENGTH, SAMPLE_RATE, digits, show

import gabora as gb

GRID, STARTS = (8, 32, 64, 128, 200, 320, 500), (8, 500)
SEEDS, EPOCHS = 3, 15


def main():
    make = partial(gb.learn.frontend, sample_rate=SAMPLE_RATE, length=LENGTH)
    fixed = {"mel" if n == 200 else f"fixed {n}": partial(make, "mel", win_length=n) for n in GRID}
    learned = {f"learned from {n}": partial(make, "stft", win_length=n) for n in STARTS}
    comparison = gb.learn.compare(**digits(), frontends=fixed | learned, seeds=SEEDS, epochs=EPOCHS)
    show(comparison, "learned_window")
    runs = {run["frontend"]: run for run in comparison.results["runs"]}
    best = max(fixed, key=lambda name: runs[name]["validation_accuracy"])
    print(f"mel is fixed 200. The grid search chooses {best}, which scores {runs[best]['accuracy']:.1%}.")
    for name in learned:
        kept = zip(runs[name]["histories"], runs[name]["kept_epochs"], strict=True)
        windows = ", ".join(f"{history[epoch]['win_length']:.0f}" for history, epoch in kept)
        print(f"{name}: {runs[name]['accuracy']:.1%}, with windows of {windows} samples")


if __name__ == "__main__":
    main()
