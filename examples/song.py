"""Four representations of a song: its spectrogram, its mel spectrogram, and the filterbank without and with averaging.

Run `python examples/song.py [RECORDING [START]]`. It writes out/song.png. The default is eight seconds of "Fantasma" by
Los Rombos (CC BY-SA), from the folder in GABORA_DATA.
"""

import os
import sys
from pathlib import Path

from matplotlib.figure import Figure

import gabora as gb

if len(sys.argv) > 1:
    path, start = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 0
else:
    path, start = Path(os.environ.get("GABORA_DATA", "../shared/data"), "songs", "Fantasma_-_Los_Rombos.mp3"), 18
if not path.is_file():
    sys.exit(f"{path} does not exist. Give a recording: python examples/song.py RECORDING [START]")
recording = gb.read(path, start=start, duration=8)
x, f_max = recording.samples.mean(0), min(8000, recording.sample_rate / 2)

stft = gb.STFT(2048, 640, sample_rate=recording.sample_rate)
mel = gb.MelSpectrogram(stft, 80, f_min=27.5, f_max=f_max)
modules = {
    "Spectrogram": gb.Spectrogram(stft),
    "Filterbank, no averaging": gb.MelFilterbank(mel, averaging="none"),
    "Mel spectrogram": mel,
    "Filterbank with averaging": gb.MelFilterbank(mel),
}

figure = Figure(figsize=(12, 7), layout="constrained")
for (title, module), ax in zip(modules.items(), figure.subplots(2, 2, sharex=True, sharey=True).flat, strict=True):
    if isinstance(module, gb.MelFilterbank):
        title += f": {(module(x) - mel(x)).norm() / mel(x).norm():.1%} from mel"
    artist = gb.plot.spectrogram(module, x, ax=ax, range_db=60)
    ax.set(title=title, ylim=(0, f_max / 2))
    ax.label_outer()
    print(title)
figure.colorbar(artist, ax=figure.axes, label="dB below the peak")
figure.suptitle(f"{path.stem.replace('_', ' ')}, from {start:g} s", parse_math=False)
Path("out").mkdir(exist_ok=True)
figure.savefig("out/song.png", dpi=100)
