import pytest
import torch

from gabora.io.tracks import read_track, write_track


def test_a_track_survives_an_hour_in_at_microsecond_steps(tmp_path):
    times = 3600 + 2e-6 * torch.arange(5, dtype=torch.float64)
    hertz = 50 + torch.rand(5, dtype=torch.float64)
    write_track(tmp_path / "track.csv", times, hertz, {"confidence": torch.ones(5)})
    torch.testing.assert_close(read_track(tmp_path / "track.csv"), (times, hertz), rtol=0, atol=1e-8)


@pytest.mark.parametrize("rows", ["", "0", "0,x", "0,nan", "1,50\n0,50"])
def test_what_is_not_a_track_is_refused(tmp_path, rows):
    (tmp_path / "track.csv").write_text(f"time_s,frequency_hz\n{rows}")
    with pytest.raises(ValueError, match="is not a track"):
        read_track(tmp_path / "track.csv")
