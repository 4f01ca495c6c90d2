"""Textbook ways to follow a frequency."""

import numpy as np
import torch


def best_score(evidence, step_cost):
    """The score of the best path, by Viterbi's search over every pair of rows, one step at a time."""
    rows = np.arange(evidence.shape[1])
    costs, scores = step_cost * np.abs(rows[:, None] - rows), np.zeros(len(rows), int)
    for column in evidence.numpy():
        scores = (scores - costs).max(1) + column
    return scores.max()


def spectrogram_peaks(x, sample_rate, f_min, f_max, orders, win_length, hop_length):
    """Times, and the frequency whose orders hold the most power in each column of a finely sampled spectrogram."""
    n_fft, window = 2**15, torch.hann_window(win_length)
    c = torch.stft(
        torch.as_tensor(x).float(), n_fft, hop_length, win_length, window, True, "constant", return_complex=True
    )
    bins = torch.arange(round(f_min * n_fft / sample_rate), round(f_max * n_fft / sample_rate))
    power = sum(c[order * bins].abs().square() for order in orders)
    return np.arange(c.shape[1]) * hop_length / sample_rate, bins[power.argmax(0)].numpy() * sample_rate / n_fft
