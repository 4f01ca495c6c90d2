import json

import pytest
import safetensors.torch
import torch

import gabora as gb


@pytest.fixture
def path(tmp_path):
    return tmp_path / "module.safetensors"


def test_own_window_is_passed_back(path):
    def window(r):
        return 1 - 2 * r.abs()

    stft, x = gb.STFT(32, window=window), torch.randn(100)
    gb.save(stft, path)
    with pytest.raises(ValueError, match=r"load\(path, window=\.\.\.\)"):
        gb.load(path)
    assert torch.equal(gb.load(path, window=window)(x), stft(x))


def test_double_precision_survives(path):
    stft = gb.STFT(32, 5.1, 20.3, learn=("win_length", "hop_length")).double()
    stft.lengths.change.data += 0.1
    gb.save(stft, path)
    x = torch.randn(100, dtype=torch.float64)
    assert torch.equal(gb.load(path)(x), stft(x))


def test_a_table_is_stored_once(path):
    gb.save(gb.STFT(512, 8, 16 + torch.rand(257, 400)), path)
    assert path.stat().st_size < 1.1 * 4 * 257 * 400


def test_format_one_opens(path):
    arguments = {
        "n_fft": 8,
        "hop_length": 2.0,
        "win_length": {"transposed": "lengths.initial"},
        "learn": ["win_length"],
    }
    description = {"format": 1, "module": {"class": "STFT", "arguments": arguments}}
    tensors = {
        "lengths.initial": torch.tensor([[4.0], [5], [6]]),
        "lengths.change": torch.tensor([[1.5], [1], [1]]).log(),
        "lattice.initial": torch.tensor(2.0, dtype=torch.float64),
    }
    safetensors.torch.save_file(tensors, path, {"gabora": json.dumps(description)})
    torch.testing.assert_close(gb.load(path).win_length, torch.tensor([[6.0, 5, 6]]))


@pytest.mark.parametrize(
    ("description", "message"),
    [({"format": 99}, "Upgrade"), ({"format": 1, "module": {"class": "read", "arguments": {}}}, "no module named")],
)
def test_unknown_content_is_refused(path, description, message):
    safetensors.torch.save_file({}, path, {"gabora": json.dumps(description)})
    with pytest.raises(ValueError, match=message):
        gb.load(path)


def test_a_cut_file_or_a_pickle_is_refused(path):
    gb.save(gb.STFT(32), path)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match="not a whole file"):
        gb.load(path)
    torch.save(gb.STFT(32), path)
    with pytest.raises(ValueError, match="not a whole file"):
        gb.load(path)


@pytest.mark.parametrize("training", [True, False])
def test_the_mode_survives(path, training):
    gb.save(gb.augment.Noise(snr=0, p=1).train(training), path)
    x = torch.randn(2, 100)
    assert torch.equal(gb.load(path)(x), x) is not training


def test_a_classifier_saved_without_padding_or_offset_settings_keeps_its_logits(path):
    mel, x = gb.learn.frontend("mel", sample_rate=8000, length=800), 3 + torch.randn(2, 800)
    model = gb.learn.Classifier(mel, gb.learn.SmallCNN((1, 40, 33), 2), "ab", sample_rate=8000, length=800)
    gb.save(model, path)
    with safetensors.safe_open(path, "pt") as file:
        saved = json.loads(file.metadata()["gabora"])
    del saved["module"]["arguments"]["padding"], saved["module"]["arguments"]["remove_offset"]
    tensors = {key: value.clone() for key, value in safetensors.torch.load_file(path).items()}
    safetensors.torch.save_file(tensors, path, {"gabora": json.dumps(saved)})
    loaded, pictures = gb.load(path).eval(), mel(x / x.abs().amax(1, keepdim=True))[:, None]
    expected = model.network.eval()(torch.nn.functional.layer_norm(pictures, pictures.shape[1:]))
    torch.testing.assert_close(loaded(x), expected)
    assert loaded.fitted(torch.ones(2)).tolist() == [0] * 399 + [1, 1] + [0] * 399
