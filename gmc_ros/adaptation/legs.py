"""Finds a round trip in any run, by where the robot retraced its own path."""

import numpy as np

from gmc_ros.geometry import se2

SAMPLES = np.arange(0.25, 12, 0.25)  # metres before and after a turn
MIN_LEG = 1.0


def find_legs(poses: np.ndarray) -> tuple[slice, slice] | None:
    """The outward and the return poses of the longest retraced path."""
    travelled = np.cumsum(np.linalg.norm(np.diff(poses[:, :2], axis=0, prepend=poses[:1, :2]), axis=1))
    before, after = (se2.interpolate(travelled, poses, travelled[:, None] + way * SAMPLES) for way in (-1, 1))
    gap = np.linalg.norm((before - after)[..., :2], axis=-1)
    retraced = (gap < 0.4 + 0.05 * SAMPLES) & (
        np.minimum(travelled, travelled[-1] - travelled)[:, None] > SAMPLES
    )
    retraced = np.logical_and.accumulate(retraced, axis=1)
    turn = int(np.argmax(np.sum(retraced * (1 - 0.1 * gap), axis=1)))
    length = np.max(retraced[turn] * SAMPLES)
    if length < MIN_LEG:
        return None
    first, last = np.searchsorted(travelled, travelled[turn] + [-length, length])
    return (slice(first, turn), slice(turn, last)) if first < turn < last else None
