import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

import gabora as gb
from gabora.plot.images import draw

RATE = 8000
N = torch.arange(2 * RATE)
BURST = torch.exp(2j * torch.pi * 1000 / RATE * N - ((N - 12_000) / 800) ** 2)


def brightest(artist):
    values = artist.get_array()
    row, column = np.unravel_index(values.argmax(), values.shape)
    if hasattr(artist, "get_extent"):
        left, right, bottom, top = artist.get_extent()
        rows, columns = values.shape
        return left + (right - left) * (column + 0.5) / columns, bottom + (top - bottom) * (row + 0.5) / rows
    return artist.get_coordinates()[row : row + 2, column : column + 2].mean((0, 1))


@pytest.mark.parametrize(
    "module",
    [
        gb.STFT(4096, 2, 512, sample_rate=RATE),
        gb.STFT(256, positions=torch.linspace(0, 1, 300) ** 0.7 * 2 * RATE, sample_rate=RATE),
        gb.MelSpectrogram(gb.STFT(512, sample_rate=RATE), compression=gb.Log()),
        gb.Spectrogram(gb.ConstantQ(RATE, 250, n_bins=36)),
    ],
)
def test_a_burst_is_drawn_where_it_is(module):
    artist = gb.plot.spectrogram(module, BURST.real, ax=Figure().subplots())
    np.testing.assert_allclose(brightest(artist), [1.5, 1000], rtol=0.02)


def test_a_complex_signal_has_negative_frequencies():
    artist = gb.plot.spectrogram(gb.STFT(256, sample_rate=RATE), BURST.conj(), ax=Figure().subplots())
    np.testing.assert_allclose(brightest(artist), [1.5, -1000], rtol=0.02)


def test_the_window_map_shows_the_lengths():
    stft = gb.STFT(16, 4, torch.linspace(8, 16, 9)[:, None])
    np.testing.assert_allclose(gb.plot.window_map(stft, 20, ax=Figure().subplots()).get_array()[:, 3], range(8, 17))


@pytest.mark.parametrize(("start", "span"), [(0, 6e-7), (0, 1), (36000, 0.01), (0, 1e9), (1e9, 10)])
def test_ticks_give_whole_values(start, span):
    axis, ax = start + torch.linspace(0, span, 20, dtype=torch.float64), Figure().subplots()
    draw(ax, torch.rand(20, 20), axis, axis)
    ax.figure.draw_without_rendering()
    for each in (ax.xaxis, ax.yaxis):
        labels = [label.get_text() for label in each.get_ticklabels()]
        assert not each.get_offset_text().get_text()
        assert len(set(labels)) == len(labels)
