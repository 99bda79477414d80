"""The robot's pose in the map, and its uncertainty, one odometry message at a time."""

from bisect import bisect_left

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.record import Record


class Localizer:
    def __init__(self, record: Record, calibration: Calibration) -> None:
        self._record = record
        self.calibration = calibration
        self.path = [np.zeros(3)]  # a pose for each of the record's odometry messages
        self.covariance = np.zeros((3, 3))

    @property
    def pose(self) -> np.ndarray:
        return self.path[-1]

    def advance(self, twist: np.ndarray) -> None:
        (corrected,), (variances,) = self.calibration.head.correct(twist[None])
        pose = se2.compose(self.pose, se2.exp(corrected))
        lever, axes = se2.lever_jacobian(pose - self.pose), se2.rotation_jacobian(pose[2])
        self.covariance = lever @ self.covariance @ lever.T + axes * variances @ axes.T
        self.path.append(pose)

    def pose_at(self, stamp: float) -> np.ndarray:
        after = bisect_left(self._record.stamps, stamp)
        around = slice(max(after - 1, 0), after + 1)
        return se2.interpolate(np.array(self._record.stamps[around]), np.array(self.path[around]), stamp)

    def recalibrate(self, calibration: Calibration) -> None:
        """Redoes the past so that it leads to the present pose, which therefore does not jump."""
        path = calibration.path(self._record)
        self.path = list(se2.compose(self.pose, se2.between(path[-1], path)))
        self.calibration = calibration
