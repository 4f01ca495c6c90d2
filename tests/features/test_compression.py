import math

import pytest
import torch

import gabora as gb
from tests.reference.mel import pcen


def features(*shape):
    return (5 * torch.randn(shape, dtype=torch.float64)).exp()


def test_log_has_a_floor_below_each_items_peak():
    p = features(3, 5, 20)
    torch.testing.assert_close(gb.Log(1e-4)(p), torch.stack([(item + 1e-4 * item.max()).log() for item in p]))
    torch.testing.assert_close(gb.Log(1e-4, reference=1)(p), (p + 1e-4).log())
    torch.testing.assert_close(gb.Log()(1e-40 * p), gb.Log()(p) + math.log(1e-40))


@pytest.mark.parametrize("power", [1, 2])
def test_decibels_span_their_range_in_each_item(power):
    magnitude = features(3, 5, 20)
    levels = 20 * magnitude.log10()
    expected = torch.stack([item.clamp_min(item.max() - 50) for item in levels])
    torch.testing.assert_close(gb.Decibels(50, power=power)(magnitude**power), expected)


def test_decibels_are_torchaudios_for_one_item():
    transforms = pytest.importorskip("torchaudio").transforms
    p = features(5, 20)
    torch.testing.assert_close(gb.Decibels()(p), transforms.AmplitudeToDB(top_db=80)(p))


@pytest.mark.parametrize("length", [1, 2, 32, 33, 1100])
@pytest.mark.parametrize("smoothing", [1e-4, 0.025, 1])
def test_pcen_follows_its_recurrence(length, smoothing):
    p = features(2, 3, length)
    expected = pcen(p / p.amax((1, 2), keepdim=True), smoothing, 0.98, 2, 0.5, 1e-10)
    torch.testing.assert_close(gb.PCEN(smoothing=smoothing)(p), expected, rtol=1e-9, atol=1e-12)
    torch.testing.assert_close(gb.PCEN(smoothing=smoothing)(p.float()), expected.float(), rtol=1e-4, atol=1e-7)


def test_each_band_of_pcen_learns_its_own_settings():
    p, module = features(2, 3, 70), gb.PCEN(3, learn=True, reference=2.0).double()
    for parameter in module.parameters():
        parameter.data = torch.randn_like(parameter)
    settings = [s(torch.float64) for s in (module.smoothing, module.gain, module.bias, module.exponent)]
    ours, expected = module(p), pcen(p / 2, *settings, 1e-10)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), list(module.parameters())) for y in (ours, expected)))


def test_pcen_is_librosas_from_the_same_start():
    librosa = pytest.importorskip("librosa")
    p = features(4, 100)
    theirs = librosa.pcen(p.numpy(), b=0.025, zi=0.975 * p[:, :1].numpy())
    torch.testing.assert_close(gb.PCEN(floor=1e-6, reference=1)(p), torch.from_numpy(theirs))


@pytest.mark.parametrize("compression", [gb.Log(1e-3), gb.Decibels(20), gb.PCEN()], ids=["log", "decibels", "pcen"])
class TestEachCompression:
    def test_padding_is_left_out(self, compression):
        p = features(2, 3, 4, 50)
        p[0, ..., 30:] = 1e12
        padded = compression(p, lengths=torch.tensor([30, 50]))
        torch.testing.assert_close(padded[0, ..., :30], compression(p[0, ..., :30]))
        torch.testing.assert_close(padded[1], compression(p[1]))

    def test_a_spectrogram_takes_lengths_in_samples(self, compression):
        module = gb.Spectrogram(gb.STFT(32, 8, sample_rate=100), compression=compression)
        x = torch.randn(2, 400)
        x[0, 200:], x[0, 300:] = 0, 1e3
        torch.testing.assert_close(module(x, lengths=torch.tensor([200, 400]))[0, :, :26], module(x[0, :200]))

    def test_silence_and_the_faintest_input_stay_finite(self, compression):
        assert compression(torch.tensor([[[0, 0.0]], [[1e-44, 0]]])).isfinite().all()

    def test_a_waveform_is_refused(self, compression):
        with pytest.raises(ValueError, match="frequency, time"):
            compression(torch.rand(100))


@pytest.mark.parametrize(
    "make",
    [
        lambda: gb.Log(0),
        lambda: gb.Decibels(-80),
        lambda: gb.Decibels(400),
        lambda: gb.PCEN(smoothing=2),
        lambda: gb.PCEN(4)(torch.rand(5, 9)),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match="="):
        make()
