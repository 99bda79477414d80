"""Where a scene lets the robot stand."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import ndimage

from gmc_ros.errors import GmcError
from gmc_ros.mapping.grid import held_inside

ROBOT_RADIUS, ROBOT_HEIGHT = 0.18, 0.65
START_CLEARANCE = 1.0
CELL = 0.025
STEP_HEIGHT = 0.03  # the robot rolls over anything lower
MAX_SIDE = 150.0
NO_FLOOR = "the scene has no floor that the robot fits on: export it Y-up and in metres"


class FloorPlan:
    def __init__(self, centres: np.ndarray, blocked: np.ndarray) -> None:
        self.centres, self.origin = centres, centres[0, 0]
        self.clearance = CELL * _cells_to(blocked)
        regions, count = ndimage.label(self.clearance > ROBOT_RADIUS)
        if not count:
            raise GmcError(NO_FLOOR)
        self.reachable = regions == 1 + np.argmax(np.bincount(regions.ravel())[1:])

    @classmethod
    def of_scene(cls, triangles: np.ndarray, drop: Callable[[np.ndarray], np.ndarray]) -> "FloorPlan":
        """`drop` gives the distance straight down from points to the scene."""
        centres = _centres(triangles, 2)
        above = np.insert(centres.reshape(-1, 2), 2, ROBOT_HEIGHT, axis=1)
        blocked = (
            (np.abs(ROBOT_HEIGHT - drop(above)) > STEP_HEIGHT).reshape(centres.shape[:2]).astype(np.uint8)
        )
        # Rays from above miss walls and thin legs, so their cross-sections are drawn in.
        for height in np.linspace(STEP_HEIGHT, ROBOT_HEIGHT, 8) + 1e-4:
            segments = np.round((_cross_section(triangles, height) - centres[0, 0]) / CELL).astype(np.int32)
            cv2.polylines(blocked, list(segments), False, 1)
        return cls(centres, blocked)

    @classmethod
    def of_navmesh(cls, triangles: np.ndarray) -> "FloorPlan":
        """They cover where the robot's centre may be. Floor that its body cannot reach counts as blocked."""
        if not len(triangles):
            raise GmcError(NO_FLOOR)
        centres = _centres(triangles, round(ROBOT_RADIUS / CELL) + 4)
        navigable = np.zeros(centres.shape[:2], np.uint8)
        for corners in np.round((triangles[..., :2] - centres[0, 0]) / CELL).astype(np.int32):
            cv2.fillConvexPoly(navigable, corners, 1)
        return cls(centres, CELL * _cells_to(navigable) > ROBOT_RADIUS)

    def fits(self, pose: np.ndarray) -> bool:
        """Whether the robot can stand here without touching anything."""
        return bool(self.clearance[self.cells(pose)] > ROBOT_RADIUS)

    def cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns, held inside the plan, whose rim is always blocked."""
        # Axis by axis, as NumPy is slow along an axis of two.
        cells = np.rint([(points[..., axis] - self.origin[axis]) / CELL for axis in (0, 1)]).astype(np.intp)
        return held_inside(np.moveaxis(cells, 0, -1), self.clearance.shape)

    def random_pose(self, rng: np.random.Generator, clearance: float = START_CLEARANCE) -> np.ndarray:
        """A reachable pose with this much room around it, or nearly the most that there is."""
        room = self.clearance * self.reachable
        position = rng.choice(self.centres[room >= min(max(clearance, ROBOT_RADIUS), 0.95 * room.max())])
        return np.append(position, rng.uniform(-np.pi, np.pi))


def _centres(triangles: np.ndarray, rim: int) -> np.ndarray:
    """Of the cells under the triangles, and of `rim` more on each side."""
    low, high = triangles[..., :2].min(axis=(0, 1)), triangles[..., :2].max(axis=(0, 1))
    if (high - low).max() > MAX_SIDE:
        raise GmcError(f"the scene is over {MAX_SIDE:.0f} m across: export it in metres, or crop it")
    counts = np.ceil((high - low) / CELL).astype(int) + 2 * rim + 1
    return low - rim * CELL + CELL * np.stack(np.meshgrid(*map(np.arange, counts)), -1)


def _cells_to(mask: np.ndarray) -> np.ndarray:
    cells = cv2.distanceTransform((mask == 0).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.sqrt(np.rint(cells**2))  # on one thread, OpenCV's last digit varies from run to run


def _cross_section(triangles: np.ndarray, height: float) -> np.ndarray:
    below = triangles[..., 2] < height
    crossing = below != np.roll(below, 1, axis=1)
    start, end = triangles[crossing], np.roll(triangles, 1, axis=1)[crossing]
    share = (height - start[:, 2:]) / (end[:, 2:] - start[:, 2:])
    return (start + share * (end - start))[:, :2].reshape(-1, 2, 2)
