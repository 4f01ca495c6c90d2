"""The steps of `track`: the evidence, the best path through it, and its refinement."""
