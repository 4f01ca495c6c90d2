"""Trains a small encoder, mask and decoder to denoise speech, with and without keeping the encoder tight.

Run `python examples/stable_encoder.py`. It needs the spoken digits (Free Spoken Digit Dataset, CC BY-SA 4.0) in
GABORA_DATA. The test speaker is not among those it trains on.
"""

import os
from pathlib import Path

import torch
from torch import nn

import gabora as gb

DATA = Path(os.environ.get("GABORA_DATA", "../shared/data")) / "fsdd"
N_FILTERS, TAPS, STRIDE = 64, 64, 16
LENGTH, BATCH, STEPS, SEEDS = 2048, 16, 600, 3
CURES = ("none", "tight start", "condition loss", "kept tight")


class Denoiser(nn.Module):
    """The decoder is the encoder's adjoint, which is its inverse only while the encoder is tight."""

    def __init__(self):
        super().__init__()
        self.encoder = gb.Filterbank.random(N_FILTERS, TAPS, STRIDE, learn=True)
        self.mask = nn.Sequential(nn.Conv1d(N_FILTERS, 32, 5, padding=2), nn.ReLU(), nn.Conv1d(32, N_FILTERS, 1))

    def forward(self, x):
        c = self.encoder(x)
        return self.encoder.adjoint(c * self.mask(c.abs().log1p()).sigmoid(), length=x.shape[-1])


def clips(paths):
    speech = torch.cat([x / x.std() for x in (gb.read(path).samples[0] for path in paths)])
    return speech.unfold(0, LENGTH, LENGTH // 2)


def snr(estimate, clean):
    return 10 * (clean.square().sum() / (estimate - clean).square().sum()).log10()


def train(cure, speech, seed):
    torch.manual_seed(seed)
    model = Denoiser()
    if cure != "none":
        gb.tighten(model.encoder, inplace=True)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(STEPS):
        clean = speech[torch.randint(len(speech), (BATCH,))]
        loss = -snr(model(clean + torch.randn_like(clean)), clean)
        if cure == "condition loss":
            loss = loss + 0.5 * gb.losses.condition(model.encoder)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if cure == "kept tight":
            gb.tighten(model.encoder, max_condition=1.01, inplace=True)
    return model.requires_grad_(False)


if __name__ == "__main__":
    paths = sorted(DATA.glob("*_?.wav"))
    if not paths:
        raise SystemExit(f"There are no recordings in {DATA}. Set GABORA_DATA.")
    training = clips(path for path in paths if "theo" not in path.name)
    test = clips(path for path in paths if "theo" in path.name)
    noisy = test + torch.randn(test.shape, generator=torch.Generator().manual_seed(0))
    print(f"The noisy test speech has an SNR of {snr(noisy, test):.2f} dB. Each row gives {SEEDS} seeds.")
    for cure in CURES:
        models = [train(cure, training, seed) for seed in range(SEEDS)]
        conditions = " ".join(f"{model.encoder.bounds().condition:8.4g}" for model in models)
        ratios = " ".join(f"{snr(model(noisy), test):.2f}" for model in models)
        print(f"{cure:<15} condition {conditions}   SNR {ratios} dB", flush=True)
