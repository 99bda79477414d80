"""The paper's test: random walks, on which a localization head is scored."""

from dataclasses import dataclass

import numpy as np

from gmc_ros.behavior.moves import STEP, TURN
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.record import Record
from gmc_ros.settings import Driving
from sim_bridge.robot import TICK, Robot
from sim_bridge.scoring import median_error

LOOK_AHEAD = np.outer([0.1, 0.2, 0.3, 0.4], [1, 0, 0])


@dataclass(frozen=True)
class Walk:
    record: Record  # odometry alone
    step_ends: list[int]  # indices into it
    truth: np.ndarray  # the pose at each of those

    def error(self, calibration: Calibration) -> np.ndarray:
        return median_error(calibration.path(self.record)[self.step_ends], self.truth)


def walk(robot: Robot, rng: np.random.Generator, steps: int = 100) -> Walk:
    """Steps of 0.25 m or 10°, turning at obstacles and now and then at random."""
    driving = Driving()
    record, step_ends, truth = Record([robot.time], [robot.odometry]), [0], [robot.true_pose]
    turns: list[int] = []
    for _ in range(steps):
        blocked = not all(map(robot.world.fits, se2.compose(robot.true_pose, LOOK_AHEAD)))
        if not turns and (blocked or rng.random() < 0.1):
            turns = [int(rng.choice([-1, 1]))] * int(rng.integers(2, 10))
        distance, angle = (0.0, turns.pop() * TURN) if turns else (STEP, 0.0)
        ticks = round((distance / driving.speed + abs(angle) / driving.turn_speed) / TICK)
        for _ in range(ticks):
            robot.tick(distance / ticks / TICK, angle / ticks / TICK)
            record.stamps.append(robot.time)
            record.odometry.append(robot.odometry)
        step_ends.append(len(record.stamps) - 1)
        truth.append(robot.true_pose)
    return Walk(record, step_ends, np.array(truth))


def mean_error(walks: list[Walk], calibration: Calibration) -> np.ndarray:
    return np.mean([one.error(calibration) for one in walks], axis=0)
