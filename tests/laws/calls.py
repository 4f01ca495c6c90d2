"""Functions, methods and options that no subject reaches, each wrapped as a module from `(item, time)` to a tensor."""

from dataclasses import replace

import torch
from torch import nn

import gabora as gb
from gabora import augment, deformations, losses
from tests.laws.subject import Subject, subjects
from tests.laws.subjects.augment import sounds
from tests.laws.subjects.stft import MODES as STFTS


class Call(nn.Module):
    """`function(x, *arguments)`. Those that are modules or tensors follow it between devices, and get gradients."""

    def __init__(self, function, *arguments):
        super().__init__()
        self.function, self.arguments = function, nn.ParameterList(arguments)

    def forward(self, x):
        return self.function(x, *self.arguments)


def stft(**options):
    return gb.STFT(32, 8, sample_rate=8000, **options)


def mel(compression=None, **options):
    return gb.MelSpectrogram(stft(), 4, compression=compression, **options)


def lengths(x):
    """Lengths as a data loader gives them, on the CPU."""
    return torch.full((len(x),), x.shape[-1] - 3)


def adjoint(x, frame):
    return frame.adjoint(frame(x), x.shape[-1])


def inverse(x, frame):
    return frame.inverse(frame(x), x.shape[-1])


def padded(x, module):
    return module(x, lengths=lengths(x))


def labelled(x, mixing):
    x, labels = mixing(x, x.new_zeros(len(x), dtype=torch.long), lengths=lengths(x))
    return x + labels[:, :1]


def sharpness(x, frame, loss):
    c = frame(x)
    return loss(c, reduction="none") + loss(c, lengths=lengths(c), reduction="none")


def on_stft(name, function, mode):
    return Subject(f"{name}-{mode}", lambda n: Call(lambda x, frame: function(frame, x), STFTS[mode](n)))


def on_frames(function):
    def wrapped(frame):
        return replace(frame, name=f"{function.__name__}-{frame.name}", make=lambda n: Call(function, frame.make(n)))

    return [wrapped(subject) for subject in subjects() if subject.frame]


def call(name, function, make=tuple, **options):
    return Subject(name, lambda n: Call(function, *make()), **options)


def blur(x, frame, widths, phase):
    return gb.blur(x, frame, augment.gaussian_kernel((3, 5), (widths, 1.0)), phase=phase)


def bank():
    return [gb.Filterbank.random(8, 6, 2, learn=True)]


def scattering():
    return [gb.GaborScattering([stft(), gb.STFT(8, 2)])]


def network(kind):
    return Subject(kind.__name__, lambda n: Call(classify, stft(), kind((1, 34, 1 + n // 8), 3)), length=209)


def classify(x, frame, network):
    return network(frame.magnitude(x)[:, None].repeat(1, 1, 2, 1))


TRACK = [0.0, 0.01, 0.02], [900.0, 1000.0, 1200.0]
PICTURES = gb.synchrosqueeze, gb.reassign, gb.amplitude, gb.power_density
SHARPNESS = losses.entropy, losses.renyi_entropy, losses.kurtosis, losses.l1_over_l2
DEFORMATIONS = deformations.shift, deformations.phase, deformations.frequency_modulation, deformations.envelope_warp

INVERSES = on_frames(inverse)

# These must read the device: to learn whether an inverse exists, or within an eigensolver.
CHECKED = [
    call("inverse-learned", inverse, lambda: [stft(learn=("win_length", "hop_length"))]),
    call("inverse-gabor-frame", inverse, lambda: [gb.GaborFrame(torch.hann_window(16), 16, 4)]),
    call("inverse-filterbank", inverse, bank),
    call("blur-learned", blur, lambda: [stft(learn="hop_length"), torch.ones(()), "twisted"]),
    call("condition", lambda x, module: x + losses.condition(module), bank),
]

CALLS = [
    *on_frames(adjoint),
    *(on_stft(f.__name__, f, mode) for f in PICTURES for mode in ("fixed", "per-bin-positions")),
    *(call(f.__name__, sharpness, lambda f=f: [stft(), f]) for f in SHARPNESS),
    *(call(f"blur-{p}", blur, lambda p=p: [stft(), torch.ones(()), p]) for p in ("local", "absolute", "twisted")),
    *(Subject(f.__name__, lambda n, f=f: Call(f(1.5))) for f in DEFORMATIONS),
    *(call(f"padded-{c.__name__}", padded, lambda c=c: [mel(c())], length=301) for c in (gb.Log, gb.Decibels, gb.PCEN)),
    call("compression-lengths", lambda x, log: padded(x.square()[:, None], log), lambda: [gb.Log()]),
    call("blur-reflect", blur, lambda: [stft(pad_mode="reflect"), torch.ones(()), "local"]),
    call("deep_filter", lambda x, f, k: augment.deep_filter(f(x), k), lambda: [stft(), torch.ones(3, 3, 17, 1)]),
    call("localise", augment.localise, lambda: [stft(), torch.ones(17, 1)]),
    call("isolate-band", lambda x, frame: gb.isolate(frame, x, f_min=500, f_max=2000), lambda: [stft()]),
    call("isolate-track", lambda x, frame: gb.isolate(frame, x, track=TRACK, orders=(1, 2)), lambda: [stft()]),
    call("inverse-stft", inverse, lambda: [stft()]),
    call("inverse-constant-q", inverse, lambda: [gb.ConstantQ(1000, 60, 4, 8, learn="frequencies")]),
    call("magnitude-constant-q", lambda x, frame: frame.magnitude(x), lambda: [gb.ConstantQ(1000, 60, 4, 8)]),
    call("own-window", lambda x, frame: frame(x), lambda: [stft(window=torch.cos, learn="win_length")]),
    call("mel-gaussian", lambda x, module: module(x), lambda: [mel(shape="gaussian", learn="widths")]),
    call("unaveraged", lambda x, module: module.unaveraged(x), lambda: [gb.MelFilterbank(mel())]),
    call("filterbank-reflect", adjoint, lambda: [gb.Filterbank.random(4, 5, padding=2, pad_mode="reflect")]),
    call("scattering-stacked", lambda x, module: module.image(x), scattering),
    call("total_variation", lambda x: x + losses.total_variation(x, guide=x)),
    call("tightness", lambda x, module: x + losses.tightness(module), bank),
    call("padded-blur", padded, lambda: [augment.Blur(1000, p=0.9)]),
    call("padded-noise", padded, lambda: [augment.Noise(recordings=sounds())]),
    call("padded-masks", padded, lambda: [augment.Compose([stft(), augment.SpecAugment(), augment.CutMix(box=True)])]),
    call("many-rooms", padded, lambda: [augment.Room(sounds() * 100)]),
    *(call(f"labels-{m.__name__}", labelled, lambda m=m: [m(n_classes=2)]) for m in (augment.Mixup, augment.CutMix)),
    *map(network, (gb.learn.LinearProbe, gb.learn.SmallCNN, gb.learn.VoiceNet, gb.learn.VisionTransformer)),
]
