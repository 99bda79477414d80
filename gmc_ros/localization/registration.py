"""How far apart two keyframes' surfaces lie. Tracking and adaptation both minimise this."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from gmc_ros.perception.surfaces import Surfaces

OVERLAP_CELL = 0.5
MIN_SHARED_CELLS = 2
NORMAL_LENGTH = 0.5  # metres that a radian between normals counts for, so that only like-facing ones pair
MIN_ALIGNMENT = np.cos(np.radians(25))
KEYFRAME_APART = 1e3


@dataclass(frozen=True)
class Matches:
    """One row for each point that found a partner."""

    keyframes: np.ndarray  # (n, 2): the earlier and the later
    errors: np.ndarray  # point-to-line distances
    by_poses: np.ndarray  # (n, 6): their slopes in both keyframes' poses
    by_tilt: np.ndarray
    weights: np.ndarray  # inverse standard deviations, lowered for outliers
    later: np.ndarray  # indices into the surfaces


def register(surfaces: Surfaces, poses: np.ndarray, pairs: np.ndarray, slack: float) -> Matches:
    """`pairs` are rows of (earlier, later) keyframes; `slack` is how many metres the poses may be off."""
    points, normals = place(surfaces, poses)
    pair, earlier, later = _nearest(surfaces.keyframe, points, normals, pairs, gate=0.2 + 2 * slack)
    normal = (normals[earlier] + normals[later]) / 2
    errors = np.einsum("ij,ij->i", normal, points[later] - points[earlier])

    keyframes = pairs[pair]
    arms = (points[earlier] + points[later])[:, None] / 2 - poses[keyframes, :2]
    turning = arms[..., 0] * normal[:, None, 1] - arms[..., 1] * normal[:, None, 0]
    by_poses = np.column_stack([-normal, -turning[:, 0], normal, turning[:, 1]])
    lift = np.einsum("ij,ij->i", surfaces.normals, surfaces.tilt_slopes)

    variances = surfaces.sigmas[earlier] ** 2 + surfaces.sigmas[later] ** 2
    robust = 1 / (1 + errors**2 / (6 * variances + slack**2))
    independence = np.minimum(surfaces.independent[later] / np.bincount(pair)[pair], 1)
    weights = robust * np.sqrt(independence / variances)
    return Matches(keyframes, errors, by_poses, lift[later] - lift[earlier], weights, later)


def shared_cells(surfaces: Surfaces, poses: np.ndarray) -> np.ndarray:
    """For every two keyframes, the number of coarse cells in which both saw a like-facing surface."""
    owners, cells = _coarse_cells(surfaces, poses)
    kinds, cell = np.unique(cells, return_inverse=True)
    seen = sparse.csr_array((np.ones(len(cell)), (owners, cell)), (len(poses), len(kinds)))
    seen.data[:] = 1
    return (seen @ seen.T).toarray()


def shared_with_first(surfaces: Surfaces, poses: np.ndarray) -> np.ndarray:
    """The first row of `shared_cells`, at a third of the cost."""
    owners, cells = _coarse_cells(surfaces, poses)
    own = np.append(np.unique(cells[owners == 0]), np.inf)
    cell, seen = np.searchsorted(own, cells), np.zeros((len(poses), len(own)), bool)
    same = own[cell] == cells
    seen[owners[same], cell[same]] = True
    return seen.sum(axis=1)


def _coarse_cells(surfaces: Surfaces, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keyframes, and a number for each cell and facing that they saw."""
    points, normals = place(surfaces, poses)
    quadrant = np.arctan2(normals[:, 1], normals[:, 0]) / (np.pi / 2)
    cells = []
    # Two offset grids, so that no wall is lost by lying along a border.
    for shift in (0.0, 0.5):
        column, row = np.floor(points.T / OVERLAP_CELL + shift)
        cells.append(
            ((column * 2**20 + row) * 4 + (np.floor(quadrant + shift).astype(int) & 3)) * 2 + 2 * shift
        )
    return np.tile(surfaces.keyframe, 2), np.concatenate(cells)


def place(surfaces: Surfaces, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # Complex numbers turn many vectors by few angles faster than a sine for each.
    turns = np.exp(1j * poses[:, 2])[surfaces.keyframe, None]
    points, normals = ((turns * v.view(complex)).view(float) for v in (surfaces.points, surfaces.normals))
    return points + poses[surfaces.keyframe, :2], normals


def _nearest(
    owners: np.ndarray, points: np.ndarray, normals: np.ndarray, pairs: np.ndarray, gate: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each point of a pair's later keyframe, the nearest in the earlier: (pair, earlier, later)."""
    starts, ends = (np.searchsorted(owners, pairs[:, 1], side) for side in ("left", "right"))
    pair = np.repeat(np.arange(len(pairs)), ends - starts)
    later = np.arange(len(pair)) + np.repeat(ends - np.cumsum(ends - starts), ends - starts)
    # With keyframes far apart along one more axis, a single tree answers for every pair.
    features = np.column_stack([points, NORMAL_LENGTH * normals, KEYFRAME_APART * owners])
    queries = features[later]
    queries[:, -1] = KEYFRAME_APART * pairs[pair, 0]
    tree = cKDTree(features, balanced_tree=False, compact_nodes=False)
    distances, earlier = tree.query(queries, distance_upper_bound=gate)
    found = np.flatnonzero(np.isfinite(distances))
    found = found[np.einsum("ij,ij->i", normals[earlier[found]], normals[later[found]]) > MIN_ALIGNMENT]
    return pair[found], earlier[found], later[found]
