"""What is kept of a run. Poses, maps and calibrations all derive from it, so each can be redone."""

from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.range_fan import RangeFan

Observation = FloorEdge | RangeFan
ODOMETRY_MARGIN = 1.0  # seconds kept around a section, as the sensor's clock may be offset


@dataclass(frozen=True)
class Keyframe:
    stamp: float
    observation: Observation
    jpeg: bytes = b""  # the whole picture at a reduced size, if the sensor is an RGB camera


@dataclass
class Record:
    """Every odometry message, as (x, y, unwrapped yaw), and the keyframes among them."""

    stamps: list[float] = field(default_factory=list)
    odometry: list[np.ndarray] = field(default_factory=list)
    keyframes: list[Keyframe] = field(default_factory=list)

    @property
    def keyframe_stamps(self) -> np.ndarray:
        return np.array([keyframe.stamp for keyframe in self.keyframes])

    def twists(self) -> np.ndarray:
        poses = np.array(self.odometry).reshape(-1, 3)
        return se2.log(se2.between(poses[:-1], poses[1:]))

    def section(self, start: float, end: float) -> "Record":
        first = max(bisect_left(self.stamps, start - ODOMETRY_MARGIN) - 1, 0)
        last = bisect_left(self.stamps, end + ODOMETRY_MARGIN) + 1
        keyframes = [keyframe for keyframe in self.keyframes if start <= keyframe.stamp <= end]
        return Record(self.stamps[first:last], self.odometry[first:last], keyframes)
