import math

import pytest
import torch

import gabora as gb
from tests.reference.piecewise import piecewise
from tests.reference.stft import relative_error


def misses(stft, changes):
    """How far each change lies from the nearest border between two segments."""
    borders = (stft.positions[1:] + stft.positions[:-1]) / 2
    return (borders[:, None] - (changes - 0.5)).abs().amin(0)


def spill(stft, changes, length):
    """The share of each window's energy that lies outside the piece that holds most of it."""
    time = torch.arange(length)
    energy = stft.window.profile((time[:, None] - stft.times(length)) / stft.win_length).square()
    pieces = torch.stack([part.sum(0) for part in energy.tensor_split(changes)])
    return 1 - pieces.amax(0) / pieces.sum(0)


def assert_inverts(stft, length):
    noise = torch.randn(length)
    assert relative_error(stft.inverse(stft(noise), length), noise) < 1e-5


@pytest.mark.parametrize("kind", ["tones", "chords", "notes", "bursts"])
@pytest.mark.parametrize(("seed", "shortest", "longest"), [(0, 100, 300), (1, 300, 1200), (2, 200, 2500)])
def test_segments_end_at_the_change_points(kind, seed, shortest, longest):
    x, changes = piecewise(kind, seed, shortest, longest, pieces=7)
    stft = gb.tune_positions(x)
    assert misses(stft, changes).max() <= 10
    assert spill(stft, changes, len(x)).max() < 0.01
    assert_inverts(stft, len(x))


@pytest.mark.parametrize(("seed", "shortest", "longest"), [(3, 200, 400), (4, 600, 1200), (5, 1500, 2500)])
def test_positions_alone_avoid_the_changes_that_even_segments_straddle(seed, shortest, longest):
    x, changes = piecewise("tones", seed, shortest, longest, noise=0.2, pieces=7)
    stft = gb.tune_positions(x, vary="none")
    assert stft.win_length.ndim == 0
    columns = len(stft.positions)
    even = gb.STFT(stft.n_fft, None, stft.win_length, positions=torch.linspace(0, len(x), columns), scale="energy")
    assert spill(stft, changes, len(x)).max() < 0.06 < 0.2 < spill(even, changes, len(x)).max()
    assert gb.losses.entropy(stft(x) ** 2) < gb.losses.entropy(even(x) ** 2)
    assert_inverts(stft, len(x))


def test_most_changes_in_the_colour_of_noise_are_found():
    found = [misses(gb.tune_positions(x), changes) for x, changes in (piecewise("noises", s, 300, 900) for s in (0, 1))]
    assert torch.cat(found).median() <= 3


def test_each_click_gets_a_short_window_of_its_own():
    x, clicks = 0.01 * torch.randn(9000), torch.tensor([700, 2345, 4001, 5555, 8191])
    x[clicks] = 1
    stft = gb.tune_positions(x)
    heights = stft.window.profile((clicks[:, None] - stft.positions) / stft.win_length).max(1)
    assert heights.values.min() > 0.45
    assert stft.win_length[0, heights.indices].max() <= 32


@pytest.mark.parametrize("glide", [0, 5e-5])
def test_a_steady_or_gliding_tone_is_not_cut(glide):
    time = torch.arange(12000, dtype=torch.float64)
    stft = gb.tune_positions(torch.sin(0.3 * time + glide * time**2), vary="none")
    assert stft.positions.diff().max() <= stft.win_length / 4 + 1e-3


@pytest.mark.parametrize("level", [2.0**-70, 2.0**20])
def test_level_does_not_matter(level):
    x = piecewise("notes", 6, 200, 600, pieces=5)[0].double()
    assert torch.equal(gb.tune_positions(level * x).positions, gb.tune_positions(x).positions)


@pytest.mark.parametrize("vary", ["time", "none"])
@pytest.mark.parametrize(
    "options",
    [
        {"hop_length": 1},
        {"n_fft": 8},
        {"n_fft": 301, "hop_length": 150},
        {"n_fft": 4096, "window": "gaussian"},
        {"window": "blackman", "hop_length": 16},
        {"window": torch.ones_like},
        {"window": lambda r: (1 - 4 * r**2) * (2 + 3 * r)},
        {"loss": gb.losses.kurtosis},
    ],
)
def test_the_result_inverts_whatever_the_options(vary, options):
    x = piecewise("bursts", 7, 30, 700, noise=0, pieces=6)[0]
    x[::500] += 20
    stft = gb.tune_positions(x, vary=vary, **options)
    assert stft.n_fft == options.get("n_fft", stft.n_fft)
    assert stft.positions.diff().median() <= options.get("hop_length", math.inf)
    assert_inverts(stft, len(x))


@pytest.mark.parametrize("length", [16, 17, 31, 47, 101, 521])
def test_short_and_plain_signals_invert(length):
    for x in (torch.randn(length), torch.ones(length), torch.eye(length)[-1]):
        assert_inverts(gb.tune_positions(x), length)


def test_the_loss_chooses_the_length():
    x = piecewise("tones", 8, 600, 900, pieces=4)[0]
    blurred = gb.tune_positions(x, vary="none", loss=torch.max)  # a tone is lowest under the shortest window
    assert blurred.win_length <= gb.tune_positions(x, vary="none").win_length / 4


def test_the_result_has_true_axes_and_can_be_saved(tmp_path, device):
    x = piecewise("tones", 9, 200, 400, pieces=4)[0].to(device)
    stft = gb.tune_positions(x[None], sample_rate=100)
    assert torch.equal(stft.times(len(x)), stft.positions / 100)
    gb.save(stft, tmp_path / "a.safetensors")
    assert torch.equal(gb.load(tmp_path / "a.safetensors").to(device)(x), stft(x))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (torch.zeros(100), {}, "silent"),
        (torch.tensor([1.0] * 50 + [math.nan]), {}, "Sample 50 .* NaN"),
        (torch.ones(2, 100), {}, "one channel"),
        (torch.ones(3), {}, "at least 16"),
        (torch.ones(100, dtype=torch.complex64), {}, "complex"),
        (torch.ones(100), {"vary": "both"}, "time or none"),
        (torch.ones(100), {"n_fft": 64, "hop_length": 64}, "at most 32"),
        (torch.ones(100), {"window": torch.abs}, "high around its centre"),
        (torch.ones(100), {"loss": lambda magnitude: magnitude.sum() * math.nan}, "not finite"),
    ],
)
def test_bad_input_is_refused(x, options, message):
    with pytest.raises(ValueError, match=message):
        gb.tune_positions(x, **options)
