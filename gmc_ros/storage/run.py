"""A finished run, drawn with and without a calibration."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.jumps import is_jump
from gmc_ros.mapping.grid import Occupancy
from gmc_ros.pipeline import Pipeline, draw_map
from gmc_ros.places.survey import Survey
from gmc_ros.record import Record

SKETCH_KEYFRAMES = 300


@dataclass(frozen=True)
class Estimate:
    """In the frame of the robot's first pose, or of the saved map that it began in."""

    record: Record
    calibration: Calibration
    path: np.ndarray
    survey: Survey | None = None  # if the path came with one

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
        if self.survey:
            return self.survey.draw().occupancy()
        # It is only a picture for the report, so some of the views will do.
        some = slice(None, None, len(self.record.keyframes) // SKETCH_KEYFRAMES + 1)
        sketch = replace(self.record, keyframes=self.record.keyframes[some])
        return draw_map(sketch, self.calibration, self.keyframe_poses[some]).occupancy()


@dataclass(frozen=True)
class Run:
    name: str
    record: Record
    calibration: Calibration
    tracked: Estimate | None  # where that is the result, rather than the head's
    dropped: dict[str, int]  # messages, by reason
    closures: int = 0
    ended_lost: bool = False

    @classmethod
    def of(cls, name: str, pipeline: Pipeline, dropped: dict[str, int]) -> "Run":
        survey, record, calibration = pipeline.survey(), pipeline.record.copy(), pipeline.calibration
        tracked = Estimate(record, calibration, pipeline.path(), survey)
        return cls(name, record, calibration, tracked, dropped, pipeline.closures, pipeline.is_lost)

    @cached_property
    def after(self) -> Estimate:
        return self.tracked or Estimate.untracked(self.record, self.calibration)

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
        before = replace(before, path=se2.compose(self.after.path[0], before.path))
        return {"Before: raw odometry": before, f"After: {' and '.join(gains)}": self.after}
