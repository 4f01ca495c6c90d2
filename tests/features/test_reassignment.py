import math

import pytest
import torch

import gabora as gb
from gabora.dsp import blocks
from tests.reference.reassignment import slow_reassign, slow_synchrosqueeze
from tests.reference.stft import relative_error

LENGTH = 1000
TIME = torch.arange(LENGTH, dtype=torch.float64)
BOTH = pytest.mark.parametrize("sharpen", [gb.synchrosqueeze, gb.reassign])


def hamming(r):
    return 0.54 + 0.46 * torch.cos(2 * math.pi * r)


def uneven():
    return torch.arange(0, LENGTH + 1, 25.0) + 8 * torch.sin(torch.arange(41.0)).round()


def smooth_table():
    return 96 + 30 * torch.sin(torch.linspace(0, 3, 65)[:, None] + torch.linspace(0, 5, 41))


ONE_WINDOW_A_COLUMN = {
    "fixed": lambda: gb.STFT(128, 25),
    "odd": lambda: gb.STFT(127, 25, 100.5, scale="area"),
    "gaussian": lambda: gb.STFT(128, 25, window="gaussian", scale="energy", pad_mode="reflect"),
    "own window": lambda: gb.STFT(128, 25, 111, window=hamming, scale="energy"),
    "per segment": lambda: gb.STFT(128, 25, smooth_table()[:1], scale="energy", learn="win_length"),
    "positions": lambda: gb.STFT(128, positions=uneven(), window="blackman", learn="positions"),
}
EVERY = ONE_WINDOW_A_COLUMN | {
    "between samples": lambda: gb.STFT(128, 24.7),
    "per frequency": lambda: gb.STFT(128, 25, smooth_table()[:, :1], scale="energy"),
    "per bin": lambda: gb.STFT(128, 25, smooth_table(), scale="energy", learn="win_length"),
    "per bin at positions": lambda: gb.STFT(128, None, smooth_table(), positions=uneven() + 0.3, scale="area"),
}


def over(transforms):
    return pytest.mark.parametrize("make", transforms.values(), ids=transforms)


@pytest.mark.parametrize("lengths", [torch.tensor(120.0), smooth_table()], ids=["one window", "per bin"])
def test_both_follow_the_textbook_formulas(lengths):
    x = torch.cos(0.4 * TIME + 3e-4 * TIME**2) + 0.5 * torch.cos(2.3 * TIME) + 0.02 * torch.randn(LENGTH)
    centres = uneven().double() + 0.25
    stft = gb.STFT(128, None, lengths, positions=centres, tolerance=0)
    assert relative_error(gb.synchrosqueeze(stft, x), slow_synchrosqueeze(x, 128, centres, lengths)) < 0.03
    assert relative_error(gb.reassign(stft, x), slow_reassign(x, 128, centres, lengths)) < 0.01


@over(ONE_WINDOW_A_COLUMN)
@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_a_column_adds_up_to_the_sample_at_its_centre(make, dtype, device):
    stft, x = make().to(device), torch.randn(2, LENGTH, dtype=dtype, device=device)
    total = gb.synchrosqueeze(stft, x).sum(-2)[:, :39]
    expected = x[:, stft.times(LENGTH)[:39].round().long()]
    torch.testing.assert_close(total if dtype.is_complex else total.real, expected)


@over(EVERY)
@pytest.mark.parametrize("row", [30.2, -17.3])
def test_a_tone_lands_on_one_row_with_its_amplitude_and_phase(make, row):
    stft = make()

    def tone(time):
        return 3 * torch.exp(2j * math.pi * row / stft.n_fft * time + 1j)

    x = tone(TIME).real if row > 0 else tone(TIME)
    squeezed, moved = gb.synchrosqueeze(stft, x), gb.reassign(stft, x)
    assert squeezed.shape == moved.shape == stft(x).shape
    assert relative_error(squeezed[round(row), 4:-4], tone(stft.times(LENGTH).detach()[4:-4])) < 0.03
    assert moved[round(row), 4:-4].sum() > 0.999 * moved[:, 4:-4].sum()


@over(EVERY)
def test_a_click_lands_on_the_nearest_column(make):
    stft = make()
    moved = gb.reassign(stft, (TIME == 507).double()).sum(0)
    assert moved[(stft.times(LENGTH) - 507).abs().argmin()] > 0.9999 * moved.sum()


def test_a_fast_chirp_is_reassigned_onto_its_line():
    stft = gb.STFT(256, 4)
    moved = gb.reassign(stft, torch.cos(0.3 * TIME + 1e-3 * TIME**2))[:, 40:-40]
    line = (0.3 + 2e-3 * stft.times(LENGTH)[40:-40]) * 256 / (2 * math.pi)
    assert moved[(torch.arange(129)[:, None] - line).abs() < 0.7].sum() > 0.999 * moved.sum()


@over(EVERY)
def test_reassignment_keeps_each_item_s_energy(make, device):
    stft, x = make().to(device), torch.randn(2, 3, LENGTH, dtype=torch.float64, device=device)
    torch.testing.assert_close(gb.reassign(stft, x).sum((-2, -1)), stft(x).abs().square().sum((-2, -1)))


@BOTH
@over(EVERY)
def test_level_batch_and_blocks_change_nothing(sharpen, make, monkeypatch):
    stft, x = make(), torch.randn(2, LENGTH, dtype=torch.float64)
    alone = sharpen(stft, x[1])
    monkeypatch.setattr(blocks, "CPU_VALUES", 2**13)
    degree = 1 if sharpen is gb.synchrosqueeze else 2
    torch.testing.assert_close(sharpen(stft, 2.0**-70 * x)[1] * 2.0 ** (70 * degree), alone)


@BOTH
@pytest.mark.parametrize("length", [1, 7, 300])
def test_silence_gives_zeros_and_nan_is_passed_on(sharpen, length):
    stft, x = gb.STFT(64, 16, 50.0, learn="win_length"), torch.zeros(length, requires_grad=True)
    result = sharpen(stft, x)
    assert not result.any()
    assert all(g.isfinite().all() for g in torch.autograd.grad(result.real.sum(), [x, *stft.parameters()]))
    assert sharpen(stft, x + math.nan).isnan().any()


@BOTH
def test_gradients_reach_the_windows_and_leave_the_transform_as_it_was(sharpen):
    stft = EVERY["per bin"]()
    sharpen(stft, torch.randn(LENGTH)).abs().sum().backward()
    assert stft.lengths.change.grad.any()
    assert stft.window.scale == "energy"


def test_a_window_with_nothing_at_its_centre_is_refused():
    with pytest.raises(ValueError, match="positive at its centre"):
        gb.synchrosqueeze(gb.STFT(64, window=lambda r: r.abs()), torch.randn(200))


def test_synchrosqueezing_matches_ssqueezepy():
    peer = pytest.importorskip("ssqueezepy")
    x = torch.cos(0.4 * TIME + 2e-4 * TIME**2) + 0.5 * torch.cos(2.3 * TIME)
    window = torch.hann_window(128, dtype=torch.float64).numpy()
    theirs = torch.from_numpy(peer.ssq_stft(x.numpy(), window, n_fft=128, hop_len=8, dtype="float64")[0]).abs()
    ours = gb.synchrosqueeze(gb.STFT(128, 8), x).abs()
    ours, theirs = ours[:, 10:110], theirs[:, 10:110]
    assert relative_error(ours / ours.norm(), theirs / theirs.norm()) < 0.02
