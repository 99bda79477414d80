"""Errors against true poses. Nothing in gmc_ros may import this."""

import numpy as np

from gmc_ros.geometry import se2

TRUTH = "ground_truth"  # the topic


def median_error(estimate: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The paper's metric: median metres and degrees along a path, with the starts made to coincide."""
    error = se2.between(estimate[0], estimate) - se2.between(truth[0], truth)
    return np.median([np.hypot(error[:, 0], error[:, 1]), np.degrees(np.abs(se2.wrap(error[:, 2])))], axis=1)


def error_per_distance(estimate: np.ndarray, reference: np.ndarray, distance: float = 25.0) -> float:
    """The median position error at the end of every window that spans `distance` of the reference."""
    travelled = np.cumsum(
        np.linalg.norm(np.diff(reference[:, :2], axis=0, prepend=reference[:1, :2]), axis=1)
    )
    ends = np.searchsorted(travelled, travelled + distance)
    starts = np.flatnonzero(ends < len(reference))
    estimated, true = (se2.between(path[starts], path[ends[starts]]) for path in (estimate, reference))
    return float(np.median(np.linalg.norm((estimated - true)[:, :2], axis=1)))
