"""MoDA's two kinds of map, differentiable in what each of its stages trains."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gmc_ros.adaptation.map_loss import chain, running_maximum
from gmc_ros.geometry.camera import Camera
from gmc_ros.mapping.ego_maps import CELLS, CORNER, OBSTACLE_RADIUS, SIDE, place
from gmc_ros.mapping.grid import RESOLUTION

RUN = 25  # keyframes in a global map


def projection(camera: Camera) -> Tensor:
    """For grid_sample: where each ego map cell's near and far side lie in the image."""
    cells = CORNER + RESOLUTION * (np.indices((CELLS, CELLS))[::-1].reshape(2, -1).T + 0.5)
    outwards = (cells - camera.position[:2]) / np.linalg.norm(
        cells - camera.position[:2], axis=1, keepdims=True
    )
    pixels = np.array([camera.floor_pixels(cells + side * OBSTACLE_RADIUS * outwards) for side in (-1, 1)])
    places = (2 * pixels + 1) / [camera.width, camera.height] - 1
    return torch.tensor(places.reshape(2 * CELLS, CELLS, 2), dtype=torch.float32)


def ego_maps(floors: Tensor, projections: Tensor) -> Tensor:
    """From probabilities of floor: obstacles where the visible floor ends, and explored up to there."""
    visible = floors.flip(1).cummin(dim=1).values.flip(1)
    near, far = functional.grid_sample(visible[:, None], projections, align_corners=False).chunk(2, dim=2)
    return torch.cat([(near - far).relu(), near], dim=1)


def global_maps(maps: Tensor, steps: Tensor) -> Tensor:
    """After each step, the crop that lies ahead of the middle one, of all that the ego maps have drawn."""
    poses = chain(steps)
    x, y, yaw = poses[len(poses) // 2].detach()
    centre = torch.stack([x + yaw.cos() * SIDE / 2, y + yaw.sin() * SIDE / 2, 0 * yaw])
    return running_maximum(place(maps, poses - centre, np.full(2, -SIDE / 2)))
