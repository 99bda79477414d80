"""Chooses what to compare: each keyframe with random crops of the map that was made before it.

Short crops hold the views just before, which reveal scale and tilt. Long ones reach back over a
round trip's turn to the outward leg, where a small error in heading has grown large.
"""

import numpy as np

from gmc_ros.localization.registration import MIN_SHARED_CELLS


def choose_pairs(shared: np.ndarray, longest: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of (earlier, later) keyframes: from each crop, the one that shares the most cells."""
    count = len(shared)
    lags = np.arange(count)[:, None] - np.arange(count)
    in_reach = (lags > 0) & (lags <= longest)
    # Each keyframe's past is cut at random, into crops that double in length.
    crops = np.ceil(np.log2(np.maximum(lags, 1)) - rng.random((count, 1)))
    pairs = []
    for crop in np.unique(crops[in_reach]):
        candidates = shared * (in_reach & (crops == crop))
        later = np.flatnonzero(candidates.max(axis=1) >= MIN_SHARED_CELLS)
        pairs.append(np.stack([candidates[later].argmax(axis=1), later], axis=1))
    return np.concatenate(pairs)
