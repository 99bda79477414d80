"""What is kept of a run. Poses, maps and calibrations all derive from it, so each can be redone."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.geometry.link import Link
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.range_fan import RangeFan

Observation = FloorEdge | RangeFan
LOOP_KEYFRAMES, LOOP_SIGMA = (100, 2000), np.radians(1)  # of loops that are worth calibrating by
ODOMETRY_MARGIN = 1.0  # seconds kept around a section, as the sensor's clock may be offset


@dataclass(frozen=True)
class Keyframe:
    stamp: float
    observation: Observation
    jpeg: bytes = b""  # the whole picture at a reduced size, if the sensor is an RGB camera
    # Corners followed from the previous keyframe's picture into this one. Each row has the column and row
    # in both, then a 2x2 matrix that divides an error in pixels by its standard deviation.
    flow: np.ndarray = field(default_factory=lambda: np.zeros((0, 8)))
    # Triangulated points that stand in the robot's way, in its frame.
    obstacles: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))

    def forgotten(self) -> "Keyframe":
        """Its stamp alone, which the trajectory still needs."""
        return replace(NOTHING_SEEN, stamp=self.stamp)


NOTHING_SEEN = Keyframe(0.0, RangeFan.from_scan(np.full(2, np.nan), np.zeros(2), np.eye(4)))


class Loop(NamedTuple):
    """Two keyframes that were found to show one place, by their stamps."""

    start: float
    end: float
    link: Link


@dataclass
class Record:
    """Every odometry message, as (x, y, unwrapped yaw), and the keyframes among them."""

    stamps: list[float] = field(default_factory=list)
    odometry: list[np.ndarray] = field(default_factory=list)
    keyframes: list[Keyframe] = field(default_factory=list)
    faults: list[float] = field(default_factory=list)  # keyframes that follow a slip, a reset or blindness
    ranges: list[Keyframe] = field(default_factory=list)  # from a depth camera or a laser beside the RGB one
    loops: list[Loop] = field(default_factory=list)  # to calibrate by

    @property
    def keyframe_stamps(self) -> np.ndarray:
        return np.array([keyframe.stamp for keyframe in self.keyframes])

    def copy(self) -> "Record":
        return Record(*map(list, vars(self).values()))

    def pose_at(self, stamp: float) -> np.ndarray:
        after = bisect_left(self.stamps, stamp)
        around = slice(max(after - 1, 0), after + 1)
        return se2.interpolate(np.array(self.stamps[around]), np.array(self.odometry[around]), stamp)

    def twists(self) -> np.ndarray:
        poses = np.array(self.odometry).reshape(-1, 3)
        return se2.log(se2.between(poses[:-1], poses[1:]))

    def twists_between(self, start: float, end: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The twists cut to this time, the same uncut, and the uncut ones' durations."""
        span = slice(max(bisect_right(self.stamps, start) - 1, 0), bisect_left(self.stamps, end) + 1)
        wholes, stamps = Record(odometry=self.odometry[span]).twists(), np.array(self.stamps[span])
        durations = np.diff(stamps)
        shares = np.diff(np.clip(stamps, start, max(start, end))) / durations
        return wholes * shares[:, None], wholes, durations

    def add_loop(self, earlier: int, later: int, link: Link) -> None:
        """Between two keyframes. Loops that overlapped would count the same driving twice."""
        start, end = self.keyframes[earlier].stamp, self.keyframes[later].stamp
        is_new = start >= max(
            [self.keyframes[0].stamp, *self.faults[-1:], *(last.end for last in self.loops[-1:])]
        )
        is_sharp = link.covariance[2, 2] < LOOP_SIGMA**2
        if is_new and is_sharp and LOOP_KEYFRAMES[0] <= later - earlier <= LOOP_KEYFRAMES[1]:
            self.loops.append(Loop(start, end, link))

    def section(self, start: float, end: float, with_loops: bool = False) -> "Record":
        """`with_loops` adds those that end in it, and the odometry back to where they began."""
        loops = [loop for loop in self.loops if with_loops and start <= loop.end <= end]
        first = max(
            bisect_left(self.stamps, min([start, *(loop.start for loop in loops)]) - ODOMETRY_MARGIN) - 1, 0
        )
        last = bisect_left(self.stamps, end + ODOMETRY_MARGIN) + 1
        keyframes, ranges = (
            [k for k in some if start <= k.stamp <= end and k.observation is not NOTHING_SEEN.observation]
            for some in (self.keyframes, self.ranges)
        )
        faults = [stamp for stamp in self.faults if start < stamp <= end]
        return Record(self.stamps[first:last], self.odometry[first:last], keyframes, faults, ranges, loops)
