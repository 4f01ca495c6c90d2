import json
import math

import numpy as np
import pytest
import safetensors.torch
import scipy
import soundfile
import torch
from torch import nn

import gabora as gb
from tests.reference.filterbank import grid_bounds


@pytest.fixture
def model():
    return nn.Sequential(nn.Conv1d(1, 16, 12, stride=3), nn.Conv1d(16, 4, 3), nn.Linear(5, 5))


@pytest.fixture
def check(gabora):
    def run(*arguments):
        outcome = gabora("check", *arguments, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out, parse_constant=pytest.fail)

    return run


def write(model, path):
    state = model.state_dict()
    if path.suffix == ".safetensors":
        safetensors.torch.save_file(state, path, {"format": "pt"})
    elif path.suffix == ".npy":
        np.save(path, state["0.weight"].numpy())
    else:
        moments = {"state": {0: {"exp_avg": torch.ones(16, 1, 12)}}}
        torch.save({"epoch": 3, "state_dict": state, "optimizer": moments} if path.suffix == ".ckpt" else state, path)
    return path


@pytest.mark.parametrize("suffix", [".safetensors", ".pt", ".ckpt", ".npy"])
def test_each_format_is_checked_and_repaired(check, model, tmp_path, suffix):
    path, repaired = write(model, tmp_path / f"model{suffix}"), tmp_path / f"tight{suffix}"
    before = path.read_bytes()
    report = check(path, "--stride", 3, "--tighten", repaired)
    lower, upper = grid_bounds(model[0].weight[:, 0], 3, 4096)
    assert [report[key] for key in ("lower", "upper", "condition")] == pytest.approx(
        [lower, upper, upper / lower], 1e-3
    )
    after = check(repaired, "--stride", 3, "--max-condition", 1.0001)
    assert (after["verdict"], after["condition"]) == ("tight", report["tightened"]["condition"])
    assert path.read_bytes() == before


def test_a_repair_changes_only_its_layer_and_respects_weight_norm(check, model, tmp_path):
    nn.utils.parametrizations.weight_norm(model[0])
    model[0].parametrizations.weight.original0.data *= 0.5 + torch.rand(16, 1, 1)
    other = model[1].weight.clone()
    report = check(write(model, tmp_path / "model.ckpt"), "--stride", 3, "--tighten", tmp_path / "tight.ckpt")
    assert report["upper"] == pytest.approx(grid_bounds(model[0].weight[:, 0], 3, 4096)[1], rel=1e-3)
    saved = torch.load(tmp_path / "tight.ckpt")
    model.load_state_dict(saved["state_dict"])
    assert saved["epoch"] == 3
    assert torch.equal(model[1].weight, other)
    assert gb.Filterbank.from_conv1d(model[0], drop_bias=True).bounds().condition <= 1.0001


def test_a_saved_filterbank_knows_its_stride(check, tmp_path):
    bank = gb.Filterbank.gabor(8, 32, 2, sample_rate=8000)
    gb.save(bank, tmp_path / "bank.safetensors")
    report = check(tmp_path / "bank.safetensors", "--tighten", tmp_path / "tight.safetensors")
    assert (report["condition"], report["sample_rate"]) == (float(bank.bounds().condition), 8000)
    assert gb.load(tmp_path / "tight.safetensors").bounds().condition <= 1.0001


def test_dead_bands_and_filters_are_found_and_drawn(check, tmp_path):
    low = scipy.signal.firwin(101, 2000, window="blackman", fs=16000)
    np.save(tmp_path / "$low^.npy", np.stack([low, 0 * low]))
    report = check(tmp_path / "$low^.npy", "--stride", 1, "--sample-rate", 16000, "-o", tmp_path / "out")
    (band,) = report["dead_bands"]
    assert 2000 < report["weak_bands"][0]["from"] < band["from"] < 2500 < band["to"] == 8000
    assert (report["lower"], float(report["condition"]), report["verdict"]) == (0, math.inf, "singular")
    assert (report["dead_filters"], report["aliasing"]) == ([1], 0)
    assert (tmp_path / "out" / "$low^.png").read_bytes().startswith(b"\x89PNG")


def test_the_gain_on_a_signal_is_measured_and_its_risk_stated(check, model, tmp_path):
    x = torch.ones(3000) / 2
    soundfile.write(tmp_path / "x.wav", x.numpy(), 8000)
    risk = check(write(model, tmp_path / "model.pt"), "--stride", 3, "--signal", tmp_path / "x.wav")["signal"]
    assert risk["gain"] == pytest.approx(model[0].weight.sum((1, 2)).square().sum().item() / 3, rel=1e-5)
    assert risk["random_90_percent"] == pytest.approx(scipy.stats.chi2.ppf([0.05, 0.95], 16) / 16)


