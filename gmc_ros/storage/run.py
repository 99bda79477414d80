"""A finished run, drawn with and without a calibration."""

from dataclasses import dataclass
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
    path: np.ndarray

    @cached_property
    def keyframe_poses(self) -> np.ndarray:
        return self.calibration.keyframe_poses(self.record, self.path)

    @cached_property
    def occupancy(self) -> Occupancy:
        return draw_map(self.record, self.calibration, self.keyframe_poses).occupancy()


@dataclass(frozen=True)
class Run:
    name: str
    record: Record
    calibration: Calibration
    tracked: np.ndarray | None  # the localizer's path, where that is the result rather than the head's
    dropped: dict[str, int]  # messages, by reason

    @cached_property
    def head_path(self) -> np.ndarray:
        return self.calibration.path(self.record)

    @cached_property
    def after(self) -> Estimate:
        return Estimate(
            self.record, self.calibration, self.head_path if self.tracked is None else self.tracked
        )

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """By title."""
        raw, calibrated = Calibration(), self.calibration.parameters.any()
        gains = [
            word
            for word, holds in (("calibrated", calibrated), ("tracked", self.tracked is not None))
            if holds
        ]
        if not gains:
            return {"Raw odometry": self.after}
        before = Estimate(self.record, raw, raw.path(self.record))
        return {"Before: raw odometry": before, f"After: {' and '.join(gains)}": self.after}
