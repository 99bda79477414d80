"""What steps in close before the robot counts at once, where the grid would wait for more views."""

from dataclasses import replace

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import FREE, OCCUPIED, Occupancy
from gmc_ros.perception.view import LocalView

CLOSE = 0.7
HALF_WIDTH = 0.15
RIM_SAMPLES = 3  # of a sight line, at its far end
BARRIER = np.linspace([0.3, -0.1], [0.3, 0.1], 9)


def with_intruder(occupancy: Occupancy, pose: np.ndarray, view: LocalView) -> Occupancy:
    points = view.far[view.hit & (np.linalg.norm(view.far, axis=1) < CLOSE)]
    if _is_hidden(occupancy, pose, view):
        points = np.concatenate([points, BARRIER])
    cells = occupancy.cells.copy()
    cells[occupancy.index(se2.apply(pose, points))] = OCCUPIED
    return replace(occupancy, cells=cells)


def _is_hidden(occupancy: Occupancy, pose: np.ndarray, view: LocalView) -> bool:
    """Whether a camera misses the floor straight ahead, though nothing on the map can be hiding it."""
    ahead = np.abs(view.near[:, 1]) < HALF_WIDTH
    if not (view.blind_radius and ahead.any()) or view.sees_floor[ahead].mean() > 0.5:
        return False
    sight_lines = np.linspace(view.origin, 1.2 * view.near[ahead & ~view.sees_floor], 30)
    cells = occupancy.cells[occupancy.index(se2.apply(pose, sight_lines))]
    # About the start, the floor on the way may never have been in sight.
    should_see = np.all(cells != OCCUPIED, axis=0) & np.all(cells[-RIM_SAMPLES:] == FREE, axis=0)
    return bool(should_see.sum() > ahead.sum() / 2)
