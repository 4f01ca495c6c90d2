"""What to expect of a random filterbank, after Haider, Lostanlen, Ehler and Balazs, with corrections.

The bank has J filters of T independent normal taps of variance d / (JT), and is applied circularly at stride d.
"""

from gabora.theory.energy import energy_moments, energy_quantile, energy_tail
from gabora.theory.expected import expected_bounds
from gabora.theory.simulation import filters_needed, simulate_bounds

__all__ = ["energy_moments", "energy_quantile", "energy_tail", "expected_bounds", "filters_needed", "simulate_bounds"]