def test_the_limit_sets_the_exit_status_after_the_report(gabora):
    failed = gabora("check", "--random", "16x32", "--stride", 2, "--max-condition", 1.5)
    assert (failed.status, "Verdict" in failed.out, "above --max-condition 1.5" in failed.err) == (1, True, True)
    assert gabora("check", "--random", "16x32", "--max-condition", 100).status == 0
    assert "stride of at most 2" in gabora("check", "--random", "2x32", "--stride", 4).out


def test_several_candidates_need_a_choice(gabora, check, tmp_path):
    path = tmp_path / "two.pt"
    torch.save({"encoder.weight": torch.randn(8, 1, 4), "decoder.weight": torch.randn(6, 1, 4)}, path)
    outcome = gabora("check", path, "--stride", 1)
    assert outcome.status == 1
    assert "encoder.weight (8, 1, 4), decoder.weight (6, 1, 4)" in outcome.err
    assert check(path, "--stride", 1, "--layer", "decoder")["n_filters"] == 6


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_code_in_a_file_is_never_run(gabora, tmp_path):
    torch.save({"weight": torch.randn(4, 1, 4), "extra": Toucher(tmp_path / "ran")}, tmp_path / "model.ckpt")
    np.save(tmp_path / "model.npy", np.array([Toucher(tmp_path / "ran")]))
    for name in ("model.ckpt", "model.npy"):
        outcome = gabora("check", tmp_path / name, "--stride", 1)
        assert (outcome.status, "state_dict" in outcome.err) == (1, True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "--random"),
        ("model.pt", 2, "Give --stride"),
        ("model.pt --stride 0", 2, "--stride"),
        ("--random 64", 2, "64x512"),
        ("--random 64x999999", 2, "limits"),
        ("model.pt --stride 3 --tighten model.pt", 2, "never overwritten"),
        ("model.pt --stride 3 --tighten new.txt", 2, ".safetensors"),
        ("model.pt --stride 3 --layer 1", 1, "one input channel"),
        ("model.pt --stride 3 --layer conv", 1, "0.weight"),
        ("model.pt --stride 13 --tighten new.pt -o .", 1, "at most 12"),
        ("missing.pt --stride 3", 1, "No such file"),
        ("cut.safetensors --stride 3", 1, "damaged"),
        ("nan.npy --stride 1", 1, "NaN"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(gabora, model, tmp_path, monkeypatch, arguments, status, message):
    monkeypatch.chdir(tmp_path)
    write(model, tmp_path / "model.pt")
    (tmp_path / "cut.safetensors").write_bytes(safetensors.torch.save(model.state_dict())[:-10])
    np.save("nan.npy", [[1.0, math.nan]])
    outcome = gabora("check", *arguments.split())
    (error,) = [line for line in outcome.err.splitlines() if line.startswith("error")]
    assert (outcome.status, message in error) == (status, True)
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("learn", [False, True])
def test_the_filterbank_inside_a_saved_front_end_is_checked_and_repaired(check, tmp_path, learn):
    bank = gb.Filterbank.gabor(8, 32, 2, sample_rate=8000, learn=learn)
    gb.save(gb.learn.Envelopes(bank, 10), tmp_path / "frontend.safetensors")
    report = check(tmp_path / "frontend.safetensors", "--tighten", tmp_path / "tight.safetensors")
    assert (report["layer"], report["condition"]) == ("bank.weight", bank.bounds().condition.item())
    assert report["tightened"]["change"] > 0
    repaired = gb.load(tmp_path / "tight.safetensors")
    assert repaired.pool == 10
    assert repaired.bank.bounds().condition <= 1.0001 < report["condition"]


@pytest.mark.parametrize("container", [list, tuple])
def test_weights_are_found_in_sequences_and_by_the_models_own_name(check, model, tmp_path, container):
    optimizers = [{"state": {0: {"sum": torch.ones(16, 1, 12)}}}]
    torch.save({"models": container([model.state_dict(), 3]), "optimizers": optimizers}, tmp_path / "a.pt")
    assert check(tmp_path / "a.pt", "--stride", 3, "--layer", "0")["layer"] == "models.0.0.weight"
    check(tmp_path / "a.pt", "--stride", 3, "--tighten", tmp_path / "b.pt")
    models = torch.load(tmp_path / "b.pt")["models"]
    assert (type(models), models[1]) == (container, 3)
    assert gb.Filterbank(models[0]["0.weight"][:, 0], 3).bounds().condition <= 1.0001
