"""Something that steps in close before a camera hides the floor, but its foot is out of sight."""

from dataclasses import replace

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.mapping.grid import FREE, OCCUPIED, Occupancy
from gmc_ros.perception.view import LocalView

HALF_WIDTH = 0.15
BARRIER = np.linspace([0.3, -0.1], [0.3, 0.1], 9)


def with_intruder(occupancy: Occupancy, pose: np.ndarray, view: LocalView) -> Occupancy:
    """Bars the way if the floor straight ahead is hidden and nothing on the map can be hiding it."""
    ahead = np.abs(view.near[:, 1]) < HALF_WIDTH
    if not (view.blind_radius and ahead.any()) or view.sees_floor[ahead].mean() > 0.5:
        return occupancy
    sight_lines = np.linspace(view.origin, 1.2 * view.near[ahead & ~view.sees_floor], 30)
    if np.any(occupancy.cells[occupancy.index(se2.apply(pose, sight_lines))] != FREE):
        return occupancy
    cells = occupancy.cells.copy()
    cells[occupancy.index(se2.apply(pose, BARRIER))] = OCCUPIED
    return replace(occupancy, cells=cells)
