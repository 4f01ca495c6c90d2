import time

import numpy as np
import pytest
import soundfile
import torch
from scipy.io import wavfile

from gabora.io import audio
from gabora.io.audio import write_audio, write_audio_blocks


@pytest.mark.filterwarnings("ignore:Chunk")
@pytest.mark.parametrize(("dtype", "level"), [(torch.float32, 1e6), (torch.float32, 1e-6), (torch.float64, 1e-60)])
def test_every_value_is_kept_whatever_its_level(tmp_path, dtype, level):
    x = level * torch.randn(3, 101, dtype=dtype)
    write_audio(tmp_path / "new" / "a.wav", x.requires_grad_(), 8000)
    rate, stored = wavfile.read(tmp_path / "new" / "a.wav")
    assert rate == 8000
    assert np.array_equal(stored.T, x.detach().numpy())


@pytest.mark.parametrize(("given", "stored"), [(48828.125, 48828), (999.99999, 1000), (2e9, 2_000_000_000)])
def test_a_rate_close_to_a_whole_number_is_rounded(tmp_path, given, stored):
    assert write_audio(tmp_path / "a.wav", torch.ones(5), given) == stored
    assert soundfile.info(tmp_path / "a.wav").samplerate == stored


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (torch.ones(5), 12.5, "--sample-rate 12"),
        (torch.ones(5), 0.1, "--sample-rate 1 "),
        (torch.ones(5), 5e9, "holds rates"),
        (torch.ones(5, dtype=torch.complex64), 8000, "complex"),
        (torch.ones(5000, 2), 8000, r"\(channels, time\)"),
    ],
)
def test_what_wav_cannot_hold_is_refused(tmp_path, samples, rate, message):
    with pytest.raises(ValueError, match=message):
        write_audio(tmp_path / "a.wav", samples, rate)
    assert not list(tmp_path.iterdir())


def test_a_failure_midway_keeps_the_old_file(tmp_path):
    def blocks():
        yield torch.ones(1, 5)
        raise KeyboardInterrupt

    (tmp_path / "a.wav").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt):
        write_audio_blocks(tmp_path / "a.wav", blocks(), 8000, 10)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_sound_too_large_for_wav_becomes_rf64(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "_MAX_WAV_BYTES", 100)
    x = torch.randn(2, 50)
    write_audio_blocks(tmp_path / "a.wav", x.split(20, 1), 8000, 50)
    assert soundfile.info(tmp_path / "a.wav").format == "RF64"
    assert np.array_equal(soundfile.read(tmp_path / "a.wav", dtype="float32")[0].T, x.numpy())


def test_the_same_sound_gives_the_same_bytes_a_second_later(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "_MAX_WAV_BYTES", 1000)  # the longest becomes RF64
    sounds = [torch.randn(3, 11), torch.randn(11, dtype=torch.float64), torch.randn(2, 500)]

    def contents():
        for x in sounds:
            write_audio(tmp_path / "a.wav", x, 8000)
            yield (tmp_path / "a.wav").read_bytes()

    before = list(contents())
    time.sleep(1.05)
    assert list(contents()) == before
