import math

import pytest
import torch
from matplotlib.figure import Figure

import gabora as gb
from tests.reference.mel import dense_form, small_cnn
from tests.reference.stft import relative_error

RATE = 8000


def hann_mel(n_fft=256, hop=64, n_mels=20, **options):
    return gb.MelSpectrogram(gb.STFT(n_fft, hop, sample_rate=RATE, **options), n_mels)


def gaussian_mel(pad_mode="constant"):
    stft = gb.STFT(512, 32, 160, window="gaussian", sample_rate=RATE, pad_mode=pad_mode)
    return gb.MelSpectrogram(stft, 12, shape="gaussian")


@pytest.mark.parametrize("length", [1, 100, 1023, 1024])
def test_gaussians_give_the_mel_spectrogram_exactly(length):
    mel, x = gaussian_mel(), torch.randn(2, length, dtype=torch.float64)
    assert (gb.MelFilterbank(mel, stride=1)(x) - mel(x)).abs().max() < 1e-12 * mel(x).max()


def test_blocks_and_mirrored_ends_stay_exact():
    mel, x = gaussian_mel("reflect"), torch.randn(4, 25_001, dtype=torch.float64)
    bank = gb.MelFilterbank(mel)
    assert relative_error(bank(x), mel(x)) < 1e-10
    assert bank.error_bound(relative=True).max() < 1e-10


def test_gaussians_give_the_closed_form():
    mel = gaussian_mel()
    bank = gb.MelFilterbank(mel, stride=1)
    low, centre, high = mel.bands.corners()[..., None] / RATE
    sigma, s, t = 160 / 6, (high - low) / 2 / math.sqrt(2 * math.pi), torch.arange(-256, 257).double()
    rho = (sigma**-2 + 8 * math.pi**2 * s**2) ** -0.5
    filters = torch.exp(-(t**2) / (2 * rho**2) - 2j * math.pi * centre * t)
    torch.testing.assert_close(bank.filters / bank.filters[:, 256, None], filters)
    windows = bank.averaging_windows
    torch.testing.assert_close(windows / windows[:, 256, None], torch.exp(-(t**2) / (sigma**2 - rho**2)))


@pytest.mark.parametrize("options", [{}, {"stride": 4}, {"averaging": "none"}, {"averaging": 20, "learn": "centres"}])
@pytest.mark.parametrize("n_fft", [24, 25])
def test_the_error_bound_is_the_norm_of_the_dense_difference(options, n_fft):
    mel = hann_mel(n_fft, 8, 3)
    bank = gb.MelFilterbank(mel, **options)
    for parameter in bank.parameters():
        parameter.data += 0.2
    ours, theirs = (dense_form(lambda x, m=m: m(x)[..., 3], 49) for m in (bank, mel))
    error, size = torch.linalg.matrix_norm(torch.stack([ours - theirs, theirs]), 2)
    torch.testing.assert_close(bank.error_bound(), error)
    torch.testing.assert_close(bank.error_bound(relative=True), error / size)


def test_matched_averaging_beats_fixed_and_fixed_beats_none():
    mel = hann_mel()
    matched, fixed, none = (
        gb.MelFilterbank(mel, averaging=a).error_bound(relative=True) for a in ("matched", 256, "none")
    )
    assert matched.max() < 0.06
    assert (matched < fixed).all()
    assert (fixed < none).all()


@pytest.mark.parametrize("averaging", ["none", 100.0])
def test_the_variants_filter_square_and_average(averaging):
    bank, x = gb.MelFilterbank(hann_mel(64, 16, 6), averaging=averaging, stride=2), torch.randn(400).double()
    offsets = range(-50, 51, 2) if averaging == 100 else [0]
    weights = torch.tensor([math.cos(math.pi * m / 100) ** 4 for m in offsets], dtype=torch.float64)
    squared = torch.stack([(bank.filters * x[160 + m - 32 : 160 + m + 33]).sum(1).abs() ** 2 for m in offsets], 1)
    torch.testing.assert_close(bank(x)[:, 10], squared @ weights / weights.sum())


def test_a_learned_centre_moves_its_filter_to_where_frequencies_says():
    bank = gb.MelFilterbank(hann_mel(), learn="centres")
    before = bank.frequencies.detach()
    next(bank.parameters()).data += 0.5
    peaks = torch.fft.ifft(bank.filters, RATE).abs().argmax(1)
    assert (bank.frequencies - before).min() > 30
    assert (peaks - bank.frequencies).abs().max() < 12


def test_a_network_for_mel_input_runs_on_the_filterbank_behind_the_averaging_layer():
    mel, network, x = gaussian_mel(), small_cnn(), torch.randn(3, 1, 1000, dtype=torch.float64)
    bank = gb.MelFilterbank(mel, stride=1).double()
    longer = torch.nn.Sequential(
        torch.nn.Flatten(0, 1), bank.averaging_layer(), torch.nn.Unflatten(0, (-1, 1)), network
    )
    assert relative_error(longer(bank.unaveraged(x)), network(mel(x)).detach()) < 1e-12


def test_it_keeps_the_axes_and_the_compression():
    mel = gb.MelSpectrogram(gb.STFT(256, 200, sample_rate=RATE), 20, compression=gb.Decibels())
    bank, x = gb.MelFilterbank(mel), torch.randn(2199)
    assert (bank(x) - mel(x)).abs().median() < 0.2
    assert gb.plot.spectrogram(bank, x, ax=Figure().subplots()).get_array().shape == (20, 11)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gb.MelFilterbank(gb.STFT(256)), "Give a MelSpectrogram"),
        (lambda: gb.MelFilterbank(hann_mel(learn="win_length")), "learn nothing"),
        (lambda: gb.MelFilterbank(hann_mel(hop=64.5)), "whole hop"),
        (lambda: gb.MelFilterbank(hann_mel(), stride=5), "divisor"),
        (lambda: gb.MelFilterbank(hann_mel(), averaging="fixed"), "or a length"),
        (lambda: gb.MelFilterbank(hann_mel(), averaging="none", learn="averaging"), "no averaging to learn"),
        (lambda: gb.MelFilterbank(hann_mel())(torch.zeros(0)), "has samples"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
