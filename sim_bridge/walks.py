"""Drives with their true poses: the paper's random walks, and tours of a whole building."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from gmc_ros.behavior.moves import STEP, TURN
from gmc_ros.geometry import se2
from gmc_ros.localization.calibration import Calibration
from gmc_ros.localization.head import LocalizationHead
from gmc_ros.pipeline import Pipeline
from gmc_ros.record import Record
from gmc_ros.settings import Driving, Sensor
from sim_bridge.floor_plan import CELL, FloorPlan
from sim_bridge.offline import sense
from sim_bridge.robot import TICK, Robot
from sim_bridge.scoring import median_error

# Where the robot must fit to step forward: it keeps the room that a planner would.
LOOK_AHEAD = np.array([[ahead, aside, 0] for ahead in (0.2, 0.4, 0.6) for aside in (-0.1, 0.1)])
TOUR_ROOM = 0.3
FORGETTING = 3e-4  # metres a step, so that a long tour begins again


@dataclass(frozen=True)
class Walk:
    record: Record
    step_ends: np.ndarray  # indices of the odometry messages at the start and after each step
    truth: np.ndarray  # a pose for each message

    def head_error(self, calibration: Calibration) -> np.ndarray:
        """Of odometry through the head alone."""
        return median_error(calibration.path(self.record)[self.step_ends], self.truth[self.step_ends])

    def play(self, pipeline: Pipeline) -> Iterator[int]:
        """Yields the index of each odometry message, as the pipeline has taken it."""
        keyframes = deque(self.record.keyframes)
        for index, (stamp, pose) in enumerate(zip(self.record.stamps, self.record.odometry, strict=True)):
            pipeline.add_odometry(stamp, pose)
            yield index
            while keyframes and keyframes[0].stamp <= stamp:
                pipeline.add_keyframe(keyframes.popleft())

    def live(self, calibration: Calibration) -> tuple[np.ndarray, np.ndarray, Pipeline]:
        """The pose and covariance that the mapper would publish at each step's end, and its pipeline."""
        pipeline = Pipeline(calibration)
        published = [pipeline.estimate() for message in self.play(pipeline) if message in self.step_ends]
        poses, covariances = map(np.array, zip(*published, strict=True))
        return poses, covariances, pipeline


def walk(robot: Robot, rng: np.random.Generator, steps: int = 100, sensor: Sensor | None = None) -> Walk:
    return follow(robot, islice(_wander(robot, rng), steps), sensor)


def tour(robot: Robot, plan: FloorPlan, steps: int, sensor: Sensor | None = None) -> Walk:
    return follow(robot, islice(visit_everywhere(robot, plan), steps), sensor)


def follow(robot: Robot, turns: Iterable[int], sensor: Sensor | None) -> Walk:
    """Each step is a turn of 10° to the left (1) or to the right (-1), or else 0.25 m forward."""
    driving, pipeline = Driving(), Pipeline(Calibration(LocalizationHead()), draws=False)
    sense(robot, pipeline, sensor)
    step_ends, truth = [0], [robot.true_pose]
    for turn in turns:
        distance, angle = (0.0, turn * TURN) if turn else (STEP, 0.0)
        ticks = round((distance / driving.speed + abs(angle) / driving.turn_speed) / TICK)
        for _ in range(ticks):
            robot.tick(distance / ticks / TICK, angle / ticks / TICK)
            sense(robot, pipeline, sensor)
            truth.append(robot.true_pose)
        step_ends.append(len(truth) - 1)
    return Walk(pipeline.record, np.array(step_ends), np.array(truth))


def _wander(robot: Robot, rng: np.random.Generator) -> Iterator[int]:
    """Turns at obstacles, and now and then at random."""
    while True:
        if (
            not all(map(robot.world.plan.fits, se2.compose(robot.true_pose, LOOK_AHEAD)))
            or rng.random() < 0.1
        ):
            yield from [int(rng.choice([-1, 1]))] * int(rng.integers(2, 10))
        else:
            yield 0


def visit_everywhere(robot: Robot, plan: FloorPlan) -> Iterator[int]:
    """As someone who knows the building would steer: to the floor that is furthest from all driven so far."""
    points, clearance = (
        each[::4, ::4][plan.clearance[::4, ::4] > TOUR_ROOM] for each in (plan.centres, plan.clearance)
    )
    tree = KDTree(points)
    lengths = tree.sparse_distance_matrix(tree, 6 * CELL).tocsr().multiply(1 + 0.2 / clearance**2).tocsr()
    here = tree.query(robot.true_pose[:2])[1]
    undriven = np.linalg.norm(points - points[here], axis=1)
    while True:
        goal = np.argmax(np.minimum(undriven, 2.5) - 0.02 * dijkstra(lengths, indices=here))
        onward = dijkstra(lengths, indices=goal, return_predecessors=True)[1]
        while np.linalg.norm(points[goal] - robot.true_pose[:2]) > 2 * STEP:
            aim = here = tree.query(robot.true_pose[:2])[1]
            undriven = np.minimum(undriven + FORGETTING, np.linalg.norm(points - points[here], axis=1))
            for _ in range(5):
                aim = onward[aim] if onward[aim] >= 0 else aim
            bearing = np.angle(se2.apply(se2.inverse(robot.true_pose), points[aim]) @ [1, 1j])
            yield int(np.sign(bearing)) * (abs(bearing) > 1.5 * TURN)
        undriven[np.linalg.norm(points - points[goal], axis=1) < 3 * STEP] = 0
        yield from [int(goal % 2) * 2 - 1] * 18


def mean_error(walks: list[Walk], calibration: Calibration) -> np.ndarray:
    return np.mean([one.head_error(calibration) for one in walks], axis=0)
