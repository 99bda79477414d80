"""A step of the paper's architecture, Active Neural SLAM's, at full size. Only its time is of interest."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gmc_ros.mapping.ego_maps import CELLS, place
from gmc_ros.perception.floor_network import Residual

WINDOW = 240  # cells a side


def _resnet18() -> list[nn.Module]:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    return [*stem, *map(Residual, widths, widths[1:])]


def _activated(*layers: nn.Module) -> list[nn.Module]:
    return [module for layer in layers for module in (layer, nn.ReLU())]


class NeuralSlam(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mapper = nn.Sequential(
            *_resnet18(),
            *_activated(nn.Conv2d(512, 64, 1)),
            nn.Flatten(),
            *_activated(nn.Linear(1024, 1024), nn.Linear(1024, 4096)),
            nn.Unflatten(1, (64, 8, 8)),
            *_activated(nn.ConvTranspose2d(64, 32, 4, 2, 1), nn.ConvTranspose2d(32, 16, 4, 2, 1)),
            nn.ConvTranspose2d(16, 2, 4, 2, 1),
            nn.Sigmoid(),
        )
        self.trunk = nn.Sequential(
            *_activated(nn.Conv2d(4, 64, 4, 2), nn.Conv2d(64, 32, 4, 2), nn.Conv2d(32, 16, 3)),
            nn.Flatten(),
            *_activated(nn.Linear(16 * 12 * 12, 1024)),
        )
        self.heads = nn.ModuleList(
            nn.Sequential(*_activated(nn.Linear(1024, 128)), nn.Linear(128, 1)) for _ in "xyo"
        )
        self.eval()
        self._ego, self._map = torch.zeros(1, 2, CELLS, CELLS), torch.zeros(1, 2, WINDOW, WINDOW)

    @torch.no_grad()
    def step(self, image: np.ndarray, motion: Tensor) -> None:
        small = cv2.resize(image, (128, 128), interpolation=cv2.INTER_NEAREST)
        ego = self.mapper(torch.from_numpy(small).permute(2, 0, 1)[None].float())
        features = self.trunk(torch.cat([ego, place(self._ego, motion)], dim=1))
        pose = motion + torch.cat([head(features) for head in self.heads], dim=1)
        canvas = functional.pad(ego, [(WINDOW - CELLS) // 2] * 4)
        # It turns the canvas, and then shifts it.
        for part in ([0, 0, 1], [1, 1, 0]):
            x, y, yaw = pose[0] * torch.tensor(part)
            matrix = torch.stack([yaw.cos(), -yaw.sin(), x, yaw.sin(), yaw.cos(), y]).view(1, 2, 3)
            grid = functional.affine_grid(matrix, list(canvas.shape), align_corners=True)
            canvas = functional.grid_sample(canvas, grid, align_corners=True)
        self._ego, self._map = ego, torch.maximum(self._map, canvas)
