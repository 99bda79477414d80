"""The paper's maps: an obstacle and an explored channel about the robot, moved differentiably."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gmc_ros.mapping.grid import RESOLUTION
from gmc_ros.perception.view import LocalView

CELLS = 64
SIDE = CELLS * RESOLUTION
CORNER = np.array([0, -SIDE / 2])  # the robot stands at the middle of the edge x = 0; rows run along y
OBSTACLE, EXPLORED = 0, 1
FINE = 4  # drawn this much finer and shrunk, so that positions within a cell survive
OBSTACLE_RADIUS = 0.04


def ego_map(view: LocalView) -> np.ndarray:
    fine = np.zeros((2, CELLS * FINE, CELLS * FINE), np.uint8)
    outline = np.rint((np.vstack([view.far, view.origin]) - CORNER) * FINE / RESOLUTION - 0.5).astype(
        np.int32
    )
    cv2.fillPoly(fine[EXPLORED], [outline], 255)
    for point in outline[:-1][view.hit].tolist():
        cv2.circle(fine[OBSTACLE], point, round(OBSTACLE_RADIUS * FINE / RESOLUTION), 255, cv2.FILLED)
    return np.array([cv2.resize(channel, (CELLS, CELLS), interpolation=cv2.INTER_AREA) for channel in fine])


def place(
    maps: Tensor, poses: Tensor, corner: np.ndarray = CORNER, size: tuple[int, int] = (CELLS, CELLS)
) -> Tensor:
    """Each ego map at its pose, on a canvas of `size` columns and rows whose corner is at `corner`."""
    x, y = (
        float(start) + RESOLUTION * (torch.arange(count, device=maps.device) + 0.5) - poses[:, axis, None]
        for axis, (start, count) in enumerate(zip(corner, size, strict=True))
    )
    # grid_sample wants each canvas cell's place in the ego map, from -1 to 1.
    cos, sin = poses[:, 2:].cos() * 2 / SIDE, poses[:, 2:].sin() * 2 / SIDE
    by_column, by_row = torch.stack([cos * x - 1, -sin * x], dim=-1), torch.stack([sin * y, cos * y], dim=-1)
    return functional.grid_sample(maps, by_column[:, None] + by_row[:, :, None], align_corners=False)
