from .spectrograms import spectrogram as spectrogram
from .spectrograms import window_map as window_map
