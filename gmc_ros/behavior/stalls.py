"""Notices from odometry that the base does not do what it is told."""

from collections import deque

import numpy as np

from gmc_ros.behavior.moves import STOP, Velocity
from gmc_ros.errors import GmcError

# Speed is measured over this many seconds and at least two periods, so one late message means nothing.
WINDOW = 0.12
LATENCY = 0.5  # seconds for which a base may still be following an earlier command
START_UP = 1.5  # seconds in which a base must begin to move
STALLED, UNDER_WAY = 0.2, 0.5  # shares of the commanded speed
ATTEMPTS = 2
NO_PROGRESS = "odometry shows no progress: free the robot, and check that its base takes commands"


class Stalls:
    def __init__(self) -> None:
        self._recent: deque[tuple[float, np.ndarray, float]] = deque(maxlen=200)  # stamp, pose, speed asked
        self._motion = STOP  # forward, left or right
        self._moved_at, self._is_under_way = 0.0, False
        self.failures = 0  # stalls since the base last moved as it was told

    def has_stalled(self, stamp: float, odometry: np.ndarray, command: Velocity) -> bool:
        """`command` held until now. Raises GmcError if the attempt after a stall fails too."""
        motion = (1.0, 0.0) if command[0] else (0.0, float(np.sign(command[1])))
        if motion != self._motion or motion == STOP:
            self._recent.clear()
            self._motion, self._moved_at, self._is_under_way = motion, stamp, False
        self._recent.append((stamp, odometry, abs(command[0] or command[1])))
        if (share := self._share_of_command()) is None:
            return False
        if share > UNDER_WAY and stamp - self._recent[0][0] > LATENCY:
            self._is_under_way, self.failures = True, 0
        if share > STALLED:
            self._moved_at = stamp
            return False
        if not self._is_under_way and stamp - self._moved_at < START_UP:
            return False
        self.failures += 1
        if self.failures == ATTEMPTS:
            raise GmcError(NO_PROGRESS)
        return True

    def _share_of_command(self) -> float | None:
        *earlier, (stamp, pose, _) = self._recent
        for then, before, _ in reversed(earlier[:-1]):
            if stamp - then >= WINDOW:
                moved = (
                    np.hypot(*(pose - before)[:2])
                    if self._motion[0]
                    else self._motion[1] * (pose - before)[2]
                )
                asked = min(speed for at, _, speed in self._recent if at > then - LATENCY)
                return float(moved / (stamp - then) / asked)
        return None
