"""Tensor routines that know nothing of frames, files or plots."""
