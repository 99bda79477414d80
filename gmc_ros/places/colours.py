"""The colours of floors and walls, by where they lie: they tell rooms apart from any viewpoint."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from gmc_ros.geometry import se2
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.sensing import decompress
from gmc_ros.perception.surfaces import Surfaces
from gmc_ros.record import Keyframe

HEIGHTS = np.array([0.08, 0.25, 0.45])
FLOOR = np.stack(np.meshgrid(np.arange(0.3, 2.6, 0.25), np.arange(-1.5, 1.6, 0.25)), axis=-1).reshape(-1, 2)
BEHIND = 0.04  # metres; it keeps the two sides of a wall apart
RADIUS, NEIGHBOURS = 0.14, 4
# Brightness, then red and blue against green, in logarithms.
AXES = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0, -1, 1]]).T
TOLERANCE, MAX_GAIN = np.array([0.15, 0.06, 0.06]), np.array([0.7, 0.05, 0.05])
DARKNESS = 15  # grey levels


def sample(keyframe: Keyframe, surfaces: Surfaces) -> np.ndarray:
    """Rows of a position in the robot's frame, its height, and its colour. None without a picture."""
    edge = keyframe.observation
    if not (isinstance(edge, FloorEdge) and keyframe.jpeg):
        return np.zeros((0, 6))
    camera, feet = edge.camera, surfaces.points
    points = np.vstack([np.insert(FLOOR, 2, 0, axis=1), *(np.insert(feet, 2, h, axis=1) for h in HEIGHTS)])
    columns, rows = np.rint(camera.pixels((points - camera.position) @ camera.mount[:3, :3])).astype(int).T
    seen = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.lowest_rows(columns))
    seen &= (points[:, 2] > 0) | (rows > edge.rows_at(columns) + 4)
    points[len(FLOOR) :, :2] += np.tile(BEHIND * surfaces.normals, (len(HEIGHTS), 1))
    image = cv2.blur(decompress(keyframe.jpeg), (9, 7))
    return np.hstack([points[seen], np.log(image[rows[seen], columns[seen]] + float(DARKNESS)) @ AXES])


def moved(samples: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return np.hstack([se2.apply(pose, samples), samples[:, 2:]])


class Colours:
    def __init__(self, samples: np.ndarray) -> None:
        self.samples, self._tree = samples, KDTree(samples[:, :3] * [1, 1, 10])

    def share_alike(self, others: np.ndarray) -> float:
        """Of the others that lie where these do, allowing for another exposure; 1 if there are none."""
        distances, nearest = self._tree.query(
            others[:, :3] * [1, 1, 10], NEIGHBOURS, distance_upper_bound=RADIUS
        )
        known = np.isfinite(distances[:, 0])
        if not known.any():
            return 1.0
        nearest = np.where(np.isfinite(distances), nearest, nearest[:, :1])[known]
        gaps = others[known, None, 3:] - self.samples[nearest, 3:]
        gaps -= np.clip(np.median(gaps[:, 0], axis=0), -MAX_GAIN, MAX_GAIN)
        return float(np.mean(np.any(np.sum((gaps / TOLERANCE) ** 2, axis=2) < 1, axis=1)))
