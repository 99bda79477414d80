"""The one pipeline behind live topics, bags and the simulator."""

from collections import deque

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.localizer import Localizer
from gmc_ros.mapping.grid import Grid
from gmc_ros.perception.sensing import Frame
from gmc_ros.perception.view import LocalView
from gmc_ros.record import Record

KEYFRAME_DISTANCE = 0.15
KEYFRAME_ANGLE = np.radians(7)
REFRESH_PERIOD = 1.0  # seconds between looks while at rest, to notice what moves
MAX_WAITING_FRAMES = 60


def draw_map(record: Record, calibration: Calibration, path: np.ndarray) -> Grid:
    grid = Grid()
    if record.keyframes:
        for keyframe, pose in zip(record.keyframes, calibration.keyframe_poses(record, path), strict=True):
            grid.insert(pose, keyframe.observation.view(calibration.tilt))
    return grid


class Pipeline:
    def __init__(self, calibration: Calibration | None = None) -> None:
        self.record = Record()
        self.localizer = Localizer(self.record, calibration or Calibration())
        self.grid = Grid()
        self.view: LocalView | None = None
        self.view_stamp = -np.inf
        self._waiting: deque[Frame] = deque(maxlen=MAX_WAITING_FRAMES)
        self._keyframe_pose = np.zeros(3)

    def add_odometry(self, stamp: float, pose: np.ndarray) -> bool:
        """Returns whether the pose was taken: one that is not newer than the last is not."""
        record = self.record
        if record.stamps:
            if stamp <= record.stamps[-1]:
                return False
            twist = se2.log(se2.between(record.odometry[-1], pose))
            pose = np.append(pose[:2], record.odometry[-1][2] + twist[2])
            self.localizer.advance(twist)
        record.stamps.append(stamp)
        record.odometry.append(pose)
        self._step_waiting_frames()
        return True

    def add_frame(self, frame: Frame) -> None:
        self._waiting.append(frame)
        self._step_waiting_frames()

    def recalibrate(self, calibration: Calibration) -> None:
        self.localizer.recalibrate(calibration)
        self.grid = draw_map(self.record, calibration, np.array(self.localizer.path))

    def _step_waiting_frames(self) -> None:
        """A frame waits until odometry has passed its stamp, so that its pose is interpolated."""
        stamps, offset = self.record.stamps, self.localizer.calibration.time_offset
        while self._waiting and stamps and self._waiting[0].stamp + offset <= stamps[-1]:
            frame = self._waiting.popleft()
            if frame.stamp + offset >= stamps[0] and frame.stamp > self.view_stamp:
                self._step(frame)

    def _step(self, frame: Frame) -> None:
        calibration = self.localizer.calibration
        pose = self.localizer.pose_at(frame.stamp + calibration.time_offset)
        is_keyframe = self.view is None or _has_moved(self._keyframe_pose, pose)
        if not is_keyframe and frame.stamp < self.view_stamp + REFRESH_PERIOD:
            return
        if (keyframe := frame.perceive()) is None:
            return
        self.view, self.view_stamp = keyframe.observation.view(calibration.tilt), frame.stamp
        self.grid.insert(pose, self.view)
        if is_keyframe:
            self.record.keyframes.append(keyframe)
            self._keyframe_pose = pose


def _has_moved(start: np.ndarray, end: np.ndarray) -> bool:
    x, y, yaw = end - start
    return bool(np.hypot(x, y) >= KEYFRAME_DISTANCE or abs(yaw) >= KEYFRAME_ANGLE)
