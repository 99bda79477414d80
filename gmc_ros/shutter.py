"""Which frames are worth perceiving, and when. Most show nothing new, and are never decoded."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from gmc_ros.geometry import se2
from gmc_ros.perception.sensing import Frame
from gmc_ros.record import NOTHING_SEEN, Record

KEYFRAME_DISTANCE = 0.15
KEYFRAME_ANGLE = np.radians(7)
REFRESH_PERIOD = 1.0  # seconds between looks while at rest, to notice what moves
GLANCE_PERIOD, GLANCE_ADVANCE = 0.045, 0.0015  # seconds and metres between a watchful shutter's looks
MAX_GLANCE_PERIOD = 0.14
MAX_WAITING_FRAMES = 60
MAX_FORESIGHT = 0.1  # seconds

Purpose = Literal["keyframe", "refresh", "glance"]


class Shutter:
    """A frame waits until odometry has passed its stamp, so that its pose is interpolated."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.is_watchful = False  # also looks between keyframes, for what steps into the way
        self._glance_period = GLANCE_PERIOD
        self.seen_stamp = self.drawn_stamp = -np.inf  # of the last frame that was shown, and that was mapped
        self._waiting: deque[Frame] = deque(maxlen=MAX_WAITING_FRAMES)

    def add(self, frame: Frame, time_offset: float) -> None:
        # One with a stamp far ahead would hold up all that follow it.
        while self._waiting and self._waiting[-1].stamp > frame.stamp + REFRESH_PERIOD:
            self._waiting.pop()
        stamps = self._record.stamps
        is_next = stamps and not self._waiting and 0 < frame.stamp + time_offset - stamps[-1] < MAX_FORESIGHT
        # The wait is time enough to perceive it.
        if is_next and self.purpose(frame.stamp, time_offset) and (keyframe := frame.perceive()):
            frame = Frame(frame.stamp, lambda: keyframe)
        self._waiting.append(frame)

    def pace(self, look_seconds: float) -> None:
        """A slow or busy computer glances less often, as frames that queue show an obstacle late."""
        self._glance_period = min(max(2 * look_seconds, GLANCE_PERIOD), MAX_GLANCE_PERIOD)

    def clear(self) -> None:
        self._waiting.clear()

    def release(self, time_offset: float) -> Iterator[tuple[Frame, Purpose]]:
        stamps = self._record.stamps
        while self._waiting and stamps and self._waiting[0].stamp + time_offset <= stamps[-1]:
            frame = self._waiting.popleft()
            if frame.stamp + time_offset >= stamps[0] and (purpose := self.purpose(frame.stamp, time_offset)):
                yield frame, purpose

    def after(self, taken: float, time_offset: float, odometry: Record) -> "Shutter":
        """As it will be after the frame with this stamp, and with odometry that goes further."""
        is_keyframe = self.purpose(taken, time_offset) == "keyframe"
        keyframes = [replace(NOTHING_SEEN, stamp=taken)] if is_keyframe else self._record.keyframes
        later = Shutter(replace(odometry, keyframes=keyframes))
        later.seen_stamp = later.drawn_stamp = taken
        return later

    def purpose(self, taken: float, time_offset: float) -> Purpose | None:
        """Of the frame with this stamp."""
        keyframes, stamp = self._record.keyframes, taken + time_offset
        if taken <= self.seen_stamp:
            return None
        if not keyframes:
            return "keyframe"
        pose = self._foreseen(stamp)
        x, y, yaw = pose - self._record.pose_at(keyframes[-1].stamp + time_offset)
        if np.hypot(x, y) >= KEYFRAME_DISTANCE or abs(yaw) >= KEYFRAME_ANGLE:
            return "keyframe"
        if taken >= self.drawn_stamp + REFRESH_PERIOD:
            return "refresh"
        if not self.is_watchful or taken < self.seen_stamp + self._glance_period:
            return None
        return (
            "glance" if se2.between(self._foreseen(stamp - GLANCE_PERIOD), pose)[0] > GLANCE_ADVANCE else None
        )

    def _foreseen(self, stamp: float) -> np.ndarray:
        """Odometry, which beyond its last message is taken to go on as it did."""
        record = self._record
        if (ahead := stamp - record.stamps[-1]) <= 0:
            return record.pose_at(stamp)
        return 2 * record.odometry[-1] - record.pose_at(record.stamps[-1] - ahead)
