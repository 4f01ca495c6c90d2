"""Scattering against its definition, and on the tone model: harmonics with envelopes."""

import math

import pytest
import torch
from matplotlib.figure import Figure

import gabora as gb
from gabora.features.deformations import frequency_modulation
from gabora.plot.scattering import scattering_order
from tests.reference.gabor import direct_scattering
from tests.reference.stft import relative_error

RATE = 4096
T = torch.arange(-2 * RATE, 2 * RATE, dtype=torch.float64) / RATE


def cascade(*frames):
    return gb.GaborScattering([gb.STFT(n_fft, hop, sample_rate=RATE) for n_fft, hop in frames])


def tone(envelope, pitch=256, harmonics=3, cycles=0):
    return sum(envelope / n * torch.cos(2 * math.pi * (n * pitch * T + cycles)) for n in range(1, harmonics + 1))


def swell(t=T):
    return torch.exp(-2 * t**2)


def tremolo(hertz):
    return swell() * (1 + 0.5 * torch.cos(2 * math.pi * hertz * T))


@pytest.fixture(scope="module")
def scattering():
    return cascade((128, 32), (64, 16), (8, 2))


@pytest.mark.parametrize("frames", [[(16, 4)], [(16, 4), (9, 3), (4, 2)], [(6, 2), (4, 1), (4, 2), (70, 20)]])
def test_paths_follow_the_definition_and_conserve_energy(frames):
    module, x = cascade(*frames), torch.randn(101, dtype=torch.float64)
    layers = module.layers(x)
    expected, rest = direct_scattering(x, [(*frame, c.shape[1]) for frame, c in zip(frames, layers, strict=True)])
    rows = [row for c in layers for row in c]
    assert len(rows) == len(expected) == len(module(x))
    for row, bins, order in zip(rows, module.paths.bins.tolist(), module.paths.orders, strict=True):
        torch.testing.assert_close(row, expected[tuple(bins[:order])])
    assert float(sum(c.square().sum() for c in layers)) + rest == pytest.approx(float(x.square().sum()), rel=1e-12)
    assert [len(module.times(101, order)) for order in range(len(frames))] == [c.shape[1] for c in layers]


def test_a_tones_energy_comes_out_order_by_order():
    x = tone(tremolo(8))
    layers = cascade((128, 32), (16, 4), (8, 2), (4, 2), (4, 2)).layers(x)
    shares = torch.stack([c.square().sum() for c in layers]).cumsum(0) / x.square().sum()
    assert shares[1] > 0.5
    assert 0.95 < shares[-1] <= 1


@pytest.mark.parametrize("options", [{}, {"pad_mode": "reflect"}, {"window": "gaussian", "learn": "hop_length"}])
def test_distances_never_grow(options):
    module = gb.GaborScattering([gb.STFT(16, 4, **options), gb.STFT(8, 3, **options), gb.STFT(4, 2, **options)])
    x = torch.cat([torch.randn(30, 90), torch.ones(1, 90), torch.eye(90)[[0, -1]]]).double()
    for y in (x + 1e-3 * torch.randn_like(x), x + 1, 0 * x):
        apart = sum((a - b).square().sum((1, 2)) for a, b in zip(module.layers(x), module.layers(y), strict=True))
        assert (apart.sqrt() <= (x - y).norm(dim=1)).all()
        assert ((module(x) - module(y)).square().sum((1, 2)) <= apart).all()


def test_order_one_ignores_the_tremolo_that_order_two_measures(scattering):
    slow, fast = (scattering.layers(tone(tremolo(hertz))) for hertz in (8, 12))
    assert relative_error(fast[1], slow[1]) < 0.02
    assert relative_error(fast[2], slow[2]) > 0.4
    carrier, modulation = scattering.paths.frequencies[scattering.paths.orders == 2].T
    clear = modulation > 4  # of the envelope's mean, which leaks into the first bins
    for layers, hertz in ((slow, 8), (fast, 12)):
        strongest = (layers[2].norm(dim=1) * clear).argmax()
        assert (carrier[strongest], modulation[strongest]) == (256, hertz)


def test_order_two_is_the_same_at_any_pitch(scattering):
    low, high = (scattering.image(tone(tremolo(10), pitch)) for pitch in (256, 512))
    assert relative_error(high[1:, 16], low[1:, 8]) < 1e-3
    assert relative_error(high[0], low[0]) > 1


@pytest.mark.parametrize("size", [0.001, 0.02, 0.3])
def test_the_bound_for_envelope_warps_holds(scattering, size):
    warp, s = size * torch.cos(3 * T), 2
    slope = (4 * T.abs() * swell() * (1 + T.abs() ** s)).max()
    constant = math.sqrt(2 * size + 2 * (s - 1) * math.pi / (s**2 * math.sin(math.pi / s)))
    x, y = tone(swell()), tone(swell(T + warp))
    bound = constant * size * slope * (1 + 1 / 2 + 1 / 3) * math.sqrt(RATE / 2)
    assert bound / 20 < (scattering(x) - scattering(y)).norm() <= (x - y).norm() <= bound


