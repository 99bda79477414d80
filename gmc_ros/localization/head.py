"""The learned part of localization."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from gmc_ros.perception.view import LocalView

# Until they are learned, the errors of a middling robot: per root metre and per root radian.
UNKNOWN_NOISE = np.array([[0.02, 0.015], [0.015, 0.015], [0.015, 0.015]]) ** 2


def motion_features(twists: np.ndarray) -> np.ndarray:
    """The distance, the left turn and the right turn."""
    return np.maximum(twists[:, [0, 2, 2]] * [1, 1, -1], [-np.inf, 0, 0])


class LocalizationHead:
    """Odometry and the local views at its two ends in; corrected odometry and its variance out.

    A head may correct each odometry message, or each step between keyframes, or both.
    """

    method: ClassVar[str] = "raw"  # this base corrects nothing

    def __init__(self) -> None:
        super().__init__()
        self.noise = UNKNOWN_NOISE  # rows: forward, leftward and yaw; columns: variance per metre and radian
        # Its correction as a linear law; for a head that is not linear, the closest one, to explain it by.
        # Rows: forward, leftward and yaw. Columns: per metre, per radian left, per radian right.
        self.weight = np.zeros((3, 3))

    def correct(self, twists: np.ndarray) -> np.ndarray:
        return twists

    def residuals(self, steps: np.ndarray, views: Sequence[LocalView]) -> np.ndarray:
        """What to add to the n steps between n + 1 keyframes."""
        return np.zeros_like(steps)

    def variances(self, twists: np.ndarray) -> np.ndarray:
        return np.abs(twists[:, ::2]) @ self.noise.T

    def arrays(self) -> dict[str, np.ndarray]:
        """All that it has learned."""
        return {"weight": self.weight, "noise": self.noise}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        self.weight, self.noise = arrays["weight"].reshape(3, 3), arrays["noise"].reshape(3, 2)


class LinearHead(LocalizationHead):
    """A residual that is linear in the motion, so it does not depend on how often odometry is published."""

    method = "fast"

    def correct(self, twists: np.ndarray) -> np.ndarray:
        return twists + motion_features(twists) @ self.weight.T
