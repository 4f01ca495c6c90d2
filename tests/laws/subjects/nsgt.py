import gabora as gb
from tests.laws.subject import Subject

BOTH = ("frequencies", "bandwidths")
MODES = {
    "constant-q": lambda n: gb.ConstantQ(1000, 60, 4, 8),
    "constant-q-learned": lambda n: gb.ConstantQ(1000, 60, 4, 8, learn=BOTH),
    "nsgt-mel": lambda n: gb.NSGT(8000, "mel", n_bins=9, hop_length=1),
    "nsgt-given": lambda n: gb.NSGT(100, [4, 9, 11, 20, 33], bandwidths=[9, 4, 5, 9, 14], learn="bandwidths"),
    "nsgt-hop-per-band": lambda n: gb.NSGT(8000, "erb", f_min=300, n_bins=10, hop_length="band", learn=BOTH),
    "nsgt-aliased": lambda n: gb.NSGT(100, "linear", n_bins=11, hop_length=12),
}

SUBJECTS = [Subject(name, make, frame=True) for name, make in MODES.items()]
