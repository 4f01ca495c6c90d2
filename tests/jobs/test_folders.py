from pathlib import Path

import pytest

from gabora.jobs.folders import mirror


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Makes empty files in a fresh working folder."""
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for path in map(Path, names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()

    return make


def mirrored(*inputs, output="out", suffix=".npz", **options):
    pairs = mirror([Path(name) for name in inputs], Path(output), [suffix], **options)
    return {path.as_posix(): stem.as_posix() for path, stem in pairs}


def test_a_folders_tree_is_repeated_without_hidden_files_or_others(tree):
    tree("in/a.wav", "in/x/y/b.1.FLAC", "in/x/c.csv", "in/x/notes.md", "in/._a.wav", "in/.git/d.wav")
    assert mirrored("in") == {"in/a.wav": "out/a", "in/x/c.csv": "out/x/c", "in/x/y/b.1.FLAC": "out/x/y/b.1"}
    assert "in/x/c.csv" not in mirrored("in", audio_only=True)


def test_several_folders_keep_their_names_and_no_stem_repeats(tree):
    tree("p/in/a.wav", "p/in/a.flac", "q/in/a.wav", "r/a.wav", "a.dat")
    assert mirrored("p/in", "q/in", "r", "a.dat", "r/a.wav", "missing.wav") == {
        "p/in/a.flac": "out/in/a",
        "p/in/a.wav": "out/in/a-2",
        "q/in/a.wav": "out/in/a-3",
        "r/a.wav": "out/r/a",
        "a.dat": "out/a",
        "missing.wav": "out/missing",
    }


def test_outputs_are_never_read_as_inputs(tree):
    tree("in/a.wav", "in/out/a.npz")
    assert mirrored("in", output="in/out") == {"in/a.wav": "in/out/a"}
    with pytest.raises(ValueError, match="Use another folder"):
        mirrored("in", output="in/out/..")


def test_no_input_in_another_folder_is_overwritten(tree):
    tree("in/a.wav", "in/in/a.wav")
    assert mirrored("in", output=".", suffix=".wav") == {"in/a.wav": "a", "in/in/a.wav": "in/a-2"}


def test_links_are_followed_but_not_round_a_loop(tree):
    tree("in/a.wav", "elsewhere/b.wav")
    Path("in/loop").symlink_to(".")
    Path("in/more").symlink_to("../elsewhere")
    assert mirrored("in") == {"in/a.wav": "out/a", "in/more/b.wav": "out/more/b"}


def test_a_folder_without_recordings_is_refused(tree):
    tree("in/notes.md")
    with pytest.raises(ValueError, match="in holds no recordings"):
        mirrored("in")
