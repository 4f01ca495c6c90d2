import gabora as gb
from tests.laws.subject import Subject


def pruned(n):
    whole = gb.GaborScattering([gb.STFT(16, 4), gb.STFT(8, 2), gb.STFT(4, 2)])
    return whole.prune(whole.paths.bins.sum(1) % 3 == 1)


def learned(n):
    return gb.GaborScattering([gb.STFT(16, 4, 14, learn="win_length"), gb.STFT(6, 2, 5, learn="win_length")])


SUBJECTS = [Subject("scattering-pruned", pruned), Subject("scattering-learned", learned)]
