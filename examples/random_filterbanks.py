"""Redraws the four figures of Haider et al., "Energy Preservation and Stability of Random Filterbanks", corrected.

Run `python examples/random_filterbanks.py`. It needs the recordings in GABORA_DATA, and writes to out/. They
are not the paper's recordings, and each is cut to 4,096 samples around its peak, so their curves differ from its.
"""

import os
from pathlib import Path

import torch
from matplotlib.figure import Figure

import gabora as gb

DATA = Path(os.environ.get("GABORA_DATA", "../shared/data")) / "sounds"
OUT = Path("out/random_filterbanks")
RECORDINGS = {"Snare": "snare.flac", "Speech": "speech.ogg", "Flute": "flute.wav"}
CREDITS = "Snare: menegass (CC0). Speech: Heather Barnett, LibriSpeech. Flute: TinySOL (both CC BY 4.0)."
TAPS = [2**k for k in range(3, 11)]
N_FILTERS, LENGTH = 10, 4096


def signals():
    steps = torch.arange(LENGTH)
    made = {"Impulse": 1.0 * (steps == 0), "Brownian noise": torch.randn(LENGTH).cumsum(0), "Sine": (-1.0) ** steps}
    for name, file in RECORDINGS.items():
        x = gb.read(DATA / file).samples[0]
        start = min(max(int(x.abs().argmax()) - LENGTH // 4, 0), max(len(x) - LENGTH, 0))
        made[name] = x[start : start + LENGTH]
    return {name: x / x.norm() for name, x in made.items()}


def excesses(x, taps, risks):
    """For each risk, the excess gain that is passed that rarely: in truth, and by each bound."""

    def excess(method, risks):
        size = {"n_filters": N_FILTERS, "filter_length": taps}
        return gb.theory.energy_quantile(x, probability=1 - risks, method=method, **size) - 1

    # The printed Chernoff bound is the square of the correct one.
    asked = [("exact", risks), ("cantelli", risks), ("chernoff", risks), ("chernoff", risks.sqrt())]
    return torch.stack([excess(*question) for question in asked])


def simulated(x, taps, draws=500):
    banks = (gb.Filterbank.random(N_FILTERS, taps) for _ in range(draws))
    gains = torch.stack([bank.energy(bank(x)) for bank in banks]) - 1
    return gains.mean(), gains.quantile(0.95)


def figure_1():
    """The paper's 95% level hides the error in its bound. A second figure, further out, shows it."""
    risks = torch.tensor([0.05, 1e-4], dtype=torch.float64)
    figures = [Figure(figsize=(12, 7), layout="constrained") for _ in risks]
    panels = [figure.subplots(2, 3, sharex=True).flat for figure in figures]
    for (name, x), *axes in zip(signals().items(), *panels, strict=True):
        table = torch.stack([excesses(x, taps, risks) for taps in TAPS], -1)
        means, quantiles = torch.tensor([simulated(x, taps) for taps in TAPS]).T
        axes[0].plot(TAPS, means, "C0:", label="Mean of 500 banks")
        axes[0].plot(TAPS, quantiles, "C0o", label="Quantile of 500 banks")
        for ax, (exact, cantelli, chernoff, printed) in zip(axes, table.unbind(1), strict=True):
            ax.plot(TAPS, exact, "C0", label="Exact quantile")
            ax.plot(TAPS, cantelli, "C1", label="Cantelli")
            ax.plot(TAPS, chernoff, "C2", label="Chernoff, corrected")
            ax.plot(TAPS, printed, "C3--", label="Chernoff, as printed")
            ax.plot(TAPS, torch.where(printed < exact, printed, torch.nan), "C3x", label="Printed bound fails")
            ax.set(title=name, xscale="log", xlabel="Filter length T", ylabel="Gain in energy - 1")
        axes[1].set_yscale("log")
        print(f"{name}: at 99.99% the printed bound fails at {int((printed < exact).sum())} of {len(TAPS)} lengths")
    for figure, risk, name in zip(figures, risks, ("figure_1", "figure_1_far_tail"), strict=True):
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(),
            loc="outside upper center",
            ncols=4,
            title=f"{1 - risk:.2%} quantiles, J = {N_FILTERS}",
        )
        figure.supxlabel(CREDITS, fontsize="x-small")
        figure.savefig(OUT / f"{name}.png")


def simulate(n_filters, taps, draws):
    return gb.theory.simulate_bounds(n_filters=n_filters, filter_length=taps, length=LENGTH, draws=draws)


def figure_2():
    figure = Figure(figsize=(7, 8), layout="constrained")
    top, bottom = figure.subplots(2)
    counts = [5, 10, 20, 40]
    runs = {(j, taps): simulate(j, taps, 200) for j in counts for taps in TAPS}
    for colour, j in enumerate(counts):
        row = [runs[j, taps] for taps in TAPS]
        top.plot(TAPS, [run.condition.mean for run in row], f"C{colour}", label=f"J = {j}")
        top.plot(TAPS, [run.upper.mean / run.lower.mean for run in row], f"C{colour}--")
    for taps in TAPS[::2]:
        bottom.plot(counts, [runs[j, taps].condition.mean for j in counts], label=f"T = {taps}")
    scaled = range(5, 11)
    bottom.plot(scaled, [simulate(j, 2**j, 200).condition.mean for j in scaled], "k", label="J = log₂ T")
    top.set(xlabel="Filter length T", title="E[κ] (solid) lies above E[B] / E[A] (dashed)")
    bottom.set(xlabel="Number of filters J")
    for ax in (top, bottom):
        ax.set(xscale="log", yscale="log", ylabel="Condition number")
        ax.legend()
    figure.savefig(OUT / "figure_2.png")


def figure_3():
    figure = Figure(figsize=(7, 5), layout="constrained")
    ax = figure.subplots()
    means = [(run.lower.mean, run.upper.mean) for run in (simulate(N_FILTERS, taps, 500) for taps in TAPS)]
    ax.plot(TAPS, means, "C0o-", label=["Means of A and B over 500 banks", None])
    for method, style in {"order-statistics": "C1--", "asymptotic": "C2:", "provable": "C3-."}.items():
        claims = [
            gb.theory.expected_bounds(n_filters=N_FILTERS, filter_length=taps, length=LENGTH, method=method)
            for taps in TAPS
        ]
        label = method.capitalize() + ("" if claims[0].proved else " (not proved)")
        ax.plot(TAPS, [claim[:2] for claim in claims], style, label=[label, None])
    ax.set(xscale="log", ylim=(0, None), xlabel="Filter length T", ylabel="Frame bound", title=f"J = {N_FILTERS}")
    figure.legend(loc="outside lower center", ncols=2)
    figure.savefig(OUT / "figure_3.png")


def figure_4():
    figure = Figure(figsize=(12, 3.5), layout="constrained")
    for ax, (name, file) in zip(figure.subplots(1, 3), RECORDINGS.items(), strict=True):
        recording = gb.read(DATA / file)
        x = recording.samples[0, : int(3 * recording.sample_rate)]
        gb.plot.spectrogram(gb.STFT(1024, 128, sample_rate=recording.sample_rate), x, ax=ax)
        ax.set(title=name, ylim=(0, 8000))
    figure.supxlabel(CREDITS, fontsize="x-small")
    figure.savefig(OUT / "figure_4.png")


if __name__ == "__main__":
    torch.manual_seed(0)
    OUT.mkdir(parents=True, exist_ok=True)
    for draw in (figure_1, figure_2, figure_3, figure_4):
        draw()
    print(f"The figures are in {OUT}")
