"""The two things that all driving is made of, each closed on odometry."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.settings import Driving

STEP = 0.25
TURN = np.radians(10)
TURNS = np.arange(-17, 19)  # to every heading
TURN_TOLERANCE = np.radians(0.7)
TURN_GAIN, STEERING_GAIN = 4.0, 2.0  # per second
MIN_TURN_SPEED = 0.12  # real bases do not move at all below some speed
MAX_DRIVING_ERROR = np.radians(5)  # further off its heading, the robot turns before it drives

Velocity = tuple[float, float]  # m/s forward, rad/s left
STOP: Velocity = (0.0, 0.0)


@dataclass(frozen=True)
class Move:
    """A step forward, or a number of 10° turns to the left (negative: to the right)."""

    distance: float = 0.0
    turns: int = 0

    @property
    def steps(self) -> int:
        return abs(self.turns) or 1

    def mirrored(self) -> "Move":
        return Move(self.distance, -self.turns)

    def time_limit(self, driving: Driving) -> float:
        return 3 + 2 * (self.distance / driving.speed + abs(self.turns) * TURN / driving.turn_speed)


def turn_towards(error: float, driving: Driving) -> Velocity:
    speed = min(max(TURN_GAIN * abs(error), MIN_TURN_SPEED), driving.turn_speed)
    return 0.0, float(np.copysign(speed, error))


def drive_along(error: float, driving: Driving) -> Velocity:
    if abs(error) > MAX_DRIVING_ERROR:
        return turn_towards(error, driving)
    return driving.speed, float(STEERING_GAIN * error)
