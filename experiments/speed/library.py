"""Features as a program calls them, on one core. Each yields its figures' names, values and units."""

import resource
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from experiments.speed.drives import BODY, HOUSE, house
from gmc_ros.adaptation.fit import adapt
from gmc_ros.adaptation.vision.teaching import teach
from gmc_ros.behavior.chart import Chart
from gmc_ros.behavior.planner import Planner
from gmc_ros.perception.sensing import Frame
from gmc_ros.pipeline import Pipeline
from gmc_ros.places.atlas import Atlas
from gmc_ros.record import Keyframe
from gmc_ros.settings import Driving
from gmc_ros.storage.bags import open_bag
from gmc_ros.storage.surveys import load_survey, write_survey
from sim_bridge.robot import LASER_ANGLES, LASER_HEIGHT, LOCOBOT_CAMERA

Figure = tuple[str, float, str]

REPEATS = 50


def _with_memory(feature: Callable[..., Iterator[Figure]], *arguments: object) -> list[Figure]:
    cv2.setNumThreads(1)
    figures = list(feature(*arguments))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return [*figures, (f"{figures[0][0].partition(':')[0]}: memory", peak, "MiB")]


def apart(feature: Callable[..., Iterator[Figure]], *arguments: object) -> list[Figure]:
    """In a new process, whose peak memory is its own."""
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(_with_memory, (feature, *arguments))


class Stopwatch:
    """Adds up the processor time of a function."""

    def __init__(self, function: Callable) -> None:
        self._function, self.seconds = function, 0.0

    def __call__(self, *arguments: object, **options: object) -> object:
        began = time.process_time()
        result = self._function(*arguments, **options)
        self.seconds += time.process_time() - began
        return result


def seconds(function: Callable, *arguments: object) -> float:
    (watch := Stopwatch(function))(*arguments)
    return watch.seconds


class Timed(Pipeline):
    """Counts what keyframes cost, and within that the atlas, which the mapper runs in another thread."""

    def __init__(self) -> None:
        atlas = Atlas()
        self.closing = atlas.add = Stopwatch(atlas.add)  # type: ignore[method-assign,assignment]
        super().__init__(atlas=atlas, forgets=False)
        self.seconds = self._perceiving = 0.0

    def add_frame(self, frame: Frame) -> None:
        super().add_frame(Frame(frame.stamp, partial(self._perceive, frame)))

    def add_keyframe(self, keyframe: Keyframe) -> None:
        self.seconds += self._perceiving + seconds(super().add_keyframe, keyframe)

    def _perceive(self, frame: Frame) -> Keyframe | None:
        began, keyframe = time.process_time(), frame.perceive()
        self._perceiving = time.process_time() - began
        return keyframe


def mapping(bag: Path) -> Iterator[Figure]:
    with open_bag(bag) as opened:
        opened.play(pipeline := Timed())
    count, sensor, closing = len(pipeline.record.keyframes), opened.sensor, pipeline.closing.seconds
    yield (
        f"{sensor}: a keyframe, from its message to the grid",
        1e3 * (pipeline.seconds - closing) / count,
        "ms",
    )
    yield f"{sensor}: closing loops, for each keyframe", 1e3 * closing / count, "ms"
    yield f"{sensor}: calibrating the wheels", seconds(adapt, [pipeline.record]), "s"
    if sensor != "rgb":
        return
    yield "Examining vision", seconds(teach, [pipeline.record], adapt([pipeline.record]).calibration), "s"
    with TemporaryDirectory() as name:
        folder = Path(name)
        yield "Saving the places", seconds(lambda: write_survey(folder, pipeline.survey(), sensor)), "s"
        yield "Resuming", seconds(lambda: Pipeline(atlas=Atlas(load_survey(folder, sensor)))), "s"
    assert pipeline.view
    pose, occupancy, blind_radius = (
        pipeline.estimate()[0],
        pipeline.grid.occupancy(),
        pipeline.view.blind_radius,
    )

    def plan() -> None:
        Planner().to_goal(
            Chart(occupancy, pose, np.zeros((1, 2)), blind_radius, Driving(), 0.05), np.zeros(3)
        )

    yield "Planning the way back", 1e3 * seconds(plan), "ms"


def papers_architecture() -> Iterator[Figure]:
    import torch

    from experiments.speed.architecture import NeuralSlam

    image = house().color(house().plan.random_pose(np.random.default_rng(HOUSE)), BODY.camera)
    network, motion = NeuralSlam(), torch.tensor([[0.15, 0, 0.02]])
    times = [seconds(network.step, image, motion) for _ in range(REPEATS)]
    yield "A keyframe of the paper's architecture", 1e3 * float(np.median(times)), "ms"


def simulator() -> Iterator[Figure]:
    yield "Simulator: building a house", seconds(house), "s"
    world, rng = house(), np.random.default_rng(HOUSE)
    poses = [world.plan.random_pose(rng, 0.3) for _ in range(REPEATS)]
    for name, sense in {
        "a 320x180 picture": lambda pose: world.color(pose, LOCOBOT_CAMERA),
        "its depth": lambda pose: world.depth(pose, LOCOBOT_CAMERA),
        "a scan": lambda pose: world.scan(pose, LASER_HEIGHT, LASER_ANGLES),
    }.items():
        yield f"Simulator: {name}", 1e3 * float(np.mean([seconds(sense, pose) for pose in poses])), "ms"