@pytest.mark.parametrize("epsilon", [0.01, 0.1, 1])
def test_the_bound_for_frequency_modulation_holds(scattering, epsilon):
    cycles = math.asin(epsilon / 2) / math.pi * torch.sin(2 * math.pi * 6 * T)
    x, y = tone(swell()), tone(swell(), cycles=cycles)
    bound = epsilon * swell().norm() * (1 + 1 / 2 + 1 / 3) / math.sqrt(2)
    assert (scattering(x) - scattering(y)).norm() <= (x - y).norm() <= bound < 3 * (x - y).norm()


def test_frequency_modulation_is_bounded_by_the_envelopes_energy_not_its_peak():
    t, epsilon = torch.linspace(-60, 60, 12001, dtype=torch.float64), 0.1
    x = 0.99 * torch.exp(-(t**2) / 200 + 2j * math.pi * t) * (t[1] - t[0]).sqrt()
    y = frequency_modulation(0.99 * math.asin(epsilon / 2) / math.pi)(x)
    assert float((x - y).norm()) == pytest.approx(0.4126, abs=1e-4)
    assert epsilon < (x - y).norm() <= epsilon * x.norm()


def test_the_first_two_layers_follow_the_envelope_within_the_corrected_bounds():
    first, second = gb.STFT(128, 16, scale="area"), gb.STFT(64, 16)
    envelope = swell() * (1 + 0.5 * torch.cos(2 * math.pi * 8 * T))
    row, ideal = first(envelope * torch.exp(2j * math.pi * 256 * T))[8, :-1].abs(), envelope[::16]
    moment = (torch.arange(-64, 64).abs() * torch.hann_window(128) / 64).sum()
    error = (row - ideal).abs().max()
    assert 0 < error <= moment * envelope.diff().abs().max()
    assert error < (second.magnitude(row) - second.magnitude(ideal)).abs().max() <= error * torch.hann_window(64).sum()


def test_an_envelope_counts_over_the_whole_window_not_one_hop():
    onset = ((T * RATE - 16) / 16).clamp(0, 1)  # flat and silent within a hop of T = 0
    assert gb.STFT(128, 16, scale="area")(onset * torch.exp(2j * math.pi * 256 * T))[8, len(T) // 32].abs() > 0.1


@pytest.mark.parametrize("share", [0.01, 0.1, 0.5, 0.98])
def test_pruning_only_removes_rows(share):
    whole, x = cascade((16, 4), (8, 2), (6, 2), (4, 2)), torch.randn(2, 200)
    keep = torch.rand(len(whole.frequencies)) < share
    keep[int(share * 100)] = True
    pruned = whole.prune(keep)
    torch.testing.assert_close(pruned(x), whole(x)[:, keep])
    assert torch.equal(pruned.paths.bins, whole.paths.bins[keep])
    top = pruned.paths.orders == pruned.paths.orders.max()
    torch.testing.assert_close(pruned.prune(top)(x), pruned(x)[:, top])


def test_the_image_holds_each_path_at_its_modulation_and_carrier():
    module, x = cascade((16, 4), (8, 2), (4, 2)), torch.randn(2, 200)
    image, (carriers, modulations) = module.image(x), module.paths.bins.T
    assert image.shape[:3] == (2, 5, 9)
    assert torch.equal(image[:, modulations, carriers], module(x))
    torch.testing.assert_close(image.norm(), module(x).norm())


def test_pictures_have_true_axes(scattering):
    x, (left, right) = tone(tremolo(24)), Figure().subplots(1, 2)
    gb.plot.spectrogram(scattering, x, ax=left)
    levels = scattering_order(scattering, x, 2, carrier=250, ax=right).get_array()
    assert right.get_ylim() == (1, 65)
    assert right.get_ylabel() == "Modulation (Hz)"
    assert 2 * (3 + levels[2:].max(1).argmax()) == 24


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gb.GaborScattering([]), "list of STFTs"),
        (lambda: cascade((16, 4), (8, 8)), "Frame 2 cannot be made Parseval"),
        (lambda: cascade(*[(1024, 256)] * 4), "paths"),
        (lambda: gb.GaborScattering([gb.STFT(8, 2, torch.full((5, 1), 6.0))]), "one win_length"),
        (lambda: cascade((16, 4), (8, 2)).prune(torch.zeros(9, dtype=torch.bool)), "at least one"),
        (lambda: cascade((16, 4))(torch.randn(9, dtype=torch.cfloat)), "real signals"),
        (lambda: cascade((16, 4))(torch.empty(0)), "no samples"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(make, message):
    with pytest.raises(ValueError, match=message):
        make()
