"""An RGB camera's observation: the row at which the floor ends in each column of the image."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.geometry.camera import Camera
from gmc_ros.perception.body_mask import hidden, hidden_from_below
from gmc_ros.perception.view import LocalView
from gmc_ros.perception.vision import HEIGHT

EDGE_HALF_WIDTH = 3  # rows over which an edge's probability falls
STEEP_ROWS = 2  # on each side, which place it
SURE = 0.6  # the probability from which a pixel is floor, and below one less which it is not
MIN_ROW_SIGMA = 0.15
MAX_METRES_PER_ROW = 0.15  # the view ends where a pixel covers more floor than this
MAX_RANGE = 5.0
MAX_OBSTACLE_SIGMA = 0.15
OVERREACH = 0.08


def reach_of(camera: Camera) -> float:
    """How many metres away the floor's edge can still be placed."""
    focal = camera.matrix[1, 1] * HEIGHT / camera.height
    return min(MAX_RANGE, float(np.sqrt(MAX_METRES_PER_ROW * camera.position[2] * focal)))


@dataclass(frozen=True)
class FloorEdge:
    """Kept in image space, so that a corrected camera mount can project it again."""

    camera: Camera
    rows: np.ndarray  # in the camera's pixels, at evenly spaced columns
    row_sigmas: np.ndarray
    blocked: np.ndarray  # whether an obstacle begins there, rather than doubt

    @classmethod
    def from_probability(cls, floor: np.ndarray, camera: Camera) -> "FloorEdge":
        height, width = floor.shape
        if camera.mask.any():
            floor = np.select(
                [hidden_from_below(camera, floor.shape), hidden(camera, floor.shape)], [1, 0.5], floor
            )
        margin = np.ones((2 * EDGE_HALF_WIDTH, width), floor.dtype)
        upwards = np.concatenate([margin, floor[::-1], 0 * margin])
        first_other = np.argmax(upwards < SURE, axis=0)
        offsets = np.arange(-2 * EDGE_HALF_WIDTH, 2 * EDGE_HALF_WIDTH)[:, None]
        around = np.take_along_axis(upwards, first_other + offsets, axis=0)
        # Floor that shows again above a thin obstacle must not push the edge away.
        falling = np.minimum.accumulate(around[2 * EDGE_HALF_WIDTH - STEEP_ROWS :][: 2 * STEEP_ROWS])
        floor_rows = first_other - len(margin) - STEEP_ROWS + falling.sum(axis=0)
        doubt = (around * (1 - around)).sum(axis=0)
        scale = camera.height / height
        rows, sigmas = camera.height - 0.5 - scale * floor_rows, scale * np.maximum(doubt, MIN_ROW_SIGMA)
        return cls(camera, rows, sigmas, around[2 * EDGE_HALF_WIDTH :].min(axis=0) < 1 - SURE)

    @property
    def columns(self) -> np.ndarray:
        return (np.arange(len(self.rows)) + 0.5) * self.camera.width / len(self.rows) - 0.5

    def rows_at(self, columns: np.ndarray) -> np.ndarray:
        return np.interp(columns, self.columns, self.rows)

    def view(self, tilt: float = 0.0) -> LocalView:
        camera = self.camera.tilted(tilt)
        bottom, rim, reach = (
            camera.lowest_rows(self.columns),
            EDGE_HALF_WIDTH * camera.height / HEIGHT,
            reach_of(camera),
        )
        rows = np.stack([bottom, self.rows, self.rows + self.row_sigmas])
        near, far, nearer = camera.floor_points(self.columns, rows, horizon=reach)
        origin, blind_radius = camera.position[:2], camera.blind_radius_at(bottom, near)
        sigma = np.linalg.norm(far - nearer, axis=1)
        # An edge on the image's rim says only that the obstacle's foot is somewhere out of sight.
        sees_floor = self.rows < bottom - rim
        hit = self.blocked & sees_floor & (self.rows > rim) & (sigma < MAX_OBSTACLE_SIGMA)
        hit &= np.linalg.norm(far - origin, axis=1) < 0.999 * reach
        far[~sees_floor] = near[~sees_floor]
        return LocalView(origin, near, far, hit, sigma, blind_radius, overreach=OVERREACH)
