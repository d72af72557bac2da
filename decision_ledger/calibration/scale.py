"""Finds where a confidence falls: its level, which thresholds are compared with, and its reliability bin."""

import math

import numpy as np

LEVELS = 10_000
BINS = 10

CANDIDATES = (*range(0, LEVELS, 100), 9_950, 9_990, 9_999, LEVELS)
"""These levels are tried as thresholds: every hundredth, and finer ones near 1, where overconfident models crowd."""


def threshold_at(level: int) -> float:
    # Division rounds correctly, so this is the very float that a workflow gets by writing the decimal.
    return level / LEVELS


def level_of(confidence: float) -> int:
    """Returns the highest level whose threshold this confidence clears, by the gate's own comparison."""
    nearest = round(confidence * LEVELS)
    return nearest if confidence >= threshold_at(nearest) else nearest - 1


def bin_of(confidence: float) -> int:
    """Bins are closed on the right, and the first holds 0 too."""
    # Rounding keeps 1 - 0.7, which is 0.30000000000000004, on the edge that it stands for.
    return max(math.ceil(round(confidence * BINS, 9)) - 1, 0)


def levels_of(confidences: np.ndarray) -> np.ndarray:
    """Gives `level_of` for each."""
    nearest = np.rint(confidences * LEVELS).astype(int)
    levels: np.ndarray = nearest - (confidences < nearest / LEVELS)
    return levels


def bins_of(confidences: np.ndarray) -> np.ndarray:
    """Gives `bin_of` for each."""
    bins: np.ndarray = np.maximum(np.ceil(np.round(confidences * BINS, 9)).astype(int) - 1, 0)
    return bins
