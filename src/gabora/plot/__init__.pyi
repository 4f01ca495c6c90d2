from .filterbanks import response as response
from .scattering import scattering_order as scattering_order
from .spectrograms import spectrogram as spectrogram
from .spectrograms import window_map as window_map
