"""How accurately `gb.track` follows noisy run-ups, a car's engine and a singer. Writes out/tracking.png.

The car and the singer need the recordings in GABORA_DATA, and the singer needs librosa as well.
"""

import os
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt

import gabora as gb

RATE = 2000
BAND = {"sample_rate": RATE, "f_min": 40, "f_max": 240}
FIXED_LENGTHS = [round(2 ** (half_octave / 2)) for half_octave in range(14, 25)]


def run_up(seed, seconds=12):
    """Steady stretches joined by three fast ones, in noise of up to twice the power: signal, frequency and orders."""
    random = np.random.default_rng(seed)
    orders = [(1,), (1, 2), (1, 2, 3)][seed % 3]
    t = np.arange(seconds * RATE) / RATE
    middles = (np.arange(3) + random.uniform(0.3, 0.7, 3)) * seconds / 3
    ramps = (t - middles[:, None]) / random.uniform(0.3, 1.2, (3, 1))
    steps = np.clip(ramps + 0.5, 0, 1) if seed % 2 else 0.5 + 0.5 * np.tanh(3 * ramps)
    hertz = random.uniform(50, 70) + random.uniform(15, 50, 3) @ steps
    phase = 2 * np.pi * (hertz.cumsum() - hertz / 2) / RATE
    x = sum(random.uniform(0.4, 1) * np.cos(order * phase + random.uniform(0, 2 * np.pi)) for order in orders)
    return x / x.std() + random.uniform(0.5, 1.4) * random.standard_normal(len(t)), hertz, orders


def error(track, truth, rate):
    return track.hertz.numpy() - np.interp(track.times.numpy(), np.arange(len(truth)) / rate, truth)


def run_up_errors(seed):
    """The mean squared error in Hz² with tuned windows, and with the single window that is best for this run-up."""
    x, hertz, orders = run_up(seed)
    tracks = [gb.track(x, **BAND, orders=orders, win_length=length) for length in [None, *FIXED_LENGTHS]]
    tuned, *fixed = (np.mean(error(track, hertz, RATE) ** 2) for track in tracks)
    return tuned, min(fixed)


def car_error(data):
    """The relative rms error against the speed channel. The engine fires twice a revolution."""
    recording = gb.read(data / "machines" / "car_runup.wav")
    sound, speed = recording.samples
    track = gb.track(sound, sample_rate=recording.sample_rate, f_min=25, f_max=180, orders=(1, 2, 3))
    rpm = np.interp(track.times.numpy(), np.arange(len(speed)) / recording.sample_rate, 4821.43 * speed.numpy())
    return np.sqrt(np.mean((track.rpm(per_turn=2).numpy() / rpm - 1) ** 2))


def pitch_agreement(path, duration=None):
    """Of the instants that pYIN finds voiced with a probability over a half, the share within 50 cents of it."""
    import librosa

    recording = gb.read(path, channel=0, duration=duration)
    x, rate = recording.samples[0], recording.sample_rate
    times, hertz = gb.track(x, sample_rate=rate, f_min=80, f_max=800, orders=(1, 2, 3))
    theirs, voiced, probability = librosa.pyin(x.numpy(), fmin=80, fmax=800, sr=rate)
    ours = np.interp(librosa.times_like(theirs, sr=rate), times.numpy(), hertz.numpy())
    return np.mean(1200 * np.abs(np.log2(ours / theirs))[voiced & (probability > 0.5)] < 50)


def draw(path):
    x, hertz, orders = run_up(1)
    figure, (above, middle, below) = plt.subplots(3, figsize=(9, 7), sharex=True, layout="constrained")
    above.plot(np.arange(len(x)) / RATE, hertz, "k")
    for length in (362, 1448, None):
        track = gb.track(x, **BAND, orders=orders, win_length=length)
        middle.plot(track.times, error(track, hertz, RATE), linewidth=1, label=f"{length or 'Tuned'}")
        below.semilogy(track.times, track.win_length)
    above.set(ylabel="True frequency (Hz)")
    middle.set(ylabel="Error (Hz)")
    middle.legend(title="Window")
    below.set(xlabel="Time (s)", ylabel="Window (samples)")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path)


def main():
    tuned, fixed = np.transpose([run_up_errors(seed) for seed in range(12)])
    print(f"Run-ups: mean squared error {tuned.mean():.4f} Hz², and {fixed.mean():.4f} with the best single windows")
    gains = fixed / tuned
    print(f"  {fixed.mean() / tuned.mean():.1f}x less; for one run-up {gains.min():.1f}x to {gains.max():.1f}x")
    draw(Path("out/tracking.png"))
    data = Path(os.environ.get("GABORA_DATA", "../shared/data"))
    if not data.is_dir():
        print("Set GABORA_DATA to the folder of recordings for the car and the singer.")
        return
    print(f"Car: rms error {car_error(data):.3%}")
    for path in sorted(data.glob("sounds/singing_*.wav")) if find_spec("librosa") else []:
        print(f"{path.name}: {pitch_agreement(path):.1%} within 50 cents of pYIN")


if __name__ == "__main__":
    main()
