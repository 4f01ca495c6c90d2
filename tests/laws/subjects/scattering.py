import gabora as gb
from tests.laws.subject import Subject


def three_frames(**options):
    return gb.GaborScattering([gb.STFT(16, 4, 14, **options), gb.STFT(8, 2, 7, **options), gb.STFT(6, 2, 5, **options)])


def pruned():
    whole = three_frames()
    return whole.prune(whole.paths.bins.sum(1) % 3 == 1)


SUBJECTS = [
    Subject("scattering", lambda n: three_frames()),
    Subject("scattering-learned", lambda n: three_frames(learn=("win_length",))),
    Subject("scattering-pruned", lambda n: pruned()),
]
