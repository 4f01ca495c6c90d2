import numpy as np
import pytest
import torch

import gabora as gb
from gabora.learn.clips import fair_padding, fitted, prepared, usual_length


@pytest.mark.parametrize("place", [0, 333, 880])
def test_a_long_clip_keeps_its_loudest_stretch(place):
    clip = torch.zeros(1001)
    clip[place : place + 120] = 1
    assert fitted(clip, 200, "silence").shape == (200,)
    assert fitted(clip, 200, "silence").sum() >= 119


def test_short_clips_are_centred_and_one_long_clip_does_not_set_the_length():
    assert fitted(torch.ones(2), 6, "silence").tolist() == [0, 0, 1, 1, 0, 0]
    assert usual_length([100] * 39 + [10**6]) == 100


@pytest.mark.parametrize("length", [5, 6, 23])
def test_repeating_wraps_a_clip_round(length):
    clip, spare = torch.randn(5), length - 5
    assert fitted(clip, length, "repeat").tolist() == np.pad(clip, (spare // 2, spare - spare // 2), "wrap").tolist()


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([55, 70, 100], [40, 60, 90], "silence"),
        ([20, 100, 100], [100, 100, 500], "silence"),
        ([30, 40, 100], [60, 70, 80], "repeat"),
        ([90, 90, 90], [100, 100, 100], "repeat"),
    ],
)
def test_clips_are_repeated_where_silence_would_mark_a_class(a, b, expected):
    assert fair_padding(a + b, "aaabbb", 100) == expected


def test_an_offset_leaves_no_step_at_the_padding_and_a_constant_leaves_nothing():
    clip = torch.tensor([1.0, -2, 1], dtype=torch.float64)
    assert prepared(9.81 + 1e-3 * clip, 5, "silence").tolist() == pytest.approx([0, 0.5, -1, 0.5, 0], abs=1e-6)
    assert not prepared(torch.full((77,), 0.1), 100, "silence").any()


def test_classes_of_one_noise_are_not_told_apart_by_length_or_offset(tmp_path):
    clips = [torch.randn(length) + offset for length, offset in [(200, 0), (512, 5)] * 100]
    options = {"frontends": "mel", "networks": "linear", "seeds": 1, "epochs": 3}
    comparison = gb.learn.compare(clips, "ab" * 100, sample_rate=8000, **options)
    assert comparison.results["runs"][0]["accuracy"] < 0.75
    assert "short clips were repeated" in " ".join(comparison.results["notes"])
    gb.save(comparison.best, tmp_path / "model")
    model = gb.load(tmp_path / "model")
    torch.testing.assert_close(model.fitted(clips[0])[:312], model.fitted(clips[0])[200:])
    torch.testing.assert_close(model(clips[1] - 5), comparison.best(clips[1]), atol=1e-3, rtol=0)
