import math

import pytest
import torch

import gabora as gb
from gabora.features import deformations
from tests.reference.stft import relative_error

T = torch.arange(16000, dtype=torch.float64)
WOBBLE = torch.sin(T / 1500)


def tone(delay=0, cycles=0, warp=0):
    t = T - delay
    envelopes = [torch.exp(-(((t + warp - centre) / 1200) ** 2)) for centre in (7000, 9000)]
    return sum(a * torch.cos(2 * math.pi * (0.031 * n * t + cycles)) for n, a in enumerate(envelopes, 1))


@pytest.mark.parametrize(
    ("deformation", "expected", "allowed"),
    [
        (deformations.shift(7.3), tone(delay=7.3), 1e-9),
        (deformations.phase(math.pi / 2), tone(cycles=0.25), 1e-9),
        (deformations.frequency_modulation(WOBBLE), tone(cycles=WOBBLE), 1e-9),
        (deformations.envelope_warp(300 * WOBBLE), tone(warp=300 * WOBBLE), 0.01),
    ],
)
def test_deformations_act_on_each_partial_as_the_tone_model_says(deformation, expected, allowed):
    assert relative_error(deformation(tone()), expected) < allowed
    assert deformation(tone().float().expand(2, -1)).dtype == torch.float32


def test_distances_are_per_signal():
    x = torch.tensor([[3.0, 4], [3, 4], [0, 0]])
    moved = gb.invariance(lambda x: 2 * x.abs(), x, torch.tensor([[-3.0, 4], [3, 5], [0, 0]]))
    expected = [[0, 1, 0], [0, 0.2, 0], [1.2, 0.2, 0], [0, 2, 0]]
    torch.testing.assert_close(torch.stack(moved), torch.tensor(expected, dtype=torch.float64))


def test_a_frame_is_measured_in_its_own_norm():
    frame = gb.GaborFrame(torch.hann_window(16), 16, 4).tight()
    moved = gb.invariance(frame, torch.randn(64), lambda x: x.add_(1))
    assert (float(moved.ratio), float(moved.expansion)) == pytest.approx((1, 1), rel=1e-5)


def test_scattering_is_more_invariant_to_shifts_than_a_spectrogram():
    stft, x = gb.STFT(256, 64), torch.randn(8000)
    extractors = (stft, stft.magnitude, gb.GaborScattering([stft, gb.STFT(32, 8)]))
    linear, spectrogram, scattering = (gb.invariance(e, x, deformations.shift(100)).ratio for e in extractors)
    assert scattering < spectrogram / 5 < linear / 10


@pytest.mark.parametrize(
    ("extractor", "deformation", "message"),
    [
        (torch.abs, torch.nn.Dropout().eval(), "training mode"),
        (torch.abs, lambda x: x[:, 1:], "Make them equal"),
        (torch.sum, torch.neg, "begins with"),
        (torch.abs, deformations.frequency_modulation(torch.ones(3)), "one a sample"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(extractor, deformation, message):
    with pytest.raises(ValueError, match=message):
        gb.invariance(extractor, torch.randn(2, 50), deformation)
