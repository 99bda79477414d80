"""The paper's test: random walks, on which a localization head is scored."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from gmc_ros.behavior.moves import STEP, TURN
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.head import LocalizationHead
from gmc_ros.pipeline import Pipeline
from gmc_ros.record import Record
from gmc_ros.settings import Driving, Sensor
from sim_bridge.offline import sense
from sim_bridge.robot import TICK, Robot
from sim_bridge.scoring import median_error

# Where the robot must fit to step forward: it keeps the room that a planner would.
LOOK_AHEAD = np.array([[ahead, aside, 0] for ahead in (0.2, 0.4, 0.6) for aside in (-0.1, 0.1)])


@dataclass(frozen=True)
class Walk:
    record: Record
    step_ends: np.ndarray  # indices of the odometry messages at the start and after each step
    truth: np.ndarray  # a pose for each message

    def head_error(self, calibration: Calibration) -> np.ndarray:
        """Of odometry through the head alone."""
        return median_error(calibration.path(self.record)[self.step_ends], self.truth[self.step_ends])

    def live(self, calibration: Calibration) -> tuple[np.ndarray, np.ndarray, Pipeline]:
        """The pose and covariance that the mapper would publish at each step's end, and its pipeline."""
        pipeline, keyframes, published = Pipeline(calibration), deque(self.record.keyframes), []
        step_ends = set(self.step_ends.tolist())
        for index, (stamp, pose) in enumerate(zip(self.record.stamps, self.record.odometry, strict=True)):
            pipeline.add_odometry(stamp, pose)
            if index in step_ends:
                published.append(pipeline.estimate())
            while keyframes and keyframes[0].stamp <= stamp:
                pipeline.add_keyframe(keyframes.popleft())
        poses, covariances = map(np.array, zip(*published, strict=True))
        return poses, covariances, pipeline


def walk(robot: Robot, rng: np.random.Generator, steps: int = 100, sensor: Sensor | None = None) -> Walk:
    """Steps of 0.25 m or 10°, turning at obstacles and now and then at random."""
    driving, pipeline = Driving(), Pipeline(Calibration(LocalizationHead()))
    sense(robot, pipeline, sensor)
    step_ends, truth = [0], [robot.true_pose]
    turns: list[int] = []
    for _ in range(steps):
        blocked = not all(map(robot.world.fits, se2.compose(robot.true_pose, LOOK_AHEAD)))
        if not turns and (blocked or rng.random() < 0.1):
            turns = [int(rng.choice([-1, 1]))] * int(rng.integers(2, 10))
        distance, angle = (0.0, turns.pop() * TURN) if turns else (STEP, 0.0)
        ticks = round((distance / driving.speed + abs(angle) / driving.turn_speed) / TICK)
        for _ in range(ticks):
            robot.tick(distance / ticks / TICK, angle / ticks / TICK)
            sense(robot, pipeline, sensor)
            truth.append(robot.true_pose)
        step_ends.append(len(truth) - 1)
    return Walk(pipeline.record, np.array(step_ends), np.array(truth))


def mean_error(walks: list[Walk], calibration: Calibration) -> np.ndarray:
    return np.mean([one.head_error(calibration) for one in walks], axis=0)
