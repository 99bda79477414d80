"""A finished run, drawn with and without a calibration."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.jumps import is_jump
from gmc_ros.mapping.grid import Occupancy
from gmc_ros.pipeline import draw_map
from gmc_ros.record import Record


@dataclass(frozen=True)
class Estimate:
    """In the frame of the robot's first pose."""

    record: Record
    calibration: Calibration
    path: np.ndarray

    @classmethod
    def untracked(cls, record: Record, calibration: Calibration) -> "Estimate":
        """By the head alone, less the odometry's resets, which would tear the picture apart."""
        twists, stamps = record.twists(), record.keyframe_stamps
        doubted = np.isin(np.searchsorted(stamps, record.stamps[1:]), np.searchsorted(stamps, record.faults))
        twists[doubted & is_jump(twists, np.diff(record.stamps))] = 0
        mended = replace(record, odometry=list(se2.integrate(twists)))
        return cls(record, calibration, calibration.path(mended))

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
    def after(self) -> Estimate:
        if self.tracked is None:
            return Estimate.untracked(self.record, self.calibration)
        return Estimate(self.record, self.calibration, self.tracked)

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """By title."""
        calibrated = self.calibration.parameters.any()
        gains = [
            word
            for word, holds in (("calibrated", calibrated), ("tracked", self.tracked is not None))
            if holds
        ]
        if not gains:
            return {"Raw odometry": self.after}
        before = Estimate.untracked(self.record, Calibration())
        return {"Before: raw odometry": before, f"After: {' and '.join(gains)}": self.after}
