import gabora as gb
from tests.laws.subject import Subject


def scattering():
    return gb.GaborScattering([gb.STFT(16, 4), gb.STFT(8, 2), gb.STFT(4, 2)])


SUBJECTS = [
    Subject("envelopes", lambda n: gb.learn.Envelopes(gb.Filterbank.random(8, 16, 2, learn=True), 5), degree=2),
    Subject("envelopes-constant-q", lambda n: gb.learn.Envelopes(gb.ConstantQ(8000, 500, 3), 4), degree=2),
    Subject("scattering-image", lambda n: gb.learn.ScatteringImage(scattering(), floor=1e-3), degree=None),
]
