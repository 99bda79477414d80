"""The paper's loss: a crop's later part must draw the same map as its earlier part."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.neural_head import NeuralHead, map_pairs
from gmc_ros.mapping.ego_maps import OBSTACLE, SIDE, place
from gmc_ros.mapping.grid import RESOLUTION
from gmc_ros.record import Record

MAX_CANVAS = 320  # cells a side, about the split


@dataclass(frozen=True)
class Example:
    """A stretch as the paper's head sees it. Perception is frozen, so this is made once."""

    steps: Tensor  # odometry between keyframes
    pairs: Tensor
    poses: np.ndarray  # where the steps lead; it stays on the CPU, so that training reads nothing back

    @classmethod
    def of(cls, record: Record) -> "Example":
        raw = Calibration()
        poses = raw.keyframe_poses(record, raw.path(record))
        steps = se2.between(poses[:-1], poses[1:])
        views = [raw.view(keyframe) for keyframe in record.keyframes]
        return cls(torch.tensor(steps, dtype=torch.float32), map_pairs(steps, views), poses[1:])

    def to(self, device: str) -> "Example":
        return Example(self.steps.to(device), self.pairs.to(device), self.poses)

    def turn(self) -> int:
        """The step in the middle of the largest turn on the spot, which on a round trip is the 180°."""
        steps = se2.between(self.poses[:-1], self.poses[1:])
        travelled, headings = np.cumsum(np.append(0, steps[:, 0].clip(0))), self.poses[:, 2]
        turned = np.abs(
            np.interp(travelled + 0.1, travelled, headings) - np.interp(travelled - 0.1, travelled, headings)
        )
        centrality = np.abs(np.linspace(-1, 1, len(turned)))
        return int(np.argmax(turned - 2 * centrality))


def map_loss(
    head: NeuralHead, example: Example, crop: tuple[int, int, int], every_step: bool = True, bce: bool = False
) -> Tensor | None:
    """`crop` is the first step, the split and the end. None if its two parts see nothing in common."""
    first, split, end = crop
    steps, pairs, count = example.steps[first:end], example.pairs[first:end], split - first
    canvas = _common_ground(se2.between(example.poses[split], example.poses[first:end]), count)
    if canvas is None:
        return None
    # Obstacles only: comparing the explored channel too rewards piling the maps up, and learns nonsense.
    poses, maps = _seen_from(chain(steps + head(steps, pairs)), count), pairs[:, OBSTACLE, None] / 255
    with torch.no_grad():
        reference = place(maps[:count], poses[:count], *canvas).amax(dim=0)
    # The reference is a fixed target, but the later poses still depend on every step before them.
    later = place(maps[count:], poses[count:], *canvas)
    drawn = running_maximum(later) if every_step else later.amax(dim=0, keepdim=True)
    target = reference.expand_as(drawn)
    if bce:
        return (
            functional.binary_cross_entropy(drawn.clamp(1e-4, 1 - 1e-4), target.clamp(0, 1), reduction="sum")
            / 1e4
        )
    return functional.mse_loss(drawn, target, reduction="sum") / 1e4


def running_maximum(maps: Tensor) -> Tensor:
    """The map after each step. A loop of maxima is several times faster than cummax on a CPU."""
    drawn: list[Tensor] = []
    for one in maps.unbind():
        drawn.append(torch.maximum(drawn[-1], one) if drawn else one)
    return torch.stack(drawn)


def chain(steps: Tensor) -> Tensor:
    """The pose after each step, differentiably."""
    headings = steps[:, 2].cumsum(dim=0)
    moves = torch.complex(steps[:, 0], steps[:, 1]) * torch.exp(1j * (headings - steps[:, 2]))
    return torch.cat([torch.view_as_real(moves.cumsum(dim=0)), headings[:, None]], dim=1)


def _seen_from(poses: Tensor, index: int) -> Tensor:
    x, y, yaw = (poses - (origin := poses[index].detach())).T
    return torch.cat(
        [torch.view_as_real(torch.complex(x, y) * torch.exp(-1j * origin[2])), yaw[:, None]], dim=1
    )


def _common_ground(poses: np.ndarray, count: int) -> tuple[np.ndarray, tuple[int, int]] | None:
    """The corner and size of the canvas on which both parts may have drawn."""
    reach = se2.apply(poses[:, None], SIDE * np.array([[0, 0], [0.75, -0.5], [1, 0], [0.75, 0.5]]))
    limit = poses[count, :2] + np.array([[-0.5], [0.5]]) * MAX_CANVAS * RESOLUTION
    parts = [part.reshape(-1, 2) for part in (reach[:count], reach[count:], limit)]
    low = np.max([part.min(axis=0) for part in parts], axis=0)
    high = np.min([part.max(axis=0) for part in parts], axis=0)
    columns, rows = ((high - low) / RESOLUTION).astype(int).tolist()
    return (low, (columns, rows)) if min(columns, rows) > 4 else None
