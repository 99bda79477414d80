"""Where a scene lets the robot stand."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy import ndimage

from gmc_ros.errors import GmcError
from sim_bridge.world import ROBOT_HEIGHT, ROBOT_RADIUS

CELL = 0.025
STEP_HEIGHT = 0.03  # the robot rolls over anything lower
MAX_SIDE = 150.0


class FloorPlan:
    def __init__(self, triangles: np.ndarray, drop: Callable[[np.ndarray], np.ndarray]) -> None:
        """`drop` gives the distance straight down from points to the scene."""
        low, high = triangles[..., :2].min(axis=(0, 1)), triangles[..., :2].max(axis=(0, 1))
        if (high - low).max() > MAX_SIDE:
            raise GmcError(f"the scene is over {MAX_SIDE:.0f} m across: export it in metres, or crop it")
        self.origin = low - 2 * CELL
        columns, rows = np.ceil((high - low) / CELL).astype(int) + 5
        self.centres = self.origin + CELL * np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), -1)
        above = np.insert(self.centres.reshape(-1, 2), 2, ROBOT_HEIGHT, axis=1)
        blocked = (np.abs(ROBOT_HEIGHT - drop(above)) > STEP_HEIGHT).reshape(rows, columns).astype(np.uint8)
        # Rays from above miss walls and thin legs, so their cross-sections are drawn in.
        for height in np.linspace(STEP_HEIGHT, ROBOT_HEIGHT, 8) + 1e-4:
            segments = np.round((_cross_section(triangles, height) - self.origin) / CELL).astype(np.int32)
            cv2.polylines(blocked, list(segments), False, 1)
        self.clearance = CELL * cv2.distanceTransform(1 - blocked, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        regions, count = ndimage.label(self.clearance > ROBOT_RADIUS)
        if not count:
            raise GmcError("the scene has no floor that the robot fits on: export it Y-up and in metres")
        self.reachable = regions == 1 + np.argmax(np.bincount(regions.ravel())[1:])

    def cells(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns, held inside the plan, whose rim is always blocked."""
        cells = np.rint((points[..., :2] - self.origin) / CELL).astype(np.intp)
        rows, columns = self.clearance.shape
        return np.clip(cells[..., 1], 0, rows - 1), np.clip(cells[..., 0], 0, columns - 1)

    def random_pose(self, rng: np.random.Generator, clearance: float) -> np.ndarray:
        """A reachable pose with this much room around it, or nearly the most that there is."""
        room = self.clearance * self.reachable
        position = rng.choice(self.centres[room >= min(max(clearance, ROBOT_RADIUS), 0.95 * room.max())])
        return np.append(position, rng.uniform(-np.pi, np.pi))


def _cross_section(triangles: np.ndarray, height: float) -> np.ndarray:
    below = triangles[..., 2] < height
    crossing = below != np.roll(below, 1, axis=1)
    start, end = triangles[crossing], np.roll(triangles, 1, axis=1)[crossing]
    share = (height - start[:, 2:]) / (end[:, 2:] - start[:, 2:])
    return (start + share * (end - start))[:, :2].reshape(-1, 2, 2)
