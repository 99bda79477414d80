"""Chooses what to compare: each keyframe with random crops of the map that was made before it.

Short crops hold the views just before, which reveal scale and tilt. Long ones reach back over a
round trip's turn to the outward leg, where a small error in heading has grown large.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from gmc_ros.adaptation.surfaces import Surfaces
from gmc_ros.geometry import se2

OVERLAP_CELL = 0.5
MIN_SHARED_CELLS = 2
NORMAL_LENGTH = 0.5  # metres that a radian between normals counts for, so that only like-facing ones pair
MIN_ALIGNMENT = np.cos(np.radians(25))
KEYFRAME_APART = 1e3


@dataclass(frozen=True)
class Placed:
    """Surfaces in the map's frame."""

    keyframe: np.ndarray
    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def at(cls, poses: np.ndarray, surfaces: Surfaces, tilt: float) -> "Placed":
        owners = poses[surfaces.keyframe]
        points = surfaces.points + (tilt - surfaces.tilt) * surfaces.tilt_slopes
        return cls(surfaces.keyframe, se2.apply(owners, points), se2.rotate(owners[:, 2], surfaces.normals))


def choose_pairs(placed: Placed, count: int, longest: int, rng: np.random.Generator) -> np.ndarray:
    """Pairs (earlier, later) among `count` keyframes: from each crop, the one that shares the most."""
    shared = _shared_cells(placed, count)
    lags = np.arange(count)[:, None] - np.arange(count)
    # Each keyframe's past is cut at random, into crops that double in length.
    crops = np.where(lags > 0, np.ceil(np.log2(np.maximum(lags, 1)) - rng.random((count, 1))), -1)
    crops[lags == 1] = -2
    pairs = []
    for crop in np.unique(crops[(lags > 0) & (lags <= longest)]):
        candidates = shared * ((crops == crop) & (lags > 0) & (lags <= longest))
        later = np.flatnonzero(candidates.max(axis=1) >= MIN_SHARED_CELLS)
        pairs.append(np.stack([candidates[later].argmax(axis=1), later], axis=1))
    return np.concatenate(pairs)


def match_points(placed: Placed, pairs: np.ndarray, gate: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point of a pair's later keyframe, the nearest in the earlier: (pair, earlier, later)."""
    starts, ends = (np.searchsorted(placed.keyframe, pairs[:, 1], side) for side in ("left", "right"))
    pair = np.repeat(np.arange(len(pairs)), ends - starts)
    later = np.arange(len(pair)) + np.repeat(ends - np.cumsum(ends - starts), ends - starts)
    # With keyframes far apart along one more axis, a single tree answers for every pair.
    features = np.column_stack(
        [placed.points, NORMAL_LENGTH * placed.normals, KEYFRAME_APART * placed.keyframe]
    )
    queries = features[later]
    queries[:, -1] = KEYFRAME_APART * pairs[pair, 0]
    distances, earlier = KDTree(features, balanced_tree=False).query(queries, distance_upper_bound=gate)
    found = np.flatnonzero(np.isfinite(distances))
    found = found[(placed.normals[earlier[found]] * placed.normals[later[found]]).sum(axis=1) > MIN_ALIGNMENT]
    return pair[found], earlier[found], later[found]


def _shared_cells(placed: Placed, count: int) -> np.ndarray:
    """For every two keyframes, the number of coarse cells in which both saw a like-facing surface."""
    quadrant = np.angle(placed.normals @ np.array([1, 1j])) / (np.pi / 2)
    cells = []
    # Two offset grids, so that no wall is lost by lying along a border.
    for shift in (0.0, 0.5):
        column, row = np.floor(placed.points.T / OVERLAP_CELL + shift)
        cells.append(((column * 2**20 + row) * 4 + np.floor(quadrant + shift) % 4) * 2 + 2 * shift)
    kinds, cell = np.unique(np.concatenate(cells), return_inverse=True)
    seen = sparse.csr_array((np.ones(len(cell)), (np.tile(placed.keyframe, 2), cell)), (count, len(kinds)))
    seen.data[:] = 1
    return (seen @ seen.T).toarray()
