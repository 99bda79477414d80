"""A finished run, drawn with and without a calibration."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gmc_ros.localization.calibration import Calibration
from gmc_ros.mapping.grid import Occupancy
from gmc_ros.pipeline import draw_map
from gmc_ros.record import Record


@dataclass(frozen=True)
class Estimate:
    """In the frame of the robot's first pose."""

    record: Record
    calibration: Calibration

    @cached_property
    def path(self) -> np.ndarray:
        return self.calibration.path(self.record)

    @cached_property
    def keyframe_poses(self) -> np.ndarray:
        return self.calibration.keyframe_poses(self.record, self.path)

    @cached_property
    def occupancy(self) -> Occupancy:
        return draw_map(self.record, self.calibration, self.path).occupancy()


@dataclass(frozen=True)
class Run:
    name: str
    record: Record
    calibration: Calibration
    dropped: dict[str, int] = field(default_factory=dict)  # messages, by reason

    @cached_property
    def after(self) -> Estimate:
        return Estimate(self.record, self.calibration)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """By title. There is only one if the calibration changes nothing."""
        if not self.calibration.parameters.any():
            return {"Raw odometry": self.after}
        return {"Before: raw odometry": Estimate(self.record, Calibration()), "After: calibrated": self.after}
