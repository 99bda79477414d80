"""The learned part of localization."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from gmc_ros.perception.view import LocalView

# Until they are learned, the errors of a middling robot: per root metre and per root radian.
UNKNOWN_NOISE = np.array([[0.02, 0.015], [0.015, 0.015], [0.015, 0.015]]) ** 2


def motion_features(twists: np.ndarray) -> np.ndarray:
    """The distance, the left turn and the right turn."""
    return np.stack([twists[:, 0], np.maximum(twists[:, 2], 0), np.maximum(-twists[:, 2], 0)], axis=1)


class LocalizationHead(nn.Module):
    """Odometry and the local views at its two ends in; corrected odometry and its variance out.

    A head may correct each odometry message, or each step between keyframes, or both.
    """

    method: ClassVar[str] = "raw"  # this base corrects nothing
    noise: Tensor  # rows: forward, leftward and yaw; columns: variance per metre and per radian

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("noise", torch.tensor(UNKNOWN_NOISE))
        # Its correction as a linear law; for a head that is not linear, the closest one, to explain it by.
        # Rows: forward, leftward and yaw. Columns: per metre, per radian left, per radian right.
        self.weight = nn.Parameter(torch.zeros(3, 3, dtype=torch.float64), requires_grad=False)

    def correct(self, twists: np.ndarray) -> np.ndarray:
        return twists

    def residuals(self, steps: np.ndarray, views: Sequence[LocalView]) -> np.ndarray:
        """What to add to the n steps between n + 1 keyframes."""
        return np.zeros_like(steps)

    def variances(self, twists: np.ndarray) -> np.ndarray:
        return np.abs(twists[:, ::2]) @ self.noise.cpu().numpy().T


class LinearHead(LocalizationHead):
    """A residual that is linear in the motion, so it does not depend on how often odometry is published."""

    method = "fast"

    def forward(self, features: Tensor) -> Tensor:
        return features @ self.weight.T

    def correct(self, twists: np.ndarray) -> np.ndarray:
        return (
            twists + self(torch.as_tensor(motion_features(twists), device=self.weight.device)).cpu().numpy()
        )
